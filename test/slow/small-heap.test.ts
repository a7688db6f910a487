import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { rmSync } from 'node:fs';
import type { Client, XceError } from '../../src/client/index.js';
import { gatedJob } from '../process/witness.js';
import { eventually } from '../support/eventually.js';
import { ProcessCluster } from '../support/process-cluster.js';
import { suite } from '../support/suite.js';

type Spec = Parameters<Client['submit']>[0];

const heapOf = (mebibytes: number) => ({ env: { NODE_OPTIONS: `--max-old-space-size=${mebibytes}` } });
const noise = (length: number) => randomBytes(length / 2).toString('hex');
const maxSubmits = 4000;

async function fill(cluster: ProcessCluster, specOf: () => Spec) {
  // A refusal must come at once, but a status may be retried.
  const xce = await eventually('a client', () => cluster.client({ retryForMs: 0 }));
  const patient = await cluster.client();
  let hasWarned = false;
  for (let count = 0; count < maxSubmits; count++) {
    try {
      await xce.submit({ ...specOf(), hold: true });
    } catch (error) {
      if (/--max-state/.test((error as XceError).message)) return { hasWarned };
      await cluster.leader();
    }
    hasWarned ||= /the state takes/.test((await patient.status()).warnings.join());
  }
  throw new Error(`${maxSubmits} submits were not refused`);
}

/** By the cluster's own list, since a submit whose outcome was unknown may have made a job too. */
async function cancelHeld(xce: Client, share: number) {
  const ids: string[] = [];
  for (let after: string | null | undefined; after !== null;) {
    const page = await xce.listJobs({ state: 'pending', after });
    ids.push(...page.jobs.map(({ id }) => id));
    after = page.next;
  }
  // One may be purged before its answer is made.
  for (const id of ids.slice(0, Math.ceil(ids.length * share)))
    await xce.cancel(id).catch(({ code }) => assert.equal(code, 'gone'));
  assert.ok(ids.length > 0);
}

const kinds: [string, number[], () => Spec][] = [
  ['distinct environments', [256, 256, 256], () => ({ command: ['true'], env: { NOISE: noise(100_000) } })],
  // One such character makes V8 keep two bytes for each of the others.
  ['large scripts, with one member smaller', [1024, 1024, 256], () => ({ script: `# € ${noise(900_000)}` })],
  [
    'arrays of lines',
    [256, 256, 256],
    () => ({ command: ['true'], array: { lines: Array.from({ length: 50_000 }, () => noise(100)) } }),
  ],
];

suite('small heaps', (test) => {
  for (const [kind, heaps, specOf] of kinds) {
    test(
      `filled with ${kind}, a cluster warns, refuses and keeps working`,
      async (context) => {
        const launchers = Object.fromEntries(heaps.map((heap, index) => [`c${index + 1}`, heapOf(heap)]));
        const cluster = await ProcessCluster.start(context, { launchers });
        context.defer(() => {
          for (const name of cluster.controllers) assert.equal(cluster.process(name).stderr, '', name);
        });
        await cluster.lead('c1');
        const xce = await cluster.client();
        const job = gatedJob(cluster.folder, 'running');
        await xce.submit({ command: job.command });
        const later = gatedJob(cluster.folder, 'held');
        const held = await xce.submit({ command: later.command, hold: true });
        await job.started();

        const { hasWarned } = await fill(cluster, specOf);
        assert.ok(hasWarned);
        job.finish();
        await xce.release(held.id);
        await later.started();
        later.finish();
        await eventually('both jobs to end', async () => (await xce.listWorkers()).workers[0]!.running === 0);
        await cluster.converged();

        // It comes back with a full state, and is sent another.
        await cluster.kill('c3');
        for (let round = 0; round < 2; round++) {
          await cancelHeld(xce, 0.7);
          await eventually('a purge', async () => !/the state takes/.test((await xce.status()).warnings.join()));
          await fill(cluster, specOf);
        }
        cluster.start('c3');
        await cluster.process('c3').printed(/installed a snapshot/);
        await cluster.converged();

        await cluster.kill('c1', 'c2', 'c3');
        rmSync(cluster.dataDir('c2'), { recursive: true });
        cluster.start('c1', 'c2', 'c3');
        await cluster.converged();
        await cancelHeld(xce, 0.2);
        assert.equal(await cluster.output('submit', '--follow', '--quiet', '--', 'echo', 'ran'), 'ran\n');
        assert.deepEqual([job.runs().length, later.runs().length], [1, 1]);
      },
      { timeoutMs: 480_000 },
    );
  }
});
