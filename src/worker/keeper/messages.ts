// What a worker and its keeper say to each other, as lines of JSON over a socket in the data directory.
//
// A keeper outlives an upgrade of its worker, so every later worker must go on speaking each version of this.
import type { Socket } from 'node:net';
import type { PatternValues } from '../../protocol/job-context.js';
import type { Usage } from '../../protocol/jobs.js';
import type { OutputStream } from '../../protocol/output.js';
import type { Signal } from '../../protocol/signals.js';
import type { StepCall } from '../../protocol/steps.js';
import type { AttemptKey, Excess, Launch } from '../../protocol/worker-messages.js';
import type { EndFact, RecordedLimits } from '../core/runner.js';

export const keeperVersion = 1;

/** A launch, with all that the worker adds to it. */
export interface Start {
  readonly launch: Launch & Pick<PatternValues, 'rank'>;
  /** Variables that the job's own replace, and variables that replace the job's own. */
  readonly underlying: Readonly<Record<string, string>>;
  readonly overriding: Readonly<Record<string, string>>;
  /** The text of its login file. */
  readonly login?: string;
}

/** The worker's settings. They come first on each connection. */
export interface KeeperSettings {
  readonly graceMs: number;
  readonly offeredCpus: number;
  readonly cgroupTree: string | undefined;
}

export type Question =
  | { readonly type: 'check'; readonly start: Start }
  | { readonly type: 'step'; readonly key: AttemptKey; readonly call: StepCall }
  | { readonly type: 'read'; readonly key: AttemptKey; readonly stream: OutputStream; readonly offset: number };

/** All but a question and `silence` are safe to repeat. */
export type ToKeeper =
  | { readonly type: 'settings'; readonly settings: KeeperSettings }
  | { readonly type: 'start'; readonly start: Start }
  | { readonly type: 'limits'; readonly key: AttemptKey; readonly limits: RecordedLimits }
  | { readonly type: 'timeLimit'; readonly key: AttemptKey; readonly timeLimitMs: number | null }
  | { readonly type: 'stop'; readonly key: AttemptKey; readonly warns?: boolean }
  | { readonly type: 'signal'; readonly key: AttemptKey; readonly number: number; readonly signal: Signal }
  | { readonly type: 'forget'; readonly key: AttemptKey }
  | { readonly type: 'silence'; readonly elapsedMs: number }
  | { readonly type: 'probe' }
  | (Question & { readonly request: number });

/** All that the keeper knows of an attempt. Each replaces the one before. */
export interface AttemptNews {
  readonly key: AttemptKey;
  readonly hasStarted: boolean;
  readonly usage: Usage;
  readonly exceeded?: Excess;
  readonly end?: EndFact;
}

export type FromKeeper =
  // An attempt that it does not list has not been started in this directory, unless the machine has lost power since.
  | { readonly type: 'hello'; readonly version: number; readonly attempts: readonly AttemptNews[] }
  | ({ readonly type: 'news' } & AttemptNews)
  | { readonly type: 'health'; readonly fault: string | null }
  | { readonly type: 'answer'; readonly request: number; readonly result?: unknown; readonly problem?: string }
  | { readonly type: 'warning'; readonly message: string };

export function sendLine(socket: Socket, message: ToKeeper | FromKeeper): void {
  if (socket.destroyed) return;
  // The messages of one turn share a write.
  if (socket.writableCorked === 0) process.nextTick(() => socket.uncork(), socket.cork());
  socket.write(`${JSON.stringify(message)}\n`);
}

/** A line that the other end did not finish is dropped. */
export function receiveLines<Message>(socket: Socket, onMessage: (message: Message) => void): void {
  let partial = '';
  socket.setEncoding('utf8').on('data', (text: string) => {
    const lines = text.split('\n');
    lines[0] = partial + lines[0];
    partial = lines.pop() ?? '';
    for (const line of lines) if (!socket.destroyed) onMessage(JSON.parse(line) as Message);
  });
}
