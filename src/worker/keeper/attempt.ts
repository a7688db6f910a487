import { existsSync } from 'node:fs';
import type { Cancel, Clock } from '../../ports/clock.js';
import { messageOf } from '../../protocol/errors.js';
import { limits } from '../../protocol/limits.js';
import type { Signal, SignalTarget } from '../../protocol/signals.js';
import type { StepSpec } from '../../protocol/steps.js';
import type { AttemptKey, Launch } from '../../protocol/worker-messages.js';
import { attemptName, type EndFact } from '../core/runner.js';
import type { RankEvents, Ranks } from '../core/step.js';
import type { StepHost } from '../core/steps.js';
import { Stopping, WarningTimer, type StopSignal } from '../core/stopping.js';
import type { ErrandPool } from '../errands/pool.js';
import type { Cgroup } from '../system/cgroup.js';
import type { Exit } from '../system/libc.js';
import { hasHandler, signalEach, signalGroups, type Process } from '../system/proc.js';
import type { AttemptNews, KeeperSettings } from './messages.js';
import { Meter } from './meter.js';
import { pathsOf, type AttemptPaths } from './paths.js';
import { writeEnd } from './status-file.js';

/** A young job is looked at often, so that a short one has a peak too. */
const firstLookMs = 25;
const lookLimitedEveryMs = 250;
const lookEveryMs = 1000;
/** After a look, it rests this many times as long as the look kept a CPU busy. */
const restFactor = 10;
const longestRestMs = 5000;
const tidyTimeoutMs = 2000;
/** These are meant for every process, whether or not it handles them. */
const sweepingSignals = ['SIGINT', 'SIGTERM', 'SIGKILL', 'SIGQUIT', 'SIGSTOP', 'SIGCONT'];

/** What the keeper's attempts share. */
export interface Keep {
  readonly dataDir: string;
  readonly clock: Clock;
  readonly errands: ErrandPool;
  readonly settings: KeeperSettings;
  /** A change of usage alone can be skipped. */
  tell(attempt: Attempt, change: 'state' | 'usage'): void;
  warn(message: string): void;
}

/** One attempt in the keeper's hands: measured, held to its limits, and ended only once none of its processes is left. */
export abstract class Attempt implements StepHost {
  end: EndFact | undefined;
  /** False while only memory has its end, as on a full disk. */
  isEndSaved = false;
  isSuspended = false;
  /** False if it is known to have only a status file, a login file and a log. */
  mayHaveMoreFiles = true;
  protected readonly paths: AttemptPaths;
  protected readonly meter = new Meter();
  protected readonly stopping: Stopping;
  protected cgroup: Cgroup | undefined;
  protected memoryBytes: number | undefined;
  /** On the monotonic clock. */
  protected startedAt: number | undefined;
  protected isEnding = false;
  protected warnsInPlaceOfTerm = false;
  private readonly warningTimer: WarningTimer | undefined;
  private lastSignal = 0;
  private timeLimitMs: number | null = null;
  private isAnnounced = false;
  private cancelLook: Cancel | undefined;

  constructor(
    readonly key: AttemptKey,
    protected readonly keep: Keep,
    private readonly terms: Pick<Launch, 'graceMs' | 'warning'> = {},
  ) {
    this.paths = pathsOf(keep.dataDir, key);
    this.stopping = new Stopping(keep.clock, (signal) => {
      this.insistOn(signal);
      if (this.stopping.exceeded) keep.tell(this, 'usage');
    });
    const { warning } = terms;
    this.warningTimer =
      warning && new WarningTimer(keep.clock, warning.beforeMs, () => this.stopping.sent ?? this.tryToDeliver(warning));
  }

  abstract readonly takesSteps: boolean;

  abstract startRanks(step: number, spec: StepSpec, events: RankEvents): Ranks;

  abstract onSilence(): void;

  get news(): AttemptNews {
    const { key, end, meter, stopping } = this;
    return { key, hasStarted: this.startedAt !== undefined, usage: meter.usage, exceeded: stopping.exceeded, end };
  }

  stop(warns = false): void {
    if (this.isEnding || this.stopping.sent) return;
    const warning = warns ? this.terms.warning : undefined;
    // A warning for ranks reaches nobody between steps.
    this.tolerate(
      'look into',
      () => (this.warnsInPlaceOfTerm = !!warning && this.targets(warning.to ?? 'job').length > 0),
    );
    // It may need all the notice that it asked for, unless it named a grace.
    const noticeMs = this.warnsInPlaceOfTerm && this.terms.graceMs === undefined ? (warning?.beforeMs ?? 0) : 0;
    this.stopping.terminate(Math.max(this.graceMs, Math.min(noticeMs, limits.graceMs)));
  }

  /** Each number counts once. */
  signal(number: number, signal: Signal): void {
    if (number <= this.lastSignal || this.isEnding) return;
    this.lastSignal = number;
    if (signal.signal === 'SIGSTOP' || signal.signal === 'SIGCONT') this.isSuspended = signal.signal === 'SIGSTOP';
    this.tryToDeliver(signal);
  }

  limitTime(timeLimitMs: number | null): void {
    this.timeLimitMs = timeLimitMs;
    if (this.startedAt === undefined || this.isEnding) return;
    this.stopping.limitTo(this.startedAt + (timeLimitMs ?? Infinity), this.graceMs);
    this.warningTimer?.limitTo(this.startedAt, timeLimitMs ?? Infinity);
  }

  protected get graceMs(): number {
    return this.terms.graceMs ?? this.keep.settings.graceMs;
  }

  /** Its processes, as they are now. */
  protected abstract processes(): Process[];

  /** Those of them that a user's signal may reach. */
  protected abstract targets(to: SignalTarget): Process[];

  /** Ends it, if none of its processes is left. */
  protected abstract maybeEnd(): void;

  protected begin(ageMs = 0): void {
    this.startedAt = this.keep.clock.monotonic() - ageMs;
    this.limitTime(this.timeLimitMs);
    this.lookAfter(firstLookMs);
  }

  protected announce(): void {
    if (!this.isAnnounced) this.keep.tell(this, 'state');
    this.isAnnounced = true;
  }

  protected sendStop(signal: StopSignal): void {
    const { warning } = this.terms;
    if (signal === 'SIGTERM' && this.warnsInPlaceOfTerm && warning) return this.deliver(warning);
    if (signal === 'SIGKILL') this.tolerate('kill the cgroup of', () => this.cgroup?.kill());
    signalGroups(this.processes(), signal);
  }

  protected finished({ exitCode, signal }: Exit, wasStopped: boolean, message?: string): EndFact {
    const { key, meter, stopping } = this;
    const cause = { exceeded: stopping.exceeded, wasStopped: wasStopped || undefined };
    return { type: 'jobFinish', ...key, exitCode, signal, ...cause, usage: meter.usage, message };
  }

  /** No process of it is left. `outcome` may wait for the last of its output. */
  protected async conclude(outcome: () => Promise<EndFact> | EndFact): Promise<void> {
    this.isEnding = true;
    this.isSuspended = false;
    this.cancelLook?.();
    this.stopping.release();
    this.warningTimer?.release();
    const end = await outcome();
    this.tolerate('remove the cgroup of', () => this.cgroup?.remove());
    if (this.mayHaveMoreFiles) await this.tidy();
    this.isEndSaved = this.tolerate('save the end of', () => writeEnd(this.paths.status, end));
    this.end = end;
    this.keep.tell(this, 'state');
  }

  /** A passing shortage, such as of file descriptors, must neither stop the keeper nor decide a job's fate. */
  protected tolerate(what: string, action: () => void): boolean {
    try {
      action();
      return true;
    } catch (error) {
      this.warn(what, error);
      return false;
    }
  }

  private insistOn(signal: StopSignal): void {
    const isSent = this.tolerate('signal', () => this.sendStop(signal));
    if (!isSent) this.keep.clock.after(lookLimitedEveryMs, () => this.isEnding || this.insistOn(signal));
  }

  /** A failure comes while the processes are looked for, before any has the signal. */
  private tryToDeliver(signal: Signal): void {
    const isSent = this.tolerate('signal', () => this.deliver(signal));
    if (!isSent) this.keep.clock.after(lookLimitedEveryMs, () => this.isEnding || this.tryToDeliver(signal));
  }

  /** A signal that some processes handle spares the rest, so that it does not end the shell or launcher above them. */
  private deliver({ signal, to = 'job' }: Signal): void {
    const targets = this.targets(to);
    if (to !== 'job') return signalEach(targets, signal);
    const handlers = sweepingSignals.includes(signal) ? [] : targets.filter(({ pid }) => hasHandler(pid, signal));
    if (handlers.length > 0) signalEach(handlers, signal);
    else signalGroups(targets, signal);
  }

  private warn(what: string, error: unknown): void {
    this.keep.warn(`could not ${what} attempt ${attemptName(this.key)}: ${messageOf(error)}`);
  }

  private async tidy(): Promise<void> {
    const { places, copyNote } = this.paths;
    const chores = [
      ['seal', places.stdout],
      ['seal', places.stderr],
      ['removeCopy', copyNote],
    ] as const;
    for (const [errand, note] of chores) {
      if (!existsSync(note)) continue;
      const { result } = this.keep.errands.run(errand, note, { subject: note, timeoutMs: tidyTimeoutMs });
      await result.catch((error: unknown) => this.warn('tidy up after', error));
    }
  }

  private lookAfter(delayMs: number): void {
    this.cancelLook = this.keep.clock.after(delayMs, () => void this.look());
  }

  private async look(): Promise<void> {
    const { clock } = this.keep;
    const before = process.cpuUsage();
    this.tolerate('check on', () => this.maybeEnd());
    // A tiny job's start is told together with its end.
    this.announce();
    if (!this.isEnding) await this.measure().catch((error: unknown) => this.warn('measure', error));
    if (this.isEnding) return;
    const now = clock.monotonic();
    const { user, system } = process.cpuUsage(before);
    const isUrgent = this.memoryBytes !== undefined || this.stopping.sent !== undefined;
    const byAgeMs = Math.min(isUrgent ? lookLimitedEveryMs : lookEveryMs, (now - (this.startedAt ?? now)) / 2);
    this.lookAfter(Math.max(firstLookMs, byAgeMs, Math.min(longestRestMs, ((user + system) / 1000) * restFactor)));
  }

  private async measure(): Promise<void> {
    const { meter, stopping } = this;
    await meter.sample(this.processes());
    if (this.isEnding) return;
    this.readCgroup();
    // Memory gets no grace, in which it could take the rest. A kill is repeated for what has been forked since.
    if (meter.sampledPeakBytes > (this.memoryBytes ?? Infinity)) stopping.kill('memory-limit');
    else if (stopping.sent === 'SIGKILL') stopping.kill();
    this.keep.tell(this, 'usage');
  }

  protected readCgroup(): void {
    const { cgroup } = this;
    if (!cgroup) return;
    this.meter.raiseTo({ cpuMs: cgroup.cpuMs, maxRssBytes: cgroup.peakBytes });
    if (this.memoryBytes !== undefined && cgroup.hasRunOutOfMemory) this.stopping.kill('memory-limit');
  }
}
