import type { Reply } from '../../protocol/result.js';
import type { Launch, WorkerFact } from '../../protocol/worker-messages.js';
import { demandNow } from '../../state/demand.js';
import { type JobRecord, liveAttempt, taskCounts } from '../../state/job.js';
import { launchOf, textOf } from '../../state/launch.js';
import { couldHost, takesJobs } from '../../state/room.js';
import type { Attempt } from '../../state/rows.js';
import type { DispatchContext } from './context.js';

/** How many launches in a row may fail without using a retry: in all, and when the worker's check finds no fault. */
const maxMoves = 32;
const maxUnexplainedMoves = 4;
const maxWorkersAsked = 32;
const maxChecks = 1024;
const checkFreshMs = 1000;
const askAgainMs = 10_000;
/** How much of a path or script a check carries. No valid path is longer, and the kernel reads less of a script. */
const maxCheckedCharacters = 4097;

export type FailedLaunch = Extract<WorkerFact, { type: 'jobFail' }>;

/** Where one job, or the tasks of one array, can be launched. A worker that could not be asked is taken to be able. */
interface LaunchCheck {
  /** The job or task that the workers were asked about. */
  readonly id: string;
  readonly able: Set<string>;
  readonly unable: Map<string, string>;
  answeredAt: number;
  /** Callbacks for when every worker has answered. Undefined from then on. */
  waiting: (() => void)[] | undefined;
}

interface Fleet {
  readonly faults: ReadonlyMap<string, string>;
  check(worker: string, launch: Launch, reply: Reply<string | null>): void;
  /** A job may be able to start somewhere new. */
  onChange(): void;
}

/**
 * Decides whose fault a failed launch was. No worker is ever taken out here: only its own probe does that.
 *
 *   the worker has a fault of its own      → the job moves, and waits for a worker that is well
 *   it cannot launch this job, others can  → the job moves, and is kept off that worker
 *   it could launch this job now           → the trouble has passed, and the job is tried again a few times
 *   no worker can launch this job          → the job has failed
 */
export class FailedLaunches {
  /** By job, the oldest first. */
  private readonly checks = new Map<number, LaunchCheck>();

  constructor(
    private readonly context: DispatchContext,
    private readonly fleet: Fleet,
  ) {}

  unableToLaunch(job: number): ReadonlyMap<string, string> | undefined {
    const check = this.checks.get(job);
    return check && (check.able.size > 0 || check.waiting) && check.unable.size > 0 ? check.unable : undefined;
  }

  judge(worker: string, failure: FailedLaunch, decide: (moves: boolean) => void): void {
    const { state, clock } = this.context;
    const job = state.job(failure.id);
    if (!job || job.progress.end || liveAttempt(job.progress)?.number !== failure.attempt) return decide(false);
    const moves = movesOf(job);
    if (moves >= maxMoves || failure.isHopeless) return decide(false);
    if (this.fleet.faults.has(worker)) return decide(true);

    const decideBy = ({ able, unable }: LaunchCheck): void =>
      decide(able.size >= (job.row.spec.nodes ?? 1) && (unable.has(worker) || moves < maxUnexplainedMoves));
    const known = this.checks.get(job.row.id);
    if (known?.waiting) return void known.waiting.push(() => this.judge(worker, failure, decide));
    const isFresh = known && clock.monotonic() - known.answeredAt < checkFreshMs;
    if (isFresh && (known.able.size === 0 || known.able.has(worker) || known.unable.has(worker)))
      return decideBy(known);
    this.check(job, new Map([[worker, failure.message], ...(known?.unable ?? [])]), decideBy);
  }

  /** Repeats old checks, since a mount may have come back, or the workers that could launch the job may have gone. */
  askAgain(): void {
    const { state, clock } = this.context;
    for (const [id, check] of [...this.checks]) {
      if (check.waiting || clock.monotonic() - check.answeredAt < askAgainMs) continue;
      const job = state.job(check.id);
      if (job && isWaiting(job) && this.unableToLaunch(id)) this.check(job, check.unable, () => {});
      else this.checks.delete(id);
    }
  }

  /** The `suspects` count as unable unless they say otherwise. */
  private check(job: JobRecord, suspects: ReadonlyMap<string, string>, then: (check: LaunchCheck) => void): void {
    const { slices } = this.context;
    const unable = new Map([...suspects].slice(0, maxWorkersAsked));
    const waiting = [(): void => then(check)];
    const check: LaunchCheck = { id: job.progress.id, able: new Set(), unable, answeredAt: 0, waiting };
    this.remember(job.row.id, check);
    slices.add(() => {
      const asked = [...unable.keys(), ...this.othersFor(job, unable)];
      const launch = this.sampleOf(job);
      let unanswered = asked.length;
      for (const worker of asked) {
        this.fleet.check(worker, launch, (answer) => {
          if (answer.ok && answer.value !== null) unable.set(worker, answer.value);
          else if (answer.ok || !unable.has(worker)) unable.delete(worker);
          if (!unable.has(worker)) check.able.add(worker);
          if (--unanswered > 0) return;
          [check.answeredAt, check.waiting] = [this.context.clock.monotonic(), undefined];
          for (const resume of waiting) slices.add(resume);
          this.fleet.onChange();
        });
      }
    });
  }

  private remember(job: number, check: LaunchCheck): void {
    const { checks } = this;
    const [oldest = job] = checks.keys();
    if (!checks.delete(job) && checks.size === maxChecks) checks.delete(oldest);
    checks.set(job, check);
  }

  /** A sample spread over the workers that could take the job, busy or not, since neighbours tend to share a fault. */
  private othersFor(job: JobRecord, suspects: ReadonlyMap<string, string>): string[] {
    const { index } = this.context.state;
    const demand = demandNow(job);
    const names = [...index.workers.values()]
      .filter((load) => takesJobs(load) && couldHost(index, load, demand))
      .map((load) => load.row.name)
      .filter((name) => !suspects.has(name) && !this.fleet.faults.has(name));
    const stride = Math.ceil(names.length / Math.max(maxWorkersAsked, 2 * demand.nodes));
    return names.filter((_, index) => index % stride === 0);
  }

  /** The job's launch, cut down to the parts that decide whether it can start. */
  private sampleOf(job: JobRecord): Launch {
    const { command, script, cwd, env } = textOf(this.context.state, job.row);
    const head = (text: string): string => text.slice(0, maxCheckedCharacters);
    return {
      ...launchOf(job, job.progress.attempts.at(-1) as Attempt),
      gpus: [],
      timeLimitMs: undefined,
      taskLine: undefined,
      command: command?.slice(0, 1).map(head),
      script: script && head(script),
      cwd: cwd && head(cwd),
      env: env?.PATH === undefined ? undefined : { PATH: env.PATH.slice(0, 16 * maxCheckedCharacters) },
    };
  }
}

/** How many attempts just before the present one could not be launched. */
function movesOf({ progress: { attempts } }: JobRecord): number {
  const earlier = attempts.slice(0, -1);
  return earlier.length - 1 - earlier.findLastIndex(({ end }) => end?.reason !== 'launch-failed');
}

function isWaiting({ progress, parent }: JobRecord): boolean {
  return parent?.array ? taskCounts(parent.array).pending > 0 : progress.state === 'pending';
}
