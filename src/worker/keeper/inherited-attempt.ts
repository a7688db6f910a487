import type { SignalTarget } from '../../protocol/signals.js';
import type { StepSpec } from '../../protocol/steps.js';
import type { AttemptKey } from '../../protocol/worker-messages.js';
import { lost, type EndFact, type RecordedLimits } from '../core/runner.js';
import type { RankEvents, Ranks } from '../core/step.js';
import { Cgroup } from '../system/cgroup.js';
import { markOf } from '../system/marks.js';
import { ageMsOf, familiesIn, isAlive, recentScan, type Process } from '../system/proc.js';
import { Attempt, type Keep } from './attempt.js';
import { readStatus, type Status } from './status-file.js';

/**
 * An attempt that this keeper found in the data directory. Its processes are not the keeper's children, so they are
 * searched for. One under a shell of release 1.0.0 runs on. One whose keeper has died is killed, since its output leads
 * nowhere and nobody can learn its exit code.
 */
export class InheritedAttempt extends Attempt {
  /** The session of its first process, if that was seen alive. Otherwise the number may be another's by now. */
  private readonly session: number | undefined;
  /** The start time of each process at the last search, by which one that leaves its session is still known. */
  private seen = new Map<number, number>();
  private hasLimits = false;

  constructor(
    key: AttemptKey,
    keep: Keep,
    private readonly status: Status,
  ) {
    super(key, keep);
    const { beginning, end, hasShell } = status;
    const isRunning = beginning !== undefined && isAlive(beginning);
    this.session = isRunning ? beginning.pid : undefined;
    if (end && !hasShell) {
      if (end.type === 'jobFinish') this.startedAt = 0;
      [this.end, this.isEnding, this.isEndSaved] = [end, true, true];
      return;
    }
    if (beginning?.cgroup) this.cgroup = new Cgroup(beginning.cgroup);
    this.begin(isRunning ? ageMsOf(beginning) : 0);
    if (!hasShell) this.stopping.kill();
  }

  get takesSteps(): boolean {
    return !this.isEnding;
  }

  /** Its directory, environment and owner are not on record, so every rank fails. */
  startRanks(_step: number, { ranks }: StepSpec, events: RankEvents): Ranks {
    const problem = 'a job that was started by an earlier keeper, or by release 1.0.0, takes no steps';
    const ignore = (): void => {};
    this.keep.clock.defer(() => {
      for (const rank of ranks) events.onEvent({ rank, exitCode: null, signal: null, problem });
      events.onOver();
    });
    return { unreadBytes: null, write: ignore, resumeOutput: ignore, resize: ignore, signal: ignore, stop: ignore };
  }

  onSilence(): void {
    // It has no caller.
  }

  /** Only the first call counts, since the leader may have changed the time limit after it. */
  holdTo({ timeLimitMs, memoryBytes, exceeded }: RecordedLimits): void {
    if (this.hasLimits || this.isEnding) return;
    this.hasLimits = true;
    this.memoryBytes = memoryBytes;
    if (exceeded) this.stopping.terminate(this.graceMs, exceeded);
    // One that has ended meanwhile keeps its own result.
    else if (this.isShellRunning()) this.limitTime(timeLimitMs ?? null);
  }

  protected processes(): Process[] {
    const mark = this.status.beginning?.mark;
    const isMarked = (pid: number): boolean => mark !== undefined && markOf(pid) === mark;
    const found = familiesIn(
      recentScan(),
      ({ pid, session, startTicks }) => session === this.session || this.seen.get(pid) === startTicks || isMarked(pid),
    );
    this.seen = new Map(found.map(({ pid, startTicks }) => [pid, startTicks]));
    // The shell comes first, so that it knows of a TERM before its job ends by it.
    return found.sort((a, b) => Number(b.pid === this.session) - Number(a.pid === this.session));
  }

  /** The shell of release 1.0.0 is not the job's, but its child is the command. */
  protected targets(to: SignalTarget): Process[] {
    const all = this.processes().filter(({ pid }) => pid !== this.session);
    return all.filter(({ parent }) => to === 'job' || (to === 'command' && parent === this.session));
  }

  protected maybeEnd(): void {
    if (this.isShellRunning()) return;
    if (this.processes().length === 0 && !this.cgroup?.isPopulated) {
      const end = this.outcome();
      void this.conclude(() => end);
    } else if (this.stopping.sent !== 'SIGTERM') this.sendStop('SIGKILL');
  }

  private isShellRunning(): boolean {
    const { hasShell, beginning } = this.status;
    return hasShell && beginning !== undefined && isAlive(beginning);
  }

  private outcome(): EndFact {
    const { hasShell, beginning } = this.status;
    const { end } = readStatus(this.keep.dataDir, this.key);
    const { sent } = this.stopping;
    if (end?.type === 'jobFinish') {
      this.meter.raiseTo(end.usage);
      this.stopping.exceeded ??= end.exceeded;
      return this.finished(end, sent !== undefined);
    }
    if (hasShell && sent && this.session) return this.finished({ exitCode: null, signal: sent }, true);
    if (!hasShell && beginning) return lost(this.key, 'its keeper died, so it was killed');
    return lost(this.key, 'the worker found no process and no result');
  }
}
