// `npm run soak -- --minutes N [--seed S]`. The seed picks the faults and the jobs; the timing is the machine's own.
import { randomInt } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { constants, tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { messageOf } from '../../src/protocol/errors.js';
import { violationsIn } from './checks.js';
import { Cluster } from './cluster.js';
import { soak } from './soak.js';

const minLeaderKillsPerMinute = 5;
const maxPrintedViolations = 30;

function readFlags() {
  try {
    const { values } = parseArgs({ options: { minutes: { type: 'string' }, seed: { type: 'string' } } });
    const [minutes, seed] = [Number(values.minutes ?? 1), Number(values.seed ?? randomInt(1e9))];
    if (!(minutes > 0 && Number.isFinite(minutes))) throw new Error('--minutes must be a number above zero');
    if (!Number.isSafeInteger(seed)) throw new Error('--seed must be a whole number');
    return { minutes, seed };
  } catch (error) {
    console.error(`${messageOf(error)}\nusage: npm run soak -- --minutes N [--seed S]`);
    return process.exit(2);
  }
}

function printCounts({ evidence, faults, logLines }: Awaited<ReturnType<typeof soak>>) {
  const { submissions, jobs, markers, stretches, history } = evidence;
  const tally = (words: string[]) =>
    [...new Set(words)].sort().map((word) => [word, words.filter((other) => other === word).length] as const);
  const logged = (text: string) => logLines.filter((line) => line.includes(text)).length;
  const counts = [
    ...tally(submissions.map(({ outcome }) => `submits ${outcome}`)),
    ...tally(jobs.map(({ state }) => `jobs ${state}`)),
    ['runs, by their markers', markers.length],
    ['attempts lost', jobs.flatMap(({ attempts }) => attempts).filter(({ reason }) => reason === 'worker-lost').length],
    ['events in the history', history.events.length],
    ['events seen by readers', stretches.reduce((sum, { seen }) => sum + seen.length, 0)],
    ['expired cursors', stretches.length - new Set(stretches.map(({ reader }) => reader)).size],
    ['snapshots written', logged('wrote a snapshot')],
    ['snapshots installed', logged('installed a snapshot')],
    ['leader kills', faults.kills.leaders],
    ['  with job ends on its disk, not known to be committed', faults.kills.withEndsInFlight],
    ['  with job ends that it took after losing its majority', faults.kills.withEndsStranded],
    ...[...faults.counts].sort().map(([name, count]) => [`fault: ${name}`, count]),
  ];
  for (const [label, count] of counts) console.log(`${String(count).padStart(8)}  ${label}`);
}

const { minutes, seed } = readFlags();
const folder = mkdtempSync(join(tmpdir(), 'xce-soak-'));
const cluster = new Cluster(folder);
console.log(`soaking for ${minutes} min with seed ${seed}, in ${folder}`);

// Every way out comes through here, an uncaught error too.
process.on('exit', (code) => {
  cluster.destroy();
  if (code === 0) rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  else console.error(`${code > 128 ? 'STOPPED' : 'FAILED'} with seed ${seed}; logs and data are kept in ${folder}`);
});
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
  process.on(signal, () => process.exit(128 + constants.signals[signal]));
}

const run = await soak(cluster, minutes, seed, (text) => console.log(`${new Date().toISOString()}  ${text}`));
printCounts(run);
const violations = violationsIn(run.evidence);
if (run.faults.kills.leaders < minLeaderKillsPerMinute * minutes) {
  violations.push(`fewer than ${minLeaderKillsPerMinute} leaders a minute were killed`);
}
for (const violation of violations.slice(0, maxPrintedViolations)) console.error(violation);
if (violations.length > 0) writeFileSync(join(folder, 'evidence.json'), JSON.stringify(run.evidence));
console.log(`${violations.length} violations`);
process.exit(violations.length > 0 ? 1 : 0);
