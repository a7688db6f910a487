import { hostname } from 'node:os';
import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { discover } from '../../client/discovery.js';
import { createNetwork } from '../../transport/network.js';
import { startWorkerDaemon } from '../../worker/daemon.js';
import { killJobs } from '../../worker/kill-jobs.js';
import type { GpuOffer } from '../../worker/system/gpus.js';
import { givenAccess, type AccessFlags } from '../input/access.js';
import { runDaemon, type DaemonFlags, type Stop } from './lifetime.js';
import { checkedName } from './names.js';
import { systemClock as clock, createLogger, systemRandom as random } from './system-ports.js';

export interface WorkerFlags extends DaemonFlags, AccessFlags {
  readonly data: string;
  readonly name?: string;
  readonly cpus?: number;
  readonly memory?: number;
  readonly gpus?: GpuOffer;
  readonly label?: string[];
  readonly resource?: Record<string, number>;
  readonly keepOutput?: number;
}

async function start(flags: WorkerFlags): Promise<Stop> {
  const name = checkedName(flags.name ?? hostname(), '--name');
  for (const resource of Object.keys(flags.resource ?? {})) checkedName(resource, '--resource');
  const { controllers, token, ca } = discover(givenAccess(flags));
  const dataDir = resolve(flags.data);
  const { cpus, memory: memoryBytes, gpus, resource: resources, keepOutput: keepOutputBytes } = flags;
  const capacity = { cpus, memoryBytes, gpus, resources, labels: flags.label, keepOutputBytes };
  const logger = createLogger(name);

  const network = createNetwork({ token, ca });
  const keeperProgram = fileURLToPath(new URL('keeper.js', import.meta.url));
  const settings = { ...capacity, dataDir, name, controllers, ca, keeperProgram, usesCgroups: true };
  const worker = startWorkerDaemon({ ...settings, network, clock, random, logger });
  await worker.started;

  return async (cause) => {
    logger.info({ cause }, 'stopping');
    await worker.stop();
    // With its parent gone, no worker will come back to adopt them.
    if (flags.tethered && process.stdin.closed) killJobs(dataDir);
  };
}

export function runWorker(flags: WorkerFlags): Promise<never> {
  return runDaemon(flags, () => start(flags));
}
