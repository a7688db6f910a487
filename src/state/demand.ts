import type { JobUpdate } from '../protocol/jobs.js';
import { defaultQueue } from '../protocol/queues.js';
import { type Amounts, needOf, withGpus } from './amounts.js';
import { type JobRecord, updatesOf } from './job.js';
import { workerLevelFor } from './levels.js';
import type { JobRow, Resize, Share, StoredSpec, WorkerRow } from './rows.js';

/** What a job takes on each of its workers, and from which queue. */
export type Size = Required<Resize>;

/** All that decides where a job can run. */
export interface Demand extends Pick<StoredSpec, 'require' | 'on' | 'notOn'> {
  readonly queue: string;
  readonly owner: string;
  /** On each of `nodes` workers. */
  readonly need: Amounts;
  readonly nodes: number;
  readonly gpuType: string | null;
  readonly exclusive: boolean;
  /** How long it has asked to keep its room past its time limit. */
  readonly graceMs: number;
}

const resizable = ['cpus', 'memoryBytes', 'gpus', 'gpuType', 'queue'] as const satisfies (keyof Resize)[];

export function resizeIn(updates: JobUpdate | undefined): Resize | undefined {
  const given = updates ? resizable.filter((field) => updates[field] !== undefined) : [];
  return given.length === 0 ? undefined : Object.fromEntries(given.map((field) => [field, updates?.[field]]));
}

/** As submitted, or as updated since. An attempt keeps the size that it began with. */
export function sizeOf({ spec }: Pick<JobRow, 'spec'>, resize: Resize | undefined = {}): Size {
  const {
    cpus = spec.cpus ?? 1,
    memoryBytes = spec.memoryBytes ?? null,
    gpus = spec.gpus ?? 0,
    gpuType = spec.gpuType ?? null,
    queue = spec.queue ?? defaultQueue,
  } = resize;
  return { cpus, memoryBytes, gpus, gpuType, queue };
}

/** The tasks of an array come in runs, and share one demand. */
let latest: { readonly row: object; readonly resize: Resize | undefined; readonly demand: Demand } | undefined;

export function demandOf(row: Pick<JobRow, 'spec' | 'owner' | 'hasPatterns'>, resize: Resize | undefined): Demand {
  if (latest?.row === row && latest.resize === resize) return latest.demand;
  const { resources, nodes = 1, exclusive = false, graceMs = 0, require, on, notOn } = row.spec;
  const size = sizeOf(row, resize);
  const need = needOf(size, resources, workerLevelFor(row));
  const demand = {
    queue: size.queue,
    owner: row.owner,
    need,
    nodes,
    gpuType: size.gpuType,
    exclusive,
    graceMs,
    require,
    on,
    notOn,
  };
  latest = { row, resize, demand };
  return demand;
}

/** What it would ask for if it started now. */
export function demandNow(job: JobRecord): Demand {
  return demandOf(job.row, updatesOf(job));
}

/** What a share takes of its worker, which can be more, and more exact, than what was asked for. */
export function needOfShare(
  { need }: Demand,
  { gpuTypes }: WorkerRow,
  { cpus, gpus }: Pick<Share, 'cpus' | 'gpus'>,
): Amounts {
  return withGpus(cpus === undefined ? need : new Map(need).set('cpus', cpus), gpuTypes, gpus);
}
