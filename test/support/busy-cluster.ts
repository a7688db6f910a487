// A cluster with a little of everything that the dashboard shows, for its tests and its pictures.
import { join } from 'node:path';
import type { JobSpec } from '../../src/protocol/jobs.js';
import { eventually } from './eventually.js';
import { ProcessCluster } from './process-cluster.js';
import type { TestContext } from './suite.js';

const [gibibyte, hourMs] = [2 ** 30, 3_600_000];
const forever = ['sleep', '86400'];
const workerFlags = {
  w1: '--cpus 16 --memory 64G --label nvme',
  w2: '--cpus 8 --memory 128G --gpus a100:4 --label infiniband',
  w3: '--cpus 8 --memory 128G --gpus a100:4 --label infiniband',
};

/** A worker that is root would look for an account of each owner's name. */
const unprivileged = { wrapper: process.getuid!() === 0 ? ['unshare', '--map-user=65534', '--map-group=65534'] : [] };

/** Colours, and a progress bar that is drawn 300 times. A terminal shows four lines. */
const training = String.raw`printf '\033[1mloading\033[0m the data\n'
for n in $(seq 300); do printf '\repoch 1: %3d/300' $n; done
printf '\n\033[32mok\033[0m loss 0.42\n\033[33mwarning\033[0m the rate is low\n'; exec sleep 86400`;

export async function startBusyCluster(context: TestContext, size: number) {
  const cluster = await ProcessCluster.prepare(context, { size, workers: 0 });
  cluster.start(...cluster.controllers);
  for (const [name, flags] of Object.entries(workerFlags)) {
    cluster.launchers[name] = unprivileged;
    cluster.startAs(name, [...cluster.commandLine(name), ...flags.split(' ')]);
  }
  await cluster.ready();
  const admin = await cluster.client();
  await eventually('the workers', async () => (await admin.listWorkers()).workers.length === 3);

  await admin.createQueue('spare', { priority: -5, maxRunning: 20 });
  await admin.createQueue('gpu', {
    ...{ priority: 10, require: ['infiniband'], owners: ['biology', 'physics'], preempts: ['spare'] },
    ...{ maxGpusPerOwner: 6, defaultTimeLimitMs: 4 * hourMs, maxTimeLimitMs: 48 * hourMs },
  });
  await admin.setPool('licence', 5);
  const tokenOf = async (owner: string, role: 'user' | 'viewer' | 'admin') =>
    (await admin.createToken({ owner, role })).token;
  const tokens = {
    biology: await tokenOf('biology', 'user'),
    physics: await tokenOf('physics', 'user'),
    viewer: await tokenOf('guest', 'viewer'),
    admin: await tokenOf('ops', 'admin'),
  };
  const clients = {
    biology: await cluster.client({ token: tokens.biology }),
    physics: await cluster.client({ token: tokens.physics }),
  };
  const submit = async (owner: 'biology' | 'physics', name: string, spec: JobSpec) =>
    (await clients[owner].submit({ name, ...spec })).id;

  const lines = Array.from({ length: 300 }, (_, index) => `sample-${index + 1}.fastq`);
  const failsSix = ['sh', '-c', 'case $XCE_TASK_LINE in *[05]0.fastq) echo truncated input; exit 3;; esac'];
  const fetch = await submit('biology', 'fetch', { command: ['true'] });
  const array = await submit('biology', 'align', { command: failsSix, array: { lines }, on: ['w1'], afterOk: [fetch] });
  const gang = await submit('biology', 'train', {
    ...{ command: ['sh', '-c', training], queue: 'gpu', afterAny: [array] },
    ...{ nodes: 2, ranksPerNode: 2, cpus: 4, memoryBytes: 32 * gibibyte, gpus: 2, gpuType: 'a100' },
  });
  const crash = { command: ['sh', '-c', 'kill -SEGV $$'], context: { limits: { core: 0 } } };
  const hoard = `b = Buffer.alloc(200 * 2 ** 20, 1); for (t = Date.now(); Date.now() < t + 300; );`;
  const ids = {
    ...{ fetch, array, gang },
    report: await submit('biology', 'report', { command: ['true'], afterOk: [gang, `${array}_7`] }),
    alarm: await submit('biology', 'alarm', { command: ['true'], afterFail: [gang] }),
    killed: await submit('physics', 'solver', crash),
    failed: await submit('physics', 'convert', { command: ['sh', '-c', 'exit 7'] }),
    hungry: await submit('physics', 'index', {
      command: [process.execPath, '-e', hoard],
      cpus: 2,
      memoryBytes: gibibyte,
    }),
    licensed: await submit('physics', 'simulate', { command: forever, cpus: 6, on: ['w1'], resources: { licence: 2 } }),
    stubborn: await submit('physics', 'stubborn', {
      ...{ command: ['sh', '-c', 'trap "" TERM; echo ready; exec sleep 86400'] },
      ...{ queue: 'gpu', gpus: 1, on: ['w3'], graceMs: 600_000, output: join(cluster.folder, 'stubborn.log') },
    }),
    held: await submit('physics', 'sweep', { command: forever, queue: 'spare', hold: true }),
    later: await submit('physics', 'nightly', {
      command: ['true'],
      beginAt: new Date(Date.now() + 9 * hourMs).toISOString(),
    }),
  };

  for (const id of [array, ids.killed, ids.failed, ids.hungry]) await admin.wait(id);
  for (const id of [gang, ids.licensed, ids.stubborn])
    await eventually(`job ${id} to run`, async () => {
      const { state, reason, message } = await admin.getJob(id);
      return state === 'running' || Promise.reject(new Error(`it is ${state}: ${reason}, ${message}`));
    });
  await eventually('TERM to be ignored', async () => (await admin.call('readOutput', { id: ids.stubborn })).size > 0);
  await (
    await clients.biology.run(gang, { command: ['true'] })
  ).ended;
  await clients.physics.cancel(ids.stubborn);
  await admin.drainWorker('w3', { reason: 'a new driver' });
  return { cluster, admin, tokens, ids };
}
