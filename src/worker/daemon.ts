import { existsSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import type { Clock } from '../ports/clock.js';
import type { Logger } from '../ports/logger.js';
import type { Network } from '../ports/network.js';
import type { Random } from '../ports/random.js';
import { encodeLogin } from '../protocol/credentials.js';
import { messageOf } from '../protocol/errors.js';
import { describeProblem, identifierSchema } from '../protocol/fields.js';
import { traitsSchema, type Capacity } from '../protocol/workers.js';
import { identityFile } from '../wal/directory.js';
import { lockDirectory } from '../wal/lock.js';
import { syncPath } from '../wal/system-disk.js';
import { Memory } from './core/record.js';
import type { WorkerSettings } from './core/settings.js';
import { startWorker } from './core/worker.js';
import { capacityOf } from './system/capacity.js';
import { claimCgroupTree } from './system/cgroup.js';
import { unless } from './system/files.js';
import { findGpus, type GpuOffer } from './system/gpus.js';
import { variablesOf } from './system/job-variables.js';
import { decodeJournal } from './system/journal-format.js';
import { Journal } from './system/journal.js';
import { KeeperRunner } from './system/keeper-runner.js';
import { homeOf } from './system/marks.js';

const journalFile = 'worker.journal';
const homeFile = 'home';
const defaultKillGraceMs = 10_000;
const defaultKeepOutputBytes = 10 * 1024 ** 3;
const defaultKeepOutputCount = 100_000;

/** CPUs and memory are detected unless given. */
export interface WorkerDaemonOptions
  extends Omit<WorkerSettings, 'capacity' | 'traits' | 'home' | 'containment'>, Partial<Omit<Capacity, 'gpus'>> {
  readonly gpus?: GpuOffer | number;
  readonly labels?: string[];
  readonly dataDir: string;
  /** The path of the built `keeper.js`. */
  readonly keeperProgram: string;
  /** Whether to move this process into a cgroup v2 tree, if one is delegated to it. */
  readonly usesCgroups?: boolean;
  /** The CA that jobs are to trust, as PEM text. */
  readonly ca?: string;
  /** From TERM to KILL. */
  readonly killGraceMs?: number;
  /** How much the logs of ended attempts may take in the data directory. */
  readonly keepOutputBytes?: number;
  readonly keepOutputCount?: number;
  readonly network: Network;
  readonly clock: Clock;
  readonly random: Random;
  readonly logger: Logger;
}

export interface WorkerDaemon {
  /** Rejects if it can have no keeper. It must still be stopped then. */
  readonly started: Promise<void>;
  /** Leaves jobs running under their keeper, for the next start to adopt. */
  stop(): Promise<void>;
}

/** Throws if the data directory is not this worker's to use. */
export function startWorkerDaemon(options: WorkerDaemonOptions): WorkerDaemon {
  const { name, network, clock, logger } = options;
  const dataDir = resolve(options.dataDir);
  checkOptions(options);
  const { gpus: offer = 0, labels } = options;
  const gpus = findGpus(typeof offer === 'number' ? { count: offer } : offer);
  const capacity = capacityOf({ ...options, gpus: gpus.names.length });
  const traits = { labels: labels && [...new Set(labels)], gpuTypes: gpus.types };
  const { error } = traitsSchema.safeParse(traits);
  if (error) throw new Error(`a worker cannot offer that: ${describeProblem(error)}`);

  const unlock = lockDirectory(dataDir, `worker ${name}`);
  try {
    const record = new Journal(join(dataDir, journalFile), name, recall(dataDir, options));
    const { memory } = record;
    const [home, homePath] = [homeOf(dataDir), join(dataDir, homeFile)];
    const isSameHome = unless(['ENOENT'], () => readFileSync(homePath, 'utf8')) === home;
    const cgroupTree = options.usesCgroups ? findCgroupTree(logger) : undefined;
    const loginOf = (token: string): string =>
      encodeLogin({
        controllers: [...new Set([...options.controllers, ...memory.controllers])],
        token,
        ca: options.ca,
      });
    const runner = new KeeperRunner(
      {
        dataDir,
        cgroupTree,
        keeperProgram: options.keeperProgram,
        graceMs: options.killGraceMs ?? defaultKillGraceMs,
        offeredCpus: capacity.cpus,
        isSameHome,
        keptLogs: {
          bytes: options.keepOutputBytes ?? defaultKeepOutputBytes,
          count: options.keepOutputCount ?? defaultKeepOutputCount,
        },
        complete: ({ token, ...given }) => {
          const launch = { workers: [name], ...given };
          return { launch, ...variablesOf(launch, gpus.names), login: token && loginOf(token) };
        },
      },
      logger,
    );

    let worker: { stop(): void } | undefined;
    let stopped: Promise<void> | undefined;
    const started = runner.open(memory.attempts).then(() => {
      if (stopped) return;
      const containment = cgroupTree ? 'cgroup' : 'process-tree';
      const settings = { ...options, capacity, traits, home, containment } as const;
      worker = startWorker(settings, { clock, network, logger, record, runner });
      runner.takeOver();
      if (!isSameHome) noteHome(homePath, home, record, logger);
    });
    const shutDown = async (): Promise<void> => {
      worker?.stop();
      await record.flush();
      await runner.close();
      await record.close();
      unlock();
    };
    return { started, stop: () => (stopped ??= shutDown()) };
  } catch (error) {
    unlock();
    throw error;
  }
}

function findCgroupTree(logger: Logger): string | undefined {
  try {
    const tree = claimCgroupTree();
    logger.info({ tree }, 'each job gets a cgroup');
    return tree;
  } catch (error) {
    logger.info({ reason: messageOf(error) }, 'jobs get no cgroups, and are held by their process trees');
    return undefined;
  }
}

/** Only once the record is safe, with the ends of the attempts that an earlier boot may have started without a trace. */
function noteHome(path: string, home: string, record: Journal, logger: Logger): void {
  try {
    record.syncNow();
    writeFileSync(path, home, { mode: 0o600 });
  } catch (error) {
    logger.warn({ err: error }, 'could not note this boot; a crash could lose a job that is just being launched');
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
