import { failure } from '../protocol/errors.js';
import { limits } from '../protocol/limits.js';
import type { InputOf } from '../protocol/operations.js';
import type { OutputStream } from '../protocol/output.js';
import type { SignalName } from '../protocol/signals.js';
import type { StepSpec, TerminalSize, StepCall, StepAnswer } from '../protocol/steps.js';
import { XceError } from './error.js';
import type { Invoke } from './invoke.js';
import { callOwnKeeper, ownWorkerIn } from './own-keeper.js';

/** How long a call to a worker is retried before we ask whether its attempt is over. */
const retryForMs = 2000;
const waitMs = limits.callerSilenceMs / 4;
/** A call has to fit in a small request, in base64. */
const maxInputBytes = 32 * 1024;

export interface StepOptions extends Pick<
  StepSpec,
  'command' | 'cwd' | 'envPatterns' | 'terminal' | 'output' | 'error' | 'truncate'
> {
  /** By default the job's own. */
  readonly env?: Record<string, string | undefined>;
  /** The worker of each rank, in the order of their numbers. By default `ranksPerNode` on each worker of the job. */
  readonly placement?: readonly string[];
  /** For each rank, which of the job's GPUs on its worker it sees, counted from 0. By default all. */
  readonly gpus?: readonly (readonly number[])[];
  readonly input?: AsyncIterable<Uint8Array>;
  /** The ranks that are given the input. By default all. */
  readonly inputTo?: readonly number[];
  /** What differs from one worker to the next, or depends on the step's number. */
  forWorker?(worker: string, step: number): Pick<StepSpec, 'envPatterns' | 'output' | 'error'>;
  /** No more is taken from that rank's worker until what this returns has resolved. */
  onOutput?(bytes: Uint8Array, rank: number, stream: OutputStream): unknown;
  /** Called as soon as a rank's first process has ended. Its last output may still follow. */
  onExit?(exit: RankExit): void;
}

export interface RankExit {
  readonly rank: number;
  readonly worker: string;
  /** Both are null if its worker or its job went first. */
  readonly exitCode: number | null;
  readonly signal: string | null;
  /** Why it could not be started, or has no result. */
  readonly problem?: string;
}

export interface Step {
  /** Counted from 1 in each attempt. */
  readonly number: number;
  /** How each rank ended, once none has a process left and all output has been taken. */
  readonly ended: Promise<RankExit[]>;
  signal(signal: SignalName): void;
  /** TERM, and KILL after the job's grace. */
  stop(): void;
  resize(size: TerminalSize): void;
  /** Lets this client be silent for that much longer, as before it is suspended. Resolves once the workers know. */
  announceAbsence(durationMs: number): Promise<void>;
}

type Control = Pick<StepCall, 'signal' | 'stop' | 'resize' | 'absentMs'>;

/** The ranks of a step on one worker. */
class Part {
  readonly exits = new Map<number, RankExit>();
  private isOver = false;
  private inputOffset: number | null = 0;
  /** Set until the worker has answered once. */
  private start: StepSpec | undefined;
  /** Until a call through the leader has ended, well or not, the keeper is unlikely to have the step. */
  private hasAskedLeader = false;
  /** One at a time, so that a resend cannot overtake what came later. */
  private controls = Promise.resolve();
  private openControls = 0;

  constructor(
    private readonly invoke: Invoke,
    private readonly address: Pick<InputOf<'callStep'>, 'id' | 'attempt' | 'worker' | 'step'>,
    private readonly spec: StepSpec,
    private readonly isOnOwnWorker: boolean,
  ) {
    this.start = spec;
    if (spec.inputTo.length === 0) this.inputOffset = null;
  }

  get wantsInput(): boolean {
    return !this.isOver && this.inputOffset !== null;
  }

  /** Resolves once its ranks have started, or have had long enough. */
  async launch(): Promise<void> {
    // Its failure is the reader's too.
    await this.call({ waitMs }).catch(() => {});
  }

  async read({ onOutput, onExit }: StepOptions): Promise<void> {
    const { worker } = this.address;
    const noteExit = (exit: RankExit): void => {
      this.exits.set(exit.rank, exit);
      onExit?.(exit);
    };
    // A reader that is slow makes no calls, and must not pass for one that is gone.
    const life = setInterval(() => this.openControls === 0 && void this.control({}), waitMs).unref();
    let problem = `it was stopped, since its caller was silent for ${limits.callerSilenceMs / 1000} s`;
    try {
      let taken = 0;
      while (!this.isOver) {
        const { events, isOver } = await this.call({ taken, waitMs });
        for (const event of events) {
          if ('data' in event) await onOutput?.(Buffer.from(event.data, 'base64'), event.rank, event.stream);
          else noteExit({ ...event, worker });
        }
        taken += events.length;
        this.isOver = isOver;
      }
      // This lets the worker forget the step, which it would otherwise do only after our silence.
      await this.callOnce({ taken }, 0).catch(() => {});
    } catch (error) {
      if (!(error instanceof XceError) || error.code !== 'conflict') throw error;
      problem = error.message;
    } finally {
      this.isOver = true;
      clearInterval(life);
    }
    for (const rank of this.spec.ranks)
      if (!this.exits.has(rank)) noteExit({ rank, worker, exitCode: null, signal: null, problem });
  }

  /** Resolves once the worker has accepted all of it, or wants no more. */
  async write(bytes: Uint8Array, isEnd: boolean): Promise<void> {
    const offset = this.inputOffset ?? 0;
    const input = { offset, data: Buffer.from(bytes).toString('base64'), isEnd };
    while (this.wantsInput) {
      this.inputOffset = (await this.call({ input, waitMs })).inputOffset;
      if (this.inputOffset === offset + bytes.length) return;
    }
  }

  control(control: Control): Promise<void> {
    this.openControls++;
    return (this.controls = this.controls.then(async () => {
      // Its failure is the reader's too.
      if (!this.isOver) await this.call(control).catch(() => {});
      this.openControls--;
    }));
  }

  /** Outlasts any outage. The leader refuses with `conflict` once the worker has nothing more to give. */
  private async call(call: Omit<StepCall, 'step'>): Promise<StepAnswer> {
    for (;;) {
      try {
        return await this.callOnce(call, retryForMs);
      } catch (error) {
        if (!(error instanceof XceError && error.retriable) || this.isOver) throw error;
      }
    }
  }

  private async callOnce(call: Omit<StepCall, 'step'>, retryMs: number): Promise<StepAnswer> {
    const { address } = this;
    const isDirect = this.isOnOwnWorker && this.hasAskedLeader && (call.taken ?? call.input) !== undefined;
    const answer =
      (isDirect && (await callOwnKeeper({ ...address, ...call }))) ||
      (await this.invoke('callStep', { ...address, ...call, start: this.start }, undefined, retryMs).finally(
        () => (this.hasAskedLeader = true),
      ));
    this.start = undefined;
    return answer;
  }
}

async function feed(parts: readonly Part[], input: StepOptions['input']): Promise<void> {
  const write = (bytes: Uint8Array, isEnd: boolean): Promise<unknown> =>
    Promise.all(parts.map((part) => part.write(bytes, isEnd)));
  const isWanted = (): boolean => parts.some((part) => part.wantsInput);
  try {
    for await (const chunk of isWanted() ? (input ?? []) : []) {
      for (let at = 0; at < chunk.length; at += maxInputBytes)
        await write(chunk.subarray(at, at + maxInputBytes), false);
      if (!isWanted()) return;
    }
  } finally {
    await write(new Uint8Array(), true);
  }
}

export async function startStep(invoke: Invoke, given: string, options: StepOptions): Promise<Step> {
  const [{ attempt, step }, job] = await Promise.all([
    invoke('startStep', { id: given }),
    invoke('getJob', { id: given }),
  ]);
  const { command, cwd, envPatterns, terminal, output, error, truncate, inputTo, gpus } = options;
  const { placement = job.workers.flatMap((worker) => new Array<string>(job.ranksPerNode).fill(worker)) } = options;
  const stranger = placement.find((worker) => !job.workers.includes(worker));
  if (stranger !== undefined || placement.length === 0)
    throw new XceError(failure('invalid', `job ${job.id} has no worker ${stranger ?? 'now'}`));

  const shared = { command, cwd, env: options.env as StepSpec['env'], envPatterns, terminal, output, error, truncate };
  const parts = [...new Set(placement)].map((worker) => {
    const ranks = [...placement.keys()].filter((rank) => placement[rank] === worker);
    return new Part(
      invoke,
      { id: job.id, attempt, worker, step },
      {
        ...shared,
        ...options.forWorker?.(worker, step),
        ranks,
        size: placement.length,
        inputTo: options.input ? ranks.filter((rank) => inputTo?.includes(rank) ?? true) : [],
        gpus: gpus && ranks.map((rank) => [...(gpus[rank] ?? [])]),
      },
      worker === ownWorkerIn(job, attempt),
    );
  });
  // Rank 0 empties a file that the ranks share, so the other workers wait for it.
  if (truncate && (output ?? error) && parts.length > 1) await parts[0]?.launch();
  const tell = (control: Control): void => parts.forEach((part) => void part.control(control));
  const ended = Promise.all(parts.map((part) => part.read(options)));
  // A failure of a worker is its reader's too, and one of the input ends the input.
  feed(parts, options.input).catch(() => {});
  // With one worker's ranks out of reach for good, the others have nothing to go on for.
  ended.catch(() => tell({ stop: true }));
  let signals = 0;
  return {
    number: step,
    ended: ended.then(() => parts.flatMap(({ exits }) => [...exits.values()]).sort((a, b) => a.rank - b.rank)),
    signal: (signal) => tell({ signal: { number: ++signals, signal } }),
    stop: () => tell({ stop: true }),
    resize: (resize) => tell({ resize }),
    announceAbsence: async (absentMs) => void (await Promise.all(parts.map((part) => part.control({ absentMs })))),
  };
}
