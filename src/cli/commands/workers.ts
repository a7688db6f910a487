import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from 'commander';
import type { Client } from '../../client/index.js';
import type { Worker } from '../../protocol/workers.js';
import { type ClientFlags, readCommand, writeCommand } from '../client-command.js';
import { withCluster } from '../context.js';
import { formatSize } from '../input/size.js';
import { note, shownTime } from '../terminal/output.js';
import { table } from '../terminal/table.js';
import { outlasting } from '../waiting.js';

const pollMs = 250;

function resourcesOf({ resources, usedResources }: Worker): string | null {
  const used = new Map(Object.entries(usedResources));
  const counts = Object.entries(resources).map(([name, count]) => `${name}=${used.get(name) ?? 0}/${count}`);
  return counts.join() || null;
}

function reasonOf({ fault, drainReason }: Worker): string | null {
  return [fault, drainReason].filter(Boolean).join('; ') || null;
}

const gpuTypesOf = ({ gpuTypes }: Worker): string | null => [...new Set(gpuTypes)].join() || null;
const labelsOf = ({ labels }: Worker): string | null => labels.join() || null;

function workerTable(...workers: Worker[]): string[] {
  return table(workers, {
    NAME: (worker) => worker.name,
    STATE: ({ state, draining, fault }) => `${fault ? 'out' : state}${draining ? ',draining' : ''}`,
    CPUS: ({ usedCpus, cpus }) => `${usedCpus}/${cpus}`,
    MEMORY: ({ usedMemoryBytes, memoryBytes }) => `${formatSize(usedMemoryBytes)}/${formatSize(memoryBytes)}`,
    GPUS: ({ usedGpus, gpus }) => (gpus > 0 ? `${usedGpus}/${gpus}` : null),
    RESOURCES: resourcesOf,
    RUNNING: (worker) => worker.running,
    CONTAINMENT: (worker) => worker.containment,
    JOINED: (worker) => shownTime(worker.joinedAt),
    ...(workers.some(gpuTypesOf) && { 'GPU-TYPE': gpuTypesOf }),
    ...(workers.some(labelsOf) && { LABELS: labelsOf }),
    ...(workers.some(reasonOf) && { REASON: reasonOf }),
  });
}

async function whenDrained(client: Client, name: string): Promise<Worker> {
  for (; ; await sleep(pollMs)) {
    const worker = (await outlasting(() => client.listWorkers())).workers.find((each) => each.name === name);
    if (!worker?.draining) throw new Error(`worker ${name} was resumed or removed before it had drained`);
    if (worker.running === 0) return worker;
  }
}

export function register(program: Command): void {
  const workers = program.command('workers').description('List and control workers');

  readCommand(workers, 'list', 'List workers').action((flags: ClientFlags) =>
    withCluster(flags, async (context) => {
      const answer = await context.client.call('listWorkers', {}, { stale: flags.stale });
      context.show(answer, () => workerTable(...answer.workers));
    }),
  );

  readCommand(workers, 'show <name>', 'Show a worker, and who holds what of it').action(
    (name: string, flags: ClientFlags) =>
      withCluster(flags, async (context) => {
        context.show(await context.client.getWorker(name, { stale: flags.stale }), (worker) => [
          ...workerTable(worker),
          '',
          ...table(worker.allocations, {
            JOB: ({ id, isStopping }) => (isStopping ? `${id} (stopping)` : id),
            OWNER: (held) => held.owner,
            QUEUE: (held) => held.queue,
            CPUS: (held) => held.cpus,
            MEMORY: (held) => (held.memoryBytes > 0 ? formatSize(held.memoryBytes) : null),
            'GPU-IDS': (held) => held.gpuIndexes.join() || null,
            'ENDS-BY': (held) => shownTime(held.endsBy),
          }),
        ]);
      }),
  );

  writeCommand(workers, 'drain <name>', 'Give a worker no new jobs')
    .option('--reason <text>', 'why, for `xce workers list` to show')
    .option('--wait', 'wait until its running jobs have ended')
    .action((name: string, flags: ClientFlags & { wait?: boolean; reason?: string }) =>
      withCluster(flags, async (context) => {
        const worker = await context.change((key) => context.client.drainWorker(name, { key, reason: flags.reason }));
        context.parting = `Stopped waiting; the drain goes on. To end it: xce workers resume ${name}`;
        if (flags.wait && worker.running > 0)
          note(`waiting for ${worker.running} to end; \`xce workers show ${name}\` lists them`);
        context.show(flags.wait ? await whenDrained(context.client, name) : worker, workerTable);
      }),
    );

  writeCommand(workers, 'resume <name>', 'Give a drained worker jobs again').action(
    (name: string, flags: ClientFlags) =>
      withCluster(flags, async (context) => {
        context.show(
          await context.change((key) => context.client.call('resumeWorker', { name }, { key })),
          workerTable,
        );
      }),
  );

  writeCommand(workers, 'remove <name>', 'Forget a worker that has been stopped').action(
    (name: string, flags: ClientFlags) =>
      withCluster(flags, async (context) => {
        const answer = await context.change((key) => context.client.call('removeWorker', { name }, { key }));
        context.show(answer, () => [`removed worker ${name}`]);
      }),
  );
}
