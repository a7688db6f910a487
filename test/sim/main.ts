// npm run sim -- --seeds N [--from S] [--jobs J] | --seed S
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { availableParallelism } from 'node:os';
import { parseArgs } from 'node:util';
import { outcomeAnswers, runSeed } from './seed.js';

type Result = ReturnType<typeof runSeed>;

const text = { type: 'string' } as const;
const { values } = parseArgs({
  options: { seeds: text, seed: text, from: text, jobs: text, share: text, bail: { type: 'boolean' } },
});
const count = values.seed === undefined ? Number(values.seeds ?? 100) : 1;
const first = Number(values.seed ?? values.from ?? 1);
const jobs = Math.min(Number(values.jobs ?? availableParallelism()), count);
/** Below this, a rare outcome may honestly be missed. */
const minSeedsForCoverage = 100;

if (![count, first, jobs].every(Number.isSafeInteger) || jobs < 1) {
  console.error('usage: npm run sim -- --seeds N [--from S] [--jobs J] | --seed S');
  process.exit(2);
}

if (values.share !== undefined) {
  for (let index = Number(values.share); index < count && process.connected; index += jobs) {
    await new Promise((resolve) => process.send!(runSeed(first + index), resolve));
  }
  if (process.connected) process.disconnect();
} else {
  const totals = new Map<string, number>();
  let [passed, failed] = [0, 0];
  const children = Array.from({ length: jobs }, (_, share) =>
    fork(process.argv[1]!, [...process.argv.slice(2), '--share', String(share)]),
  );
  const take = ({ seed, trace, counts, violations }: Result) => {
    for (const [what, times] of Object.entries(counts)) totals.set(what, (totals.get(what) ?? 0) + times);
    if (count === 1) console.log(`seed ${seed} has the trace ${trace.toString(16)}`);
    if (violations.length === 0) return void passed++;
    failed++;
    console.log(`FAIL seed ${seed}: ${violations[0]}\n  replay: SIM_LOG=1 npm run sim -- --seed ${seed}`);
    if (values.bail) for (const child of children) child.kill();
  };
  for (const child of children) child.on('message', take);
  await Promise.all(children.map((child) => once(child, 'close')));

  for (const [what, times] of [...totals].sort()) console.log(`${String(times).padStart(9)}  ${what}`);
  const missed = count >= minSeedsForCoverage ? outcomeAnswers.filter((answer) => !totals.has(answer)) : [];
  if (missed.length > 0) console.log(`FAIL: never reached ${missed.join(', ')}`);
  console.log(`${passed} of ${count} seeds hold, ${failed} do not`);
  process.exitCode = passed === count && missed.length === 0 ? 0 : 1;
}
