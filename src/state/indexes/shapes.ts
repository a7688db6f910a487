import type { Sliced } from '../../protocol/sliced.js';
import { type Demand, demandNow, sizeOf } from '../demand.js';
import { type JobRecord, settingsOf, updatesOf } from '../job.js';
import { workerLevelFor } from '../levels.js';
import { IdSet, type Sign } from './id-set.js';

/** Jobs that are ready and alike: if the first cannot start, none can. So a pass looks at shapes, not at jobs. */
export interface Shape extends Demand {
  readonly priority: number;
  readonly timeLimitMs: number | null;
  readonly ids: IdSet;
}

/** Shapes of one owner that need the same kinds of thing, so that only the age of their first jobs orders them. */
export class ShapeGroup {
  private readonly firstIds = new IdSet();
  private readonly byFirstId = new Map<number, Shape>();

  get isEmpty(): boolean {
    return this.firstIds.size === 0;
  }

  /** The shape whose first job is the oldest after `id`. */
  after(id: number): Shape | undefined {
    return this.byFirstId.get(this.firstIds.after(id) ?? 0);
  }

  count(shape: Shape, firstId: number, sign: Sign): void {
    this.firstIds.count(firstId, sign);
    if (sign > 0) this.byFirstId.set(firstId, shape);
    else this.byFirstId.delete(firstId);
  }
}

/** One queue's groups, by priority. */
export class Priorities {
  private readonly priorities = new IdSet();
  private readonly groups = new Map<number, Map<string, ShapeGroup>>();

  get isEmpty(): boolean {
    return this.priorities.size === 0;
  }

  /** The groups of the highest priority below this one. */
  below(priority: number): Iterable<ShapeGroup> {
    return this.groups.get(this.priorities.before(priority) ?? NaN)?.values() ?? [];
  }

  count(shape: Shape, firstId: number, sign: Sign): void {
    const key = [shape.owner, ...shape.need.keys()].join();
    const groupsOfPriority = this.groups.get(shape.priority) ?? new Map<string, ShapeGroup>();
    const group = groupsOfPriority.get(key) ?? new ShapeGroup();
    group.count(shape, firstId, sign);
    keepUnless(group.isEmpty, groupsOfPriority, key, group);
    keepUnless(groupsOfPriority.size === 0, this.groups, shape.priority, groupsOfPriority);
    this.priorities.count(shape.priority, groupsOfPriority.size === 0 ? -1 : 1);
  }
}

function keepUnless<Key, Value>(isEmpty: boolean, map: Map<Key, Value>, key: Key, value: Value): void {
  if (isEmpty) map.delete(key);
  else map.set(key, value);
}

/** A job that names more workers than this is a shape by itself, which keeps keys short. */
const maxNamesInKey = 16;

export function shapeKeyOf(job: JobRecord): string {
  const { id, owner, spec } = job.row;
  const { priority, timeLimitMs } = settingsOf(job);
  const { cpus, memoryBytes, gpus, gpuType, queue } = sizeOf(job.row, updatesOf(job));
  const { resources, nodes, exclusive, graceMs, require, on, notOn } = spec;
  const names = (on?.length ?? 0) + (notOn?.length ?? 0);
  const isPlain = (resources ?? nodes ?? exclusive ?? graceMs ?? require ?? on ?? notOn) === undefined;
  const rest = isPlain
    ? ''
    : names > maxNamesInKey
      ? id
      : JSON.stringify([resources, nodes, exclusive, graceMs, require, on, notOn]);
  return `${queue} ${owner} ${priority} ${timeLimitMs} ${cpus} ${memoryBytes} ${gpus} ${gpuType} ${workerLevelFor(job.row)} ${rest}`;
}

/** What a shape takes on the heap if it has a group and a priority to itself. */
const shapeBytes = 2600;

export class Shapes {
  /** Set when a parked shape may have come to fit. */
  mayUnpark = false;
  readonly queues = new Map<string, Priorities>();
  private readonly shapes = new Map<string, Shape>();
  private readonly expected = new Map<string, number>();
  /** Those that the workers could never run. They are in no group, and cost nothing until the cluster changes. */
  private readonly parked = new Set<Shape>();

  constructor(private readonly isSatisfiable: (demand: Demand) => boolean) {}

  get bytes(): number {
    return (this.shapes.size + this.expected.size) * shapeBytes;
  }

  /** Counts a held or blocked job's shape in `bytes` already, since one entry can make a million such jobs ready. */
  countHeld(job: JobRecord, sign: Sign): void {
    const key = shapeKeyOf(job);
    const jobs = (this.expected.get(key) ?? 0) + sign;
    keepUnless(jobs === 0, this.expected, key, jobs);
  }

  count(job: JobRecord, sign: Sign): void {
    const { id } = job.row;
    const key = shapeKeyOf(job);
    let shape = this.shapes.get(key);
    if (!shape) {
      const { priority, timeLimitMs } = settingsOf(job);
      shape = Object.assign({}, demandNow(job), { priority, timeLimitMs, ids: new IdSet() });
      this.shapes.set(key, shape);
      if (!this.isSatisfiable(shape)) this.parked.add(shape);
    }
    const changesFirst = id <= (shape.ids.after(0) ?? id) && !this.parked.has(shape);
    if (changesFirst) this.countInGroup(shape, -1);
    shape.ids.count(id, sign);
    if (changesFirst) this.countInGroup(shape, 1);
    if (shape.ids.size === 0 && this.shapes.delete(key)) this.parked.delete(shape);
  }

  /** Puts parked shapes that now fit a worker back in their groups. The scheduler calls it, as apply cannot pause. */
  *unpark(): Sliced<void> {
    if (!this.mayUnpark) return;
    this.mayUnpark = false;
    for (const shape of this.parked) {
      if (this.isSatisfiable(shape) && this.parked.delete(shape)) this.countInGroup(shape, 1);
      yield;
    }
  }

  private countInGroup(shape: Shape, sign: Sign): void {
    const firstId = shape.ids.after(0);
    if (firstId === undefined) return;
    const priorities = this.queues.get(shape.queue) ?? new Priorities();
    priorities.count(shape, firstId, sign);
    keepUnless(priorities.isEmpty, this.queues, shape.queue, priorities);
  }
}
