import { dependencyCount } from '../../protocol/jobs.js';
import { type Refusal, refuse } from '../../protocol/result.js';
import type { Telemetry } from '../../protocol/telemetry.js';
import { findRepeat } from '../../state/apply/keys.js';
import type { Command } from '../../state/entries.js';
import { indexesOfArray, type JobRecord } from '../../state/job.js';
import type { State } from '../../state/state.js';
import { bytesOf } from '../../state/table.js';
import type { DispatchContext } from './context.js';

/** What rows take on the heap: a task's with one attempt, a job's besides its text, and a dependency's. */
export const rowBytes = { task: 560, job: 3000, dependency: 760 } as const;

/** The shares of each limit at which finished jobs go early, and at which status warns. */
const crowded = { records: 0.9, bytes: 0.75 } as const;
const alarming = { records: 0.95, bytes: 0.8 } as const;
/** How far the state may exceed `--max-state`, since accepted jobs grow as they run and commands leave receipts. */
const overdraftShare = 0.25;
const wantedForMs = 2000;
const refusalShownForMs = 60_000;

export interface Size {
  readonly records: number;
  readonly bytes: number;
}

type SpaceUse = Telemetry['space'];

const nothing: Size = { records: 0, bytes: 0 };
const mebibytes = (bytes: number): string => `${Math.ceil(bytes / 2 ** 20)} MiB`;

/** All the tasks of a started array count as used, even those with no row yet, so that the array can always finish. */
export function spaceOf(state: State, maxRecords: number, maxBytes: number): SpaceUse {
  const { promisedTasks } = state.index;
  const [records, bytes] = [state.recordCount + promisedTasks, state.bytes + promisedTasks * rowBytes.task];
  return { records, maxRecords, bytes, maxBytes };
}

export function warningsOfSpace({ records, maxRecords, bytes, maxBytes }: SpaceUse): (string | false)[] {
  return [
    records > alarming.records * maxRecords &&
      `jobs take ${records} of the ${maxRecords} records that --max-jobs allows`,
    bytes > alarming.bytes * maxBytes &&
      `the state takes ${mebibytes(bytes)} of the ${mebibytes(maxBytes)} that --max-state allows`,
  ];
}

/** Keeps the state within `--max-jobs` and `--max-state`. Only the leader asks, so members' limits can differ. */
export class Space {
  /** Submits that are in the log and not yet applied, oldest first. */
  private readonly inFlight: { readonly lsn: number; readonly bytes: number }[] = [];
  private bytesInFlight = 0;
  private largestArrayInFlight = 0;
  /** The arrays that the plan in hand may begin, and their tasks in all. */
  private readonly claims = new Set<number>();
  private claimedTasks = 0;
  /** The size that purges must shrink the state to, so that a job just refused or passed over would fit. */
  private wanted: (Size & { readonly until: number }) | undefined;
  private refused: { readonly message: string; readonly at: number } | undefined;

  constructor(private readonly context: DispatchContext) {}

  get recentRefusal(): string | undefined {
    const { message, at = -Infinity } = this.refused ?? {};
    return this.context.clock.monotonic() - at < refusalShownForMs
      ? `requests are being refused: ${message}`
      : undefined;
  }

  /** What a purge should free now, before the jobs' retention is over. */
  get excess(): Size {
    const { settings, term } = this.context;
    const [records, bytes] = [Math.floor(settings.maxJobs * crowded.records), term.maxStateBytes() * crowded.bytes];
    return this.over({ records, bytes });
  }

  /** What a purge must free for a job that was just refused or passed over. */
  get shortage(): Size {
    return this.wanted && this.context.clock.monotonic() < this.wanted.until ? this.over(this.wanted) : nothing;
  }

  /** Unless this refuses, the command must be appended at `lsn`. */
  admit(command: Command, payload: string, lsn: number): Refusal | undefined {
    const refusal = command.type === 'jobSubmit' ? this.admitJob(command, payload, lsn) : this.admitKey(command);
    if (!refusal || findRepeat(this.context.state, command)) return undefined;
    if (refusal.error.retriable) this.noteRefusal(refusal.error.message);
    return refusal;
  }

  /** Why the job cannot be given another attempt now, or the array cannot begin. */
  lackOfSpace(job: JobRecord): string | undefined {
    const { records, bytes } = this.shortfallFor(job);
    const { settings, term } = this.context;
    const tasks = this.unpromisedTasks(job);
    if (tasks * rowBytes.task > term.maxStateBytes())
      return `its tasks need ${mebibytes(tasks * rowBytes.task)} of state, more than all that --max-state allows; split it, or raise that`;
    if (records > 0)
      return `it waits until its ${tasks} tasks fit in the ${settings.maxJobs} records that --max-jobs allows`;
    return bytes > 0
      ? `it waits for room in the ${mebibytes(term.maxStateBytes())} of state that --max-state allows`
      : undefined;
  }

  claim(job: JobRecord): boolean {
    const tasks = this.unpromisedTasks(job);
    if (this.lackOfSpace(job) !== undefined) {
      this.want(this.shortfallFor(job));
      return false;
    }
    if (tasks > 0) this.claims.add(job.row.id);
    this.claimedTasks += tasks;
    return true;
  }

  /** The plan has been applied, or came to nothing. */
  releaseClaims(): void {
    this.claims.clear();
    this.claimedTasks = 0;
  }

  private over({ records, bytes }: Size): Size {
    const { state } = this.context;
    return { records: state.recordCount - records, bytes: state.bytes - bytes };
  }

  private admitJob({ spec }: Command & { type: 'jobSubmit' }, payload: string, lsn: number): Refusal | undefined {
    const { state, settings } = this.context;
    const { maxJobs } = settings;
    const use = this.use();
    const tasks = spec.array ? indexesOfArray(spec.array).size : 0;
    const dependencies = dependencyCount(spec);
    const bytes = bytesOf(payload) + rowBytes.job + dependencies * rowBytes.dependency;
    if (tasks >= maxJobs)
      return refuse(
        'too_large',
        `an array of ${tasks} tasks does not fit in the ${maxJobs} records that --max-jobs allows`,
      );
    if (bytes > use.maxBytes)
      return refuse('too_large', `this job does not fit in the ${mebibytes(use.maxBytes)} that --max-state allows`);

    // Waiting arrays take turns, so the jobs that wait must leave room for the largest of them.
    const largestArray = Math.max(tasks, this.largestArrayInFlight, state.index.waitingArraySizes.largest);
    const records = 1 + Math.max(use.records, state.jobs.size + this.inFlight.length + largestArray);
    const shortfall = { records: records - maxJobs, bytes: use.bytes + bytes - use.maxBytes };
    if (shortfall.records > 0 || shortfall.bytes > 0) {
      this.want(shortfall);
      return shortfall.records > 0
        ? refuse(
            'too_many_requests',
            `the cluster holds or has promised ${maxJobs} job records, the most that --max-jobs allows`,
          )
        : fullOfBytes(use);
    }
    if (dependencies > 0 && state.dependencies.size >= maxJobs)
      return refuse(
        'too_many_requests',
        `the cluster holds ${maxJobs} unmet dependencies, the most that --max-jobs allows`,
      );
    this.inFlight.push({ lsn, bytes });
    this.bytesInFlight += bytes;
    this.largestArrayInFlight = Math.max(this.largestArrayInFlight, tasks);
    return undefined;
  }

  /**
   * Any other command leaves a receipt for an hour, so job commands can be refused when receipts fill the state.
   * Commands on queues, workers and tokens always pass, and so does a cancel that ends a job.
   */
  private admitKey(command: Command): Refusal | undefined {
    const { state, term } = this.context;
    if (!('isAdmin' in command) || state.receipts.bytes <= overdraftShare * term.maxStateBytes()) return undefined;
    const use = this.use();
    const endsJob = command.type === 'jobCancel' && state.job(command.id)?.progress.end === null;
    return use.bytes <= use.maxBytes || endsJob ? undefined : fullOfBytes(use);
  }

  private use(): SpaceUse {
    const { state, settings, term } = this.context;
    const { inFlight, claimedTasks } = this;
    while (inFlight[0] && inFlight[0].lsn <= state.appliedLsn) this.bytesInFlight -= inFlight.shift()?.bytes ?? 0;
    if (inFlight.length === 0) this.largestArrayInFlight = 0;
    const use = spaceOf(state, settings.maxJobs, term.maxStateBytes());
    use.records += inFlight.length + claimedTasks;
    use.bytes += this.bytesInFlight + claimedTasks * rowBytes.task;
    return use;
  }

  private unpromisedTasks({ row, progress, parent }: JobRecord): number {
    const { array, state } = parent ?? progress;
    return array && state === 'pending' && !this.claims.has(row.id) ? array.unexpanded : 0;
  }

  /** A plain job's first attempt always has room: it leads to the job's end, and so to a purge. */
  private shortfallFor(job: JobRecord): Size {
    const { row, progress } = job;
    if (!row.spec.array && progress.attempts.length === 0) return nothing;
    const tasks = this.unpromisedTasks(job);
    const { records, maxRecords, bytes, maxBytes } = this.use();
    const ceiling = (1 + overdraftShare) * maxBytes;
    if (tasks === 0) return { records: 0, bytes: this.context.state.bytes - ceiling };
    return { records: records + tasks - maxRecords, bytes: bytes + tasks * rowBytes.task - ceiling };
  }

  /**
   * Asks retention to purge finished jobs to cover `shortfall`, unless purging them all would not be enough. Their
   * share of the bytes is estimated from their share of the records.
   */
  private want(shortfall: Size): void {
    const { state, clock } = this.context;
    const { endedRecords } = state.index;
    if (shortfall.records > endedRecords || shortfall.bytes * state.recordCount > state.bytes * endedRecords) return;
    const [records, bytes] = [state.recordCount - shortfall.records, state.bytes - shortfall.bytes];
    this.wanted = { records, bytes, until: clock.monotonic() + wantedForMs };
  }

  private noteRefusal(message: string): void {
    if (this.recentRefusal === undefined) this.context.logger.warn({}, `refusing requests: ${message}`);
    this.refused = { message, at: this.context.clock.monotonic() };
  }
}

function fullOfBytes({ maxBytes }: SpaceUse): Refusal {
  const full = `the cluster's state is full: --max-state allows ${mebibytes(maxBytes)}`;
  return refuse('too_many_requests', `${full}. Cancel jobs, or wait for some to end`);
}
