// `npm run soak -- --minutes N [--seed S] [--hosts]`. The seed picks the faults and the jobs; the timing is the machine's own.
import { randomInt } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { constants, tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { messageOf } from '../../src/protocol/errors.js';
import { violationsIn } from './checks.js';
import { Cluster } from './cluster.js';
import { Hosts, restartInOwnNamespaces } from './hosts.js';
import { soak } from './soak.js';

/** A run with fewer has been stuck somewhere. The faults of hosts take longer. */
const minLeaderKillsPerMinute = { sharing: 5, hosts: 3 };
const maxPrintedViolations = 30;

function readFlags() {
  try {
    const { values } = parseArgs({
      options: { minutes: { type: 'string' }, seed: { type: 'string' }, hosts: { type: 'boolean' } },
    });
    const [minutes, seed] = [Number(values.minutes ?? 1), Number(values.seed ?? randomInt(1e9))];
    if (!(minutes > 0 && Number.isFinite(minutes))) throw new Error('--minutes must be a number above zero');
    if (!Number.isSafeInteger(seed)) throw new Error('--seed must be a whole number');
    if (values.hosts && process.getuid!() !== 0) throw new Error('--hosts needs root');
    return { minutes, seed, hasHosts: values.hosts };
  } catch (error) {
    console.error(`${messageOf(error)}\nusage: npm run soak -- --minutes N [--seed S] [--hosts]`);
    return process.exit(2);
  }
}

function printCounts({ evidence, faults, logLines }: Awaited<ReturnType<typeof soak>>) {
  const { submissions, jobs, markers, ranks, stretches, history } = evidence;
  const tally = (words: string[]) =>
    [...new Set(words)].sort().map((word) => [word, words.filter((other) => other === word).length] as const);
  const logged = (text: string) => logLines.filter((line) => line.includes(text)).length;
  const counts = [
    ...tally(submissions.map(({ outcome }) => `submits ${outcome}`)),
    ...tally(jobs.map(({ state }) => `jobs ${state}`)),
    ['runs, by their markers', markers.length],
    ...tally(jobs.flatMap(({ attempts }) => attempts.map(({ reason }) => `attempts ended by ${reason ?? 'success'}`))),
    ['tasks of arrays', jobs.filter(({ id }) => id.includes('_')).length],
    ['gangs', jobs.filter(({ attempts }) => attempts.some(({ workers }) => workers.length > 1)).length],
    ['jobs from sbatch', jobs.filter(({ name }) => name.startsWith('sbatch')).length],
    ...tally(ranks.map(({ exitCode }) => `ranks ${exitCode === 0 ? 'that echoed all their input' : 'cut short'}`)),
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

const { minutes, seed, hasHosts } = readFlags();
if (hasHosts) await restartInOwnNamespaces();
const folder = mkdtempSync(join(tmpdir(), 'xce-soak-'));
const cluster = new Cluster(folder, hasHosts ? new Hosts(folder) : undefined);
console.log(`soaking for ${minutes} min with seed ${seed}, in ${folder}`);

// Every way out comes through here, an uncaught error too.
process.on('exit', (code) => {
  cluster.destroy();
  cluster.hosts?.unmountDisks({ keepsFiles: code !== 0 });
  if (code === 0) rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  else console.error(`${code > 128 ? 'STOPPED' : 'FAILED'} with seed ${seed}; logs and data are kept in ${folder}`);
});
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
  process.on(signal, () => process.exit(128 + constants.signals[signal]));
}

const run = await soak(cluster, minutes, seed, (text) => console.log(`${new Date().toISOString()}  ${text}`));
printCounts(run);
const violations = violationsIn(run.evidence);
const leastKills = minLeaderKillsPerMinute[hasHosts ? 'hosts' : 'sharing'];
if (run.faults.kills.leaders < leastKills * minutes)
  violations.push(`fewer than ${leastKills} leaders a minute were killed`);
for (const violation of violations.slice(0, maxPrintedViolations)) console.error(violation);
if (violations.length > 0) writeFileSync(join(folder, 'evidence.json'), JSON.stringify(run.evidence));
console.log(`${violations.length} violations`);
process.exit(violations.length > 0 ? 1 : 0);
