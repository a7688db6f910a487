import { closeSync, openSync } from 'node:fs';
import { dirname } from 'node:path';
import { messageOf } from '../../protocol/errors.js';
import type { Launch } from '../../protocol/worker-messages.js';
import type { Steps } from '../core/steps.js';
import type { LaunchNotice, LaunchRequest } from '../errands/launch.js';
import type { Errand } from '../errands/pool.js';
import type { StreamNotice } from '../errands/streams.js';
import { unless } from '../system/files.js';
import type { Exit } from '../system/libc.js';
import { hasProcess, type Process } from '../system/proc.js';
import type { Keep } from './attempt.js';
import type { Children } from './children.js';
import type { Family } from './family.js';
import type { SpareFiles } from './spare-files.js';

/** Long enough for an automounter. */
const launchTimeoutMs = 120_000;
/** A timer takes a millisecond at least, so the wait for a new process begins with shorter sleeps. */
const [napMs, maxNaps] = [0.05, 10];
const neverWoken = new Int32Array(new SharedArrayBuffer(4));
const nap = (): undefined => void Atomics.wait(neverWoken, 0, 0, napMs);
/** How long an end waits for the last output to reach a file of the owner's choice. The copy goes on after that. */
const copyTimeoutMs = 10_000;

export const stoppedEarly = 'it was stopped before it started';

export interface Launcher extends Keep {
  readonly children: Children;
  readonly spares: SpareFiles;
  readonly steps: Steps;
  /** For a job that brings none. */
  readonly umask: number;
  /** Resolves once the worker has been told whether any process can be started. */
  probe(): Promise<void>;
}

export interface LaunchEvents {
  /** The process waits at the gate, which stays shut if this throws. */
  contain(process: Process): void;
  /** It can come even after the launch has failed. */
  onStream(notice: StreamNotice): void;
}

/** Launches that would touch the same paths, and so would hang together. */
export function subjectOf({ owner, cwd, output, error, command, context, env }: Launch): string {
  return JSON.stringify([owner, cwd, output, error, command?.[0], dirname(context?.scriptPath ?? ''), env?.PATH]);
}

/** The first process of an attempt or of a rank: the main thread's side of its launch, and then its exit. */
export class FirstProcess {
  pid: number | undefined;
  /** Its owner sets this when it is reaped. */
  exit: Exit | undefined;
  /** Once it has passed the gate, it may have run. */
  hasPassedGate = false;
  /** Resolves once its program runs, or with the reason why that has never run. */
  readonly launched: Promise<NodeJS.ErrnoException | undefined>;
  private phase: 'launching' | 'started' | 'failed' = 'launching';
  private errand: Errand<void> | undefined;
  private isAtGate = false;
  private gate: number | undefined;
  private hasUmaskTurn = false;
  private readonly copiers: Promise<Exit>[] = [];

  constructor(
    request: Pick<LaunchRequest, 'start' | 'rank'>,
    private readonly keep: Launcher,
    private readonly family: Family,
    private readonly events: LaunchEvents,
  ) {
    const { launch } = request.start;
    this.errand = keep.errands.run(
      'launch',
      { ...request, dataDir: keep.dataDir, umask: launch.context?.umask ?? keep.umask },
      {
        subject: subjectOf(launch),
        timeoutMs: launchTimeoutMs,
        onNotice: (notice, threadId) => this.onNotice(notice, threadId),
        onReturn: () => this.leaveGate(),
      },
    );
    this.launched = this.errand.result.then(
      () => this.settle(this.hasPassedGate ? undefined : new Error('its process was killed before it could start')),
      // An exec that has outlasted the timeout may yet succeed.
      (error: NodeJS.ErrnoException) =>
        this.settle(this.hasPassedGate && error.code === 'ETIMEDOUT' ? undefined : error),
    );
  }

  /** Fails the launch, unless it is too late for that. */
  cancel(): void {
    if (!this.hasPassedGate) this.errand?.giveUp(stoppedEarly);
  }

  /** Waits for its output to reach the files of its owner's choice, and says why some may not have. */
  awaitCopiers(): Promise<string | undefined> | undefined {
    if (this.copiers.length === 0) return undefined;
    return new Promise((resolve) => {
      const cancel = this.keep.clock.after(copyTimeoutMs, () => resolve('its file was still being written'));
      void Promise.all(this.copiers).then((exits) => {
        cancel();
        resolve(exits.every(({ exitCode }) => exitCode === 0) ? undefined : 'its file could not be written');
      });
    });
  }

  private settle(failure: Error | undefined): Error | undefined {
    this.errand = undefined;
    this.phase = failure ? 'failed' : 'started';
    if (failure) this.refuseAtGate();
    if (failure && this.pid !== undefined) this.family.dropFounder(this.pid);
    return failure;
  }

  private onNotice(notice: LaunchNotice, threadId: number): void {
    if (notice.type === 'copier') this.copiers.push(this.keep.children.exitOf(notice.pid));
    else if (notice.type === 'gate') {
      this.isAtGate = this.hasUmaskTurn = true;
      this.tendGate(notice.path, threadId);
    } else this.events.onStream(notice);
  }

  /** Nothing announces the new process, but it takes only microseconds to come. */
  private tendGate(path: string, threadId: number): void {
    if (!this.isAtGate) return;
    try {
      let newcomer = this.keep.children.newcomerOf(threadId);
      for (let naps = 0; !newcomer && naps < maxNaps; naps++)
        newcomer = nap() ?? this.keep.children.newcomerOf(threadId);
      if (newcomer) {
        this.family.addFounder((this.pid = newcomer.pid));
        this.endUmaskTurn();
      }
      if (newcomer && this.phase === 'launching') {
        this.events.contain(newcomer);
        // Opening a FIFO both ways never blocks, and lets a reader through for as long as it stays open.
        this.gate = openSync(path, 'r+');
        this.hasPassedGate = true;
        return;
      }
    } catch (error) {
      this.errand?.giveUp(`cannot take charge of its process: ${messageOf(error)}`);
    }
    if (this.pid === undefined) this.keep.clock.after(1, () => this.tendGate(path, threadId));
    else this.refuseAtGate();
  }

  private refuseAtGate(): void {
    const { pid } = this;
    if (pid !== undefined && this.isAtGate && !this.exit) unless(['ESRCH'], () => process.kill(pid, 'SIGKILL'));
  }

  private leaveGate(): void {
    this.isAtGate = false;
    if (this.gate !== undefined) closeSync(this.gate);
    this.gate = undefined;
    this.endUmaskTurn();
    const { pid } = this;
    if (pid === undefined || this.phase !== 'started' || this.exit || hasProcess(pid)) return;
    // The exec failed after its timeout, when it already counted as started.
    this.family.dropFounder(pid);
    this.family.onReaped(pid, { exitCode: 127, signal: null, cpuMs: 0, maxRssBytes: 0 });
  }

  private endUmaskTurn(): void {
    if (this.hasUmaskTurn) this.keep.errands.umaskTurn.end();
    this.hasUmaskTurn = false;
  }
}
