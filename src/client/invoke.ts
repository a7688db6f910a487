import { randomBytes } from 'node:crypto';
import type { OperationKinds, WireCall } from '../protocol/client-messages.js';
import { failure, messageOf } from '../protocol/errors.js';
import { describeExcess } from '../protocol/limits.js';
import type { InputOf, OperationName, OutputOf } from '../protocol/operations.js';
import { refuse, succeed, type Result } from '../protocol/result.js';
import type { Dispatcher } from './dispatcher.js';
import { XceError } from './error.js';
import { withLaterFields } from '../protocol/older-answers.js';
import type { Destination } from './pending-call.js';

export interface CallOptions {
  /** A command with a key that has been applied is not applied again. By default each call gets a fresh one. */
  readonly key?: string;
  readonly signal?: AbortSignal;
  /** Reads any controller's own state, which may lag, and needs no leader. */
  readonly stale?: boolean;
}

/** Makes one call. `retryForMs` overrides the client's own. */
export type Invoke = <Name extends OperationName>(
  operation: Name,
  input: InputOf<Name>,
  options?: CallOptions,
  retryForMs?: number,
) => Promise<OutputOf<Name>>;

function encode(call: WireCall): Result<string> {
  // A controller would take these for a malformed frame, and drop the other calls with it.
  if (call.key !== undefined && typeof call.key !== 'string') return refuse('invalid', 'key: must be a string');
  if (typeof call.operation !== 'string') return refuse('invalid', "an operation's name must be a string");
  // As JSON it would be null, which lifts a limit.
  if (Object.values(call.input ?? {}).some(Number.isNaN)) return refuse('invalid', 'a number in the input is NaN');
  try {
    return succeed(JSON.stringify(call));
  } catch (error) {
    return refuse('invalid', `the input cannot be written as JSON: ${messageOf(error)}`);
  }
}

function destinationOf({ operation, input, stale }: WireCall, kinds: OperationKinds): Destination {
  const kind = kinds[operation];
  if (kind === 'local' || (kind === 'read' && stale)) return 'anywhere';
  return kind === 'read' && (input as { waitMs?: number } | undefined)?.waitMs ? 'poll' : 'leader';
}

function fixesNow({ operation, input }: WireCall): boolean {
  if (operation !== 'listEvents') return false;
  const { from, last, waitMs } = (input ?? {}) as InputOf<'listEvents'>;
  return from === undefined && last === undefined && !waitMs;
}

/** Turns method calls into pending calls: gives each an id, a key and a destination, and encodes it. */
export function createInvoke(dispatcher: Dispatcher, defaultRetryForMs: number): Invoke {
  const keyPrefix = randomBytes(12).toString('hex');
  let lastId = 0;
  return (operation, input, options, retryForMs = defaultRetryForMs) =>
    new Promise((resolve, reject) => {
      const id = (lastId += 1);
      const { kinds } = dispatcher.router;
      const isCommand = (kinds[operation] ?? 'command') === 'command';
      const key = isCommand ? (options?.key ?? `${keyPrefix}-${id}`) : undefined;
      const call = { id, operation, input, key, stale: options?.stale ? true : undefined };
      const text = encode(call);
      if (!text.ok) throw new XceError(text.error, { key });
      const bytes = Buffer.byteLength(text.value);
      const excess = describeExcess(input, bytes);
      if (excess) throw new XceError(failure('too_large', `${excess}; this one is ${bytes}`), { key });
      dispatcher.start({
        id,
        operation,
        text: text.value,
        bytes,
        destination: destinationOf(call, kinds),
        key,
        fixesNow: fixesNow(call),
        signal: options?.signal,
        retryForMs,
        resolve: (output) => resolve(withLaterFields(operation, output) as never),
        reject,
        isInFlight: false,
        isSettled: false,
        hasFailed: false,
        troubledAt: undefined,
        doubt: undefined,
      });
    });
}
