import type { Cancel, Clock } from '../../ports/clock.js';
import { limits } from '../../protocol/limits.js';
import type { SignalName } from '../../protocol/signals.js';
import type { StepAnswer, StepCall, StepEvent, TerminalSize } from '../../protocol/steps.js';

/** Past this, ranks that print have to wait for their caller. It is two answers, so that one fills while one travels. */
const maxUntakenBytes = 2 * limits.streamChunkBytes;
/** What an event counts for besides its data. */
const eventBytes = 64;
/** A caller has one call for output and one for input. The rest came through leaders that are gone. */
const maxHeldCalls = 8;

/** The port to the processes of a step on one worker. */
export interface Ranks {
  /** How many bytes of input the slowest rank has yet to read. Null once none reads any. */
  readonly unreadBytes: number | null;
  write(bytes: Uint8Array, isEnd: boolean): void;
  resumeOutput(): void;
  resize(size: TerminalSize): void;
  signal(signal: SignalName): void;
  /** TERM, and KILL after the job's grace. It may be repeated. */
  stop(): void;
}

/** None is called before the `Ranks` have been returned. */
export interface RankEvents {
  /** Each rank has started, or has failed to. */
  onLaunched(): void;
  /** False asks for no more output until `resumeOutput`. */
  onEvent(event: StepEvent): boolean;
  /** `unreadBytes` has changed. */
  onInputRead(): void;
  /** No process is left, and no event follows. */
  onOver(): void;
}

interface HeldCall {
  readonly call: StepCall;
  readonly reply: (answer: StepAnswer) => void;
  readonly cancelTimeout: Cancel;
}

const sizeOf = (event: StepEvent): number => eventBytes + ('data' in event ? (event.data.length * 3) / 4 : 0);

/** An announced absence counts as silence below zero, which ordinary calls leave alone. */
export function silenceAfter({ absentMs }: StepCall, silenceMs: number): number {
  return absentMs === undefined ? Math.min(silenceMs, 0) : -absentMs;
}

/** A step on one worker, as its caller sees it. Any call can come twice, or late, and then changes nothing. */
export class Step {
  private readonly ranks: Ranks;
  /** Those that the caller has not taken. The first has the number `taken`. */
  private readonly events: StepEvent[] = [];
  private taken = 0;
  private untakenBytes = 0;
  private inputOffset = 0;
  private hasInputEnded = false;
  private lastSignal = 0;
  private readonly held = new Set<HeldCall>();
  private isWakeScheduled = false;
  private silenceMs = 0;
  private isLaunched = false;
  private isAbandoned = false;
  private isOver = false;

  /** `onSpent` is called once it has nothing more for anyone. */
  constructor(
    private readonly clock: Clock,
    private readonly hasTerminal: boolean,
    start: (events: RankEvents) => Ranks,
    private readonly onSpent: () => void,
  ) {
    this.ranks = start({
      onLaunched: () => ((this.isLaunched = true), this.wakeSoon()),
      onEvent: (event) => this.add(event),
      onInputRead: () => this.wakeSoon(),
      onOver: () => ((this.isOver = true), this.wakeSoon()),
    });
  }

  call(call: StepCall, reply: (answer: StepAnswer) => void): void {
    const { taken, resize, signal, stop, waitMs = 0 } = call;
    this.silenceMs = silenceAfter(call, this.silenceMs);
    if (taken !== undefined) this.dropUpTo(taken);
    if (resize) this.ranks.resize(resize);
    if (signal && signal.number > this.lastSignal) {
      this.lastSignal = signal.number;
      this.ranks.signal(signal.signal);
    }
    if (stop) this.ranks.stop();
    if (this.tryToServe(call) || waitMs === 0) reply(this.answerTo(call));
    else this.hold(call, reply, waitMs);
    if (this.isOver && this.events.length === 0) this.onSpent();
  }

  countSilence(elapsedMs: number): void {
    if ((this.silenceMs += elapsedMs) < limits.callerSilenceMs) return;
    if (this.isOver) return this.onSpent();
    if (this.isAbandoned) return;
    this.isAbandoned = true;
    // A shell at a terminal ignores TERM.
    if (this.hasTerminal) this.ranks.signal('SIGHUP');
    this.ranks.stop();
    this.ranks.resumeOutput();
  }

  private add(event: StepEvent): boolean {
    // Ranks that nobody reads must still be able to print on their way out.
    if (this.isAbandoned && 'data' in event) return true;
    const problem = `it was stopped, since its caller was silent for ${limits.callerSilenceMs / 1000} s`;
    this.events.push(this.isAbandoned ? { problem, ...event } : event);
    this.untakenBytes += sizeOf(event);
    // A success can wait for the end of the launches, which a call for each would only slow down.
    if (this.isLaunched || 'data' in event || event.exitCode !== 0) this.wakeSoon();
    return this.untakenBytes < maxUntakenBytes;
  }

  private dropUpTo(taken: number): void {
    for (const event of this.events.splice(0, Math.max(0, taken - this.taken))) {
      this.untakenBytes -= sizeOf(event);
      this.taken++;
    }
    if (this.untakenBytes < maxUntakenBytes) this.ranks.resumeOutput();
  }

  /** True if the call has what it waits for. One that has neither output nor input in mind waits for the launch. */
  private tryToServe({ taken, input }: StepCall): boolean {
    const isInputSettled = input !== undefined && this.offer(input);
    if (taken !== undefined && this.events.length > 0) return true;
    return isInputSettled || this.isOver || (taken === undefined && !input && this.isLaunched);
  }

  /** Accepts what is new in the input, all of it or none. False if that has to wait for room. */
  private offer({ offset, data, isEnd }: NonNullable<StepCall['input']>): boolean {
    const { unreadBytes } = this.ranks;
    const bytes = Buffer.from(data, 'base64');
    const known = this.inputOffset - offset;
    if (unreadBytes === null || this.hasInputEnded || known < 0 || known > bytes.length) return true;
    if (known < bytes.length && unreadBytes >= limits.streamChunkBytes) return false;
    this.inputOffset = offset + bytes.length;
    this.hasInputEnded = isEnd;
    this.ranks.write(bytes.subarray(known), isEnd);
    return true;
  }

  private answerTo({ taken }: StepCall): StepAnswer {
    const events: StepEvent[] = [];
    let bytes = 0;
    for (const event of taken === this.taken ? this.events : []) {
      if (bytes >= limits.streamChunkBytes) break;
      bytes += sizeOf(event);
      events.push(event);
    }
    return {
      events,
      inputOffset: this.isOver || this.ranks.unreadBytes === null ? null : this.inputOffset,
      isOver: this.isOver && events.length === this.events.length,
    };
  }

  private hold(call: StepCall, reply: HeldCall['reply'], waitMs: number): void {
    const held: HeldCall = { call, reply, cancelTimeout: this.clock.after(waitMs, () => this.release(held)) };
    const [oldest = held] = this.held.add(held);
    if (this.held.size > maxHeldCalls) this.release(oldest);
  }

  private release(held: HeldCall): void {
    this.held.delete(held);
    held.cancelTimeout();
    held.reply(this.answerTo(held.call));
  }

  /** Deferred, so that the events of one turn share an answer. */
  private wakeSoon(): void {
    if (this.isWakeScheduled) return;
    this.isWakeScheduled = true;
    this.clock.defer(() => {
      this.isWakeScheduled = false;
      for (const held of this.held) if (this.tryToServe(held.call)) this.release(held);
    });
  }
}
