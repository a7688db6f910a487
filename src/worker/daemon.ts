import { hash } from 'node:crypto';
import { existsSync, readFileSync, statSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import type { Clock } from '../ports/clock.js';
import type { Logger } from '../ports/logger.js';
import type { Network } from '../ports/network.js';
import type { Random } from '../ports/random.js';
import { describeProblem, identifierSchema } from '../protocol/fields.js';
import type { Capacity } from '../protocol/workers.js';
import { identityFile } from '../wal/directory.js';
import { lockDirectory } from '../wal/lock.js';
import { syncPath } from '../wal/system-disk.js';
import { Memory } from './core/record.js';
import type { WorkerSettings } from './core/settings.js';
import { startWorker } from './core/worker.js';
import { capacityOf, keepProcessSmall } from './system/capacity.js';
import { requireEnvTool } from './system/hand-over.js';
import { decodeJournal } from './system/journal-format.js';
import { Journal } from './system/journal.js';
import { bootId } from './system/proc.js';
import { ProcessRunner } from './system/process-runner.js';

const journalFile = 'worker.journal';
const defaultKeepOutputBytes = 10 * 1024 ** 3;
const defaultKeepOutputCount = 100_000;

/** CPUs and memory are detected unless given. */
export interface WorkerDaemonOptions extends Omit<WorkerSettings, 'capacity' | 'home'>, Partial<Capacity> {
  readonly dataDir: string;
  /** How much the logs of ended attempts may take in the data directory. */
  readonly keepOutputBytes?: number;
  readonly keepOutputCount?: number;
  readonly network: Network;
  readonly clock: Clock;
  readonly random: Random;
  readonly logger: Logger;
}

/** Throws if the data directory is not this worker's to use. `stop` leaves jobs running, for the next start to adopt. */
export function startWorkerDaemon(options: WorkerDaemonOptions): { stop(): Promise<void> } {
  const { name, network, clock, logger } = options;
  const dataDir = resolve(options.dataDir);
  checkOptions(options);
  const capacity = capacityOf(options);
  const keptLogs = {
    bytes: options.keepOutputBytes ?? defaultKeepOutputBytes,
    count: options.keepOutputCount ?? defaultKeepOutputCount,
  };
  keepProcessSmall();
  requireEnvTool();

  const unlock = lockDirectory(dataDir, `worker ${name}`);
  let runner: ProcessRunner | undefined;
  try {
    const record = new Journal(join(dataDir, journalFile), name, recall(dataDir, options));
    runner = new ProcessRunner({ dataDir, hasGpus: capacity.gpus > 0, keptLogs }, clock, logger);
    runner.sweep(record.memory.attempts);
    const worker = startWorker(
      { ...options, capacity, home: homeOf(dataDir) },
      { clock, network, logger, record, runner },
    );

    const shutDown = async (): Promise<void> => {
      worker.stop();
      await record.close();
      runner?.stop();
      unlock();
    };
    let stopped: Promise<void> | undefined;
    return { stop: () => (stopped ??= shutDown()) };
  } catch (error) {
    runner?.stop();
    unlock();
    throw error;
  }
}

function checkOptions({ name, controllers, dataDir }: WorkerDaemonOptions): void {
  const { error } = identifierSchema.safeParse(name);
  if (error) throw new Error(`a worker's name ${describeProblem(error)}`);
  if (controllers.length === 0) throw new Error('a worker needs the address of at least one controller');
  const ownerUid = statSync(dataDir, { throwIfNoEntry: false })?.uid;
  if (ownerUid !== undefined && ownerUid !== process.geteuid?.()) {
    throw new Error(
      `${dataDir} belongs to uid ${ownerUid}, who could forge its records. Give it to the worker's account`,
    );
  }
  if (existsSync(join(dataDir, identityFile))) {
    throw new Error(`${dataDir} belongs to a controller. Give the worker a --data of its own`);
  }
}

/** A copy of the directory has another inode, or is on a machine with another boot id. */
function homeOf(dataDir: string): string {
  const { dev, ino } = statSync(dataDir, { bigint: true });
  return hash('sha256', `${bootId()} ${dev} ${ino}`, 'base64url').slice(0, 16);
}

function recall(dataDir: string, { name, random }: WorkerDaemonOptions): Memory {
  const path = join(dataDir, journalFile);
  if (!existsSync(path)) {
    syncPath(dirname(dataDir));
    return new Memory(random.id());
  }
  const found = decodeJournal(path, readFileSync(path, 'utf8'));
  if (found.name === name) return found.memory;
  throw new Error(`${dataDir} belongs to worker ${found.name}, not ${name}. Use that --name, or another --data`);
}
