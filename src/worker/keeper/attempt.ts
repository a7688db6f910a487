import { existsSync } from 'node:fs';
import type { Cancel, Clock } from '../../ports/clock.js';
import { messageOf } from '../../protocol/errors.js';
import type { AttemptKey } from '../../protocol/worker-messages.js';
import { attemptName, type EndFact } from '../core/runner.js';
import { Stopping } from '../core/stopping.js';
import type { ErrandPool } from '../errands/pool.js';
import type { Cgroup } from '../system/cgroup.js';
import type { Exit } from '../system/libc.js';
import { signalGroups, type Process } from '../system/proc.js';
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
export abstract class Attempt {
  end: EndFact | undefined;
  /** False while only memory has its end, as on a full disk. */
  isEndSaved = false;
  protected readonly paths: AttemptPaths;
  protected readonly meter = new Meter();
  protected readonly stopping: Stopping;
  protected cgroup: Cgroup | undefined;
  protected memoryBytes: number | undefined;
  /** On the monotonic clock. */
  protected startedAt: number | undefined;
  protected isEnding = false;
  /** False if it is known to have neither a script nor output of its owner's choice. */
  protected mayHaveNotes = true;
  private timeLimitMs: number | null = null;
  private isAnnounced = false;
  private cancelLook: Cancel | undefined;

  constructor(
    readonly key: AttemptKey,
    protected readonly keep: Keep,
  ) {
    this.paths = pathsOf(keep.dataDir, key);
    this.stopping = new Stopping(keep.clock, (signal) => this.signal(signal));
  }

  get news(): AttemptNews {
    return { key: this.key, hasStarted: this.startedAt !== undefined, usage: this.meter.usage, end: this.end };
  }

  stop(): void {
    if (!this.isEnding) this.stopping.terminate(this.keep.settings.graceMs);
  }

  limitTime(timeLimitMs: number | null): void {
    this.timeLimitMs = timeLimitMs;
    if (this.startedAt === undefined || this.isEnding) return;
    this.stopping.limitTo(this.startedAt + (timeLimitMs ?? Infinity), this.keep.settings.graceMs);
  }

  /** Its processes, as they are now. */
  protected abstract processes(): Process[];

  /** Ends it, if none of its processes is left. */
  protected abstract maybeEnd(): void;

  protected begin(ageMs = 0): void {
    this.startedAt = this.keep.clock.monotonic() - ageMs;
    this.limitTime(this.timeLimitMs);
    this.lookAfter(firstLookMs);
  }

  protected signal(signal: NodeJS.Signals): void {
    const isSent = this.tolerate('signal', () => {
      if (signal === 'SIGKILL') this.cgroup?.kill();
      signalGroups(this.processes(), signal);
    });
    if (!isSent) this.keep.clock.after(lookLimitedEveryMs, () => this.isEnding || this.signal(signal));
  }

  protected finished({ exitCode, signal }: Exit, message?: string): EndFact {
    const { exceeded } = this.stopping;
    return { type: 'jobFinish', ...this.key, exitCode, signal, exceeded, usage: this.meter.usage, message };
  }

  /** No process of it is left. `outcome` may wait for the last of its output. */
  protected async conclude(outcome: () => Promise<EndFact> | EndFact): Promise<void> {
    this.isEnding = true;
    this.cancelLook?.();
    this.stopping.release();
    const end = await outcome();
    this.tolerate('remove the cgroup of', () => this.cgroup?.remove());
    if (this.mayHaveNotes) await this.tidy();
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
    if (!this.isAnnounced) this.keep.tell(this, 'state');
    this.isAnnounced = true;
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
