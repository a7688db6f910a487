import type { Refusal, Reply, Result } from '../protocol/result.js';
import type { Request } from '../state/entries.js';
import type { Receipt } from '../state/rows.js';
import type { Exchange } from './exchange.js';

/** An entry, and what to show once it has been applied. */
export interface CommandHandler<Input, Output> {
  request(input: Input, exchange: Exchange): Request;
  /** A refusal that rests on what only the leader knows. A key that has been applied skips it. */
  objection?(input: Input, exchange: Exchange): Refusal | undefined;
  output(input: Input, exchange: Exchange, receipt: Receipt): Result<Output>;
}

/** For a read, called once the state may be read. Most return their answer; one that has to wait uses `reply`. */
export type DirectHandler<Input, Output> = (
  input: Input,
  exchange: Exchange,
  reply: Reply<Output>,
) => Result<Output> | undefined;

export type Handler<Input, Output> = CommandHandler<Input, Output> | DirectHandler<Input, Output>;
