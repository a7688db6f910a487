import type { JobMove } from '../../machines/job.js';
import type { ClusterEvent, JobEvent } from '../../protocol/events.js';
import type { Refusal } from '../../protocol/result.js';
import { isoTime } from '../../protocol/time.js';
import { attemptNumber, currentAttempt, isOver, type JobRecord, queueOf, splitId, stateAfter } from '../job.js';
import { type CascadeRow, changed, type Ending, type ProgressRow, type UsageRow } from '../rows.js';
import type { State } from '../state.js';
import { arrayAfter, conclusionOf, hasTasksLeft } from './arrays.js';

export type ProgressChanges = Partial<Omit<ProgressRow, 'id' | 'state'>>;

/** Returns a refusal, the id of what it made, or nothing. */
export type JobChange = (change: Change, job: JobRecord) => Refusal | string | undefined;

const eventOfMove: Record<JobMove, JobEvent['type']> = {
  hold: 'job.held',
  release: 'job.released',
  assign: 'job.assigned',
  start: 'job.started',
  succeed: 'job.done',
  fail: 'job.failed',
  failAgain: 'job.failed',
  requeue: 'job.requeued',
  cancel: 'job.cancelled',
  retry: 'job.retried',
};

/** The application of one entry. A `JobRecord` is a copy: read it again after changing its job or any related task. */
export class Change {
  readonly events: ClusterEvent[] = [];
  hasAddedCascade = false;
  /** Rows of usage, written once when the entry is through, however many attempts it ends. */
  charges: Map<string, UsageRow> | undefined;
  gangWorkers: Set<string> | undefined;

  constructor(
    readonly state: State,
    readonly lsn: number,
    readonly at: number,
  ) {}

  /** The only way in which a job's state changes. False, with nothing done, if the job chart has no such move. */
  move(job: JobRecord, move: JobMove, changes: ProgressChanges = {}): boolean {
    const state = stateAfter(job.progress.state, move);
    if (state === undefined) return false;
    this.save(
      job,
      changed(job.progress, changes, job.progress.claim ? { state, claim: undefined } : { state }),
      eventOfMove[move],
    );
    return true;
  }

  /** Changes anything but the state. */
  amend(job: JobRecord, changes: ProgressChanges, event?: JobEvent['type']): void {
    this.save(job, changed(job.progress, changes), event);
  }

  /** Ends an array, if its tasks have all ended. */
  maybeConclude(id: number): void {
    const job = this.state.job(id);
    const conclusion = job && conclusionOf(this.state, job);
    if (conclusion)
      this.move(job, conclusion.move, { isHeld: false, end: { ...this.ending(null), ...conclusion.end } });
  }

  /** If the job already has a cascade of this kind, that one begins again from its first row. */
  addCascade(kind: CascadeRow['kind'], job: number, details?: Pick<CascadeRow, 'task' | 'order'>): void {
    this.state.cascades.put({ kind, job, lsn: this.lsn, after: -1, ...details });
    this.hasAddedCascade = true;
  }

  /** An ending at this entry, with no exit code or signal. */
  ending(reason: string | null, message: string | null = null): Ending {
    return { lsn: this.lsn, at: this.at, reason, message, exitCode: null, signal: null };
  }

  announceJob(type: JobEvent['type'], job: JobRecord): void {
    const { row, progress } = job;
    this.events.push({
      lsn: this.lsn,
      at: isoTime(this.at),
      type,
      id: progress.id,
      owner: row.owner,
      queue: queueOf(job),
      state: progress.state,
      reason: progress.end?.reason ?? (progress.isHeld ? 'held' : null),
      attempt: attemptNumber(progress),
      worker: currentAttempt(progress)?.worker ?? null,
      exitCode: progress.end?.exitCode ?? null,
    });
  }

  announce(type: Exclude<ClusterEvent, JobEvent>['type'], name: string): void {
    this.events.push({ lsn: this.lsn, at: isoTime(this.at), type, name });
  }

  private save({ row, progress: before, parent }: JobRecord, progress: ProgressRow, event?: JobEvent['type']): void {
    const { tasks } = this.state;
    const wasExpanded = parent !== undefined && tasks.has(progress.id);
    (parent ? tasks : this.state.progress).put(progress);
    if (event) this.announceJob(event, { row, progress, parent });
    const allocations = progress.attempts.at(-1)?.allocations;
    // Without an event, only the first worker can have news: that the others have started.
    if (allocations)
      for (const { worker } of event ? allocations : allocations.slice(0, 1))
        (this.gangWorkers ??= new Set()).add(worker);
    const isNews = isOver(before) !== isOver(progress) || (progress.state === 'running' && before.state !== 'running');
    if (isNews && this.state.index.watchers.sizeOf(progress.id) > 0)
      this.addCascade('tellWatchers', row.id, { task: splitId(progress.id).task });
    if (!parent && isOver(before) !== isOver(progress) && this.state.index.dependants.sizeOf(row.id) > 0)
      this.addCascade('tellDependants', row.id);
    if (parent) this.followTask({ row, progress: parent }, wasExpanded ? before : undefined, progress);
  }

  /** Brings an array up to date with one of its tasks. */
  private followTask(job: JobRecord, before: ProgressRow | undefined, after: ProgressRow): void {
    const array = arrayAfter(this.state, job, before, after);
    const move = after.state === 'starting' ? 'assign' : after.state === 'running' ? 'start' : undefined;
    if (!move || !this.move(job, move, { array })) this.amend(job, { array });
    // `maybeConclude` checks this too, but checking here saves rereading the array's row for every task but the last.
    if (after.end && !hasTasksLeft(array)) this.maybeConclude(job.row.id);
  }
}
