import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { projectRoot } from '../support/built.js';
import { eventually } from '../support/eventually.js';
import { ProcessCluster } from '../support/process-cluster.js';
import { suite } from '../support/suite.js';
import { tally } from '../support/tally.js';

const hourMs = 3_600_000;
const dayMs = 24 * hourMs;

/** From that controller's next start, or its next SIGUSR2. */
function shiftClock(cluster: ProcessCluster, name: string, byMs: number) {
  const CLOCK_SHIFT_FILE = join(cluster.folder, `${name}.shift`);
  writeFileSync(CLOCK_SHIFT_FILE, `${byMs}`);
  const NODE_OPTIONS = `--import ${projectRoot}test/support/shifted-clock.mjs`;
  cluster.launchers[name] = { env: { NODE_OPTIONS, CLOCK_SHIFT_FILE } };
}

/** Leaves a keyed submit and a keyed retry behind. The result repeats both, which must change nothing. */
async function makePromises(cluster: ProcessCluster, name: string) {
  const xce = await cluster.client();
  const job = tally(cluster.folder, name, 'exit 1');
  const submit = () => cluster.output('submit', '--key', `submit-${name}`, '--json', '--', ...job.command);
  const { id } = JSON.parse(await submit());
  const retry = () => xce.retry(id, { key: `retry-${name}` });
  await xce.wait(id);
  await retry();
  await xce.wait(id);
  return async () => {
    assert.equal(JSON.parse(await submit()).id, id);
    await retry();
    assert.deepEqual([(await xce.wait(id)).attempt, job.runs()], [2, 2]);
  };
}

/** The backoff begins under one leader, and must end under the next. It also gives a purge its chance. */
async function backOff(cluster: ProcessCluster, name: string, nextLeader: string) {
  const xce = await cluster.client();
  const job = tally(cluster.folder, `backoff-${name}`, 'exit 1');
  const { id } = await xce.submit({ command: job.command, retries: 2 });
  await eventually('a second backoff', async () => job.runs() >= 2 && (await xce.getJob(id)).state !== 'running');
  await cluster.lead(nextLeader);
  await eventually('the last attempt', async () => (await xce.getJob(id)).state === 'failed');
  const { attempts, submittedAt, finishedAt } = await xce.getJob(id);
  assert.equal(attempts.length, 3);
  return [submittedAt, finishedAt!].map((time) => Date.parse(time));
}

suite('wrong clocks', (test) => {
  for (const [words, byMs, isStep] of [
    ['8 days fast', 8 * dayMs, false],
    ['2 hours fast', 2 * hourMs, true],
    ['3 days slow', -3 * dayMs, false],
  ] as const) {
    const how = isStep ? `whose clock steps to ${words}` : `that is ${words}`;
    test(`a leader ${how} is named, and keys and backoff hold`, async (context) => {
      const cluster = await ProcessCluster.prepare(context);
      shiftClock(cluster, 'c1', isStep ? 0 : byMs);
      await cluster.startAll();
      await cluster.lead('c2');
      const repeatEarlier = await makePromises(cluster, 'earlier');
      await cluster.lead('c1');
      shiftClock(cluster, 'c1', byMs);
      cluster.process('c1').child.kill('SIGUSR2');
      for (const name of cluster.controllers) {
        const warning = `the clock of c1 is ${words}`;
        await eventually(`${name} to warn`, async () => (await cluster.status(name)).warnings.join() === warning);
        const [, seconds] = /^xce_clock_skew_seconds\{member="c1"\} (\S+)/m.exec(await cluster.metrics(name))!;
        assert.equal(Math.round((Number(seconds) * 1000) / hourMs), byMs / hourMs);
      }
      const { stdout, stderr } = await cluster.xce(['status']);
      assert.ok((stdout + stderr).includes(`c1 is ${words}`));

      const repeatLater = await makePromises(cluster, 'later');
      for (const time of await backOff(cluster, 'once', 'c3')) assert.ok(Math.abs(time - Date.now()) < hourMs / 2);
      await repeatEarlier();
      await repeatLater();
      await cluster.converged();
    });
  }

  test('keys hold when a fast member and one other are all that come back from a crash', async (context) => {
    const cluster = await ProcessCluster.start(context);
    const repeat = await makePromises(cluster, 'earlier');
    await cluster.kill('c1', 'c2', 'c3');
    shiftClock(cluster, 'c1', 8 * dayMs);
    cluster.start('c1', 'c2');
    await cluster.lead('c1');
    for (const time of await backOff(cluster, 'once', 'c2')) assert.ok(Math.abs(time - Date.now()) < hourMs / 2);
    await repeat();
  });

  test('keys hold when a lone controller steps 8 days ahead, and back', async (context) => {
    const cluster = await ProcessCluster.prepare(context, { size: 1 });
    shiftClock(cluster, 'c1', 0);
    await cluster.startAll();
    for (const byMs of [8 * dayMs, 0]) {
      const repeat = await makePromises(cluster, `${byMs}`);
      const stepped = backOff(cluster, `${byMs}`, 'c1');
      await eventually('an attempt', () => tally(cluster.folder, `backoff-${byMs}`).runs() >= 2);
      shiftClock(cluster, 'c1', byMs);
      cluster.process('c1').child.kill('SIGUSR2');
      await stepped;
      await repeat();
    }
  });
});
