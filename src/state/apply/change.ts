import type { JobMove } from '../../machines/job.js';
import type { ClusterEvent, JobEvent } from '../../protocol/events.js';
import { attemptNumber, currentAttempt, queueOf, stateAfter, type JobRecord } from '../job.js';
import type { ProgressRow } from '../rows.js';
import type { State } from '../state.js';
import { isoTime } from '../time.js';

const eventOfMove: Record<JobMove, JobEvent['type']> = {
  hold: 'job.held',
  release: 'job.released',
  assign: 'job.assigned',
  start: 'job.started',
  succeed: 'job.done',
  fail: 'job.failed',
  requeue: 'job.requeued',
  cancel: 'job.cancelled',
};

/** The application of one entry. */
export class Change {
  readonly events: ClusterEvent[] = [];

  constructor(
    readonly state: State,
    readonly lsn: number,
    readonly at: number,
  ) {}

  /** The only way in which a job's state changes. False, with nothing done, if the job chart has no such move. */
  move({ row, progress }: JobRecord, move: JobMove, changes: Partial<Omit<ProgressRow, 'id' | 'state'>>): boolean {
    const state = stateAfter(progress.state, move);
    if (state === undefined) return false;
    const moved = { ...progress, ...changes, state };
    this.state.progress.put(moved);
    this.announceJob(eventOfMove[move], { row, progress: moved });
    return true;
  }

  announceJob(type: JobEvent['type'], { row, progress }: JobRecord): void {
    this.events.push({
      lsn: this.lsn,
      at: isoTime(this.at),
      type,
      id: progress.id,
      owner: row.owner,
      queue: queueOf(row),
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
}
