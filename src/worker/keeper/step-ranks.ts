import { closeSync } from 'node:fs';
import type { SignalName } from '../../protocol/signals.js';
import type { StepSpec, TerminalSize } from '../../protocol/steps.js';
import type { RankEvents, Ranks } from '../core/step.js';
import { Stopping, type StopSignal } from '../core/stopping.js';
import { usualThreads } from '../errands/pool.js';
import type { StreamNotice } from '../errands/streams.js';
import { rankStartOf } from '../system/job-variables.js';
import { setTerminalSize, type Reaped } from '../system/libc.js';
import { signalGroups, type Process } from '../system/proc.js';
import { Family } from './family.js';
import { FirstProcess, stoppedEarly, type Launcher } from './first-process.js';
import type { Start } from './messages.js';
import { RankInput, RankOutput } from './rank-streams.js';

/** What a step needs of its attempt. */
export interface StepSetting {
  readonly start: Start;
  readonly graceMs: number;
  /** Puts a new process under the attempt's limits. */
  contain(pid: number, mark: number): void;
  countEnded(reaped: Reaped): void;
  tolerate(what: string, action: () => void): void;
  /** No process of the step is left. */
  onGone(): void;
}

/** The processes of one step. When the first process of each rank has ended, the rest are killed. */
export class StepRanks implements Ranks {
  private readonly family: Family;
  private readonly stopping: Stopping;
  /** Those that have started, by rank. */
  private readonly started = new Map<number, FirstProcess>();
  /** The ranks whose exit has not been told. */
  private readonly unended: Set<number>;
  private readonly launching = new Set<FirstProcess>();
  private readonly launched: Promise<void>;
  private readonly inputs = new Map<number, RankInput>();
  private readonly outputs: RankOutput[] = [];
  /** The ranks' side of the terminal. While it is open here too, the other side sees no hang-up that could lose output. */
  private terminal: number | undefined;
  private size: TerminalSize | undefined;
  /** Set once the attempt is being stopped, whose signals then come in place of the step's own. */
  private isAttemptStopping = false;
  private isGone = false;

  constructor(
    private readonly number: number,
    private readonly spec: StepSpec,
    private readonly events: RankEvents,
    private readonly setting: StepSetting,
    private readonly keep: Launcher,
  ) {
    this.family = new Family(keep.children, {
      onReaped: (pid, reaped) => this.onReaped(pid, reaped),
      maybeEnd: () => this.maybeEnd(),
    });
    this.stopping = new Stopping(keep.clock, (signal) => this.sendStop(signal));
    this.unended = new Set(spec.ranks);
    for (const rank of spec.ranks)
      if (spec.inputTo.includes(rank)) this.inputs.set(rank, new RankInput(keep.clock, events.onInputRead));
    this.launched = Promise.resolve().then(() => this.launchAll());
  }

  get unreadBytes(): number | null {
    const open = [...this.inputs.values()].flatMap(({ unreadBytes }) => unreadBytes ?? []);
    return open.length === 0 ? null : Math.max(...open);
  }

  /** It has had its TERM, and must not get the attempt's too. */
  get isStopping(): boolean {
    return this.stopping.sent !== undefined;
  }

  write(bytes: Uint8Array, isEnd: boolean): void {
    for (const input of this.inputs.values()) input.write(bytes, isEnd);
  }

  resumeOutput(): void {
    for (const output of this.outputs) output.resume();
  }

  resize(size: TerminalSize): void {
    const { terminal } = this;
    this.size = size;
    if (terminal !== undefined) this.setting.tolerate('resize a terminal of', () => setTerminalSize(terminal, size));
  }

  signal(signal: SignalName): void {
    if (signal === 'SIGKILL' && !this.isGone) this.stopping.kill();
    else void this.launched.then(() => this.send(signal));
  }

  stop(): void {
    if (!this.isGone && !this.isAttemptStopping) this.stopping.terminate(this.setting.graceMs);
  }

  /** No further rank starts. */
  onAttemptStopping(): void {
    this.isAttemptStopping = true;
    for (const first of this.launching) first.cancel();
  }

  processes(): Process[] {
    return this.family.processes(this.isStopping || this.isAttemptStopping);
  }

  /** The first process of each rank that still has it. */
  firstPids(): number[] {
    return [...this.started.values()].flatMap(({ pid, exit }) => (exit ? [] : (pid ?? [])));
  }

  maybeEnd(): void {
    if (this.isGone) return;
    for (const [rank, { exit }] of this.started) if (exit) this.endRank(rank, exit.exitCode, exit.signal);
    const isInGrace = this.stopping.sent === 'SIGTERM' || (this.isAttemptStopping && !this.isStopping);
    if (this.unended.size === 0 && this.family.hasDiedOut()) void this.conclude();
    else if (this.stopping.sent === 'SIGKILL' || (this.unended.size === 0 && !isInGrace)) this.stopping.kill();
  }

  /** The first goes alone, so that it has emptied a file that they share before the others write to it. */
  private async launchAll(): Promise<void> {
    // The caller may have named a rank twice.
    const [first, ...others] = new Set(this.spec.ranks);
    if (first !== undefined) await this.launchInTurn([first]);
    const shared = others.values();
    await Promise.all(Array.from({ length: usualThreads }, () => this.launchInTurn(shared)));
    this.events.onLaunched();
  }

  private async launchInTurn(ranks: Iterable<number>): Promise<void> {
    for (const rank of ranks) {
      const problem = this.isStopping || this.isAttemptStopping ? stoppedEarly : await this.launch(rank);
      if (problem !== undefined) this.endRank(rank, null, null, problem);
      this.setting.tolerate('check on a step of', () => this.maybeEnd());
    }
  }

  /** Says why the rank has not started, if so. */
  private async launch(rank: number): Promise<string | undefined> {
    const { spec, setting, family } = this;
    const start = rankStartOf(setting.start, this.number, spec, spec.ranks.indexOf(rank));
    const terminal = rank === 0 ? spec.terminal : undefined;
    const streams = { terminal, hasInput: this.inputs.has(rank), isOnFirstWorker: spec.ranks.includes(0) };
    const first = new FirstProcess({ start, rank: streams }, this.keep, family, {
      contain: ({ pid }) => setting.contain(pid, family.mark),
      onStream: (notice) => this.onStream(rank, notice),
    });
    this.launching.add(first);
    const failure = await first.launched;
    this.launching.delete(first);
    if (!failure) this.started.set(rank, first);
    return failure?.message;
  }

  private onStream(rank: number, notice: StreamNotice): void {
    const { descriptor } = notice;
    if (!this.unended.has(rank)) return closeSync(descriptor);
    if (notice.type === 'input') this.inputs.get(rank)?.connect(descriptor, notice.isTerminal);
    else if (notice.type === 'output') {
      const { stream, isTerminal } = notice;
      const pass = (bytes: Buffer): boolean => this.events.onEvent({ rank, stream, data: bytes.toString('base64') });
      this.outputs.push(new RankOutput(descriptor, isTerminal, pass));
    } else {
      this.terminal = descriptor;
      if (this.size) this.resize(this.size);
    }
  }

  private onReaped(pid: number, reaped: Reaped): void {
    this.setting.countEnded(reaped);
    for (const first of [...this.launching, ...this.started.values()]) if (first.pid === pid) first.exit ??= reaped;
  }

  private endRank(rank: number, exitCode: number | null, signal: string | null, problem?: string): void {
    if (!this.unended.delete(rank)) return;
    this.inputs.get(rank)?.close();
    this.events.onEvent({ rank, exitCode, signal, ...(problem !== undefined && { problem }) });
  }

  private sendStop(signal: StopSignal): void {
    for (const first of this.launching) first.cancel();
    this.send(signal);
  }

  private send(signal: SignalName): void {
    if (this.isGone) return;
    this.setting.tolerate('signal a step of', () => {
      this.keep.children.claimOrphans();
      signalGroups(this.processes(), signal);
    });
  }

  private async conclude(): Promise<void> {
    this.isGone = true;
    this.stopping.release();
    this.family.dismiss();
    for (const output of this.outputs.splice(0)) this.setting.tolerate('read a step of', () => output.finish());
    if (this.terminal !== undefined) closeSync(this.terminal);
    this.terminal = undefined;
    const copies = [...this.started].map(async ([rank, first]) => {
      const loss = await first.awaitCopiers();
      const text = `xce: some output of rank ${rank} may be missing, since ${loss}\n`;
      if (loss) this.events.onEvent({ rank, stream: 'stderr', data: Buffer.from(text).toString('base64') });
    });
    await Promise.all(copies);
    this.events.onOver();
    this.setting.onGone();
  }
}
