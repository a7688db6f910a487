import type { ErrorCode, Outcome } from '../protocol/errors.js';

/** A controller's codes, and two of the client's own: the call's signal fired, or the client was closed. */
export type XceErrorCode = ErrorCode | 'aborted' | 'closed';

export interface ErrorDetails {
  readonly code: XceErrorCode;
  readonly message: string;
  readonly retriable: boolean;
  readonly outcome: Outcome;
}

export class XceError extends Error {
  override readonly name = 'XceError';
  readonly code: XceErrorCode;
  readonly retriable: boolean;
  /** `rejected`: the call certainly had no effect. `unknown`: it may have, so repeat it only with the same `key`. */
  readonly outcome: Outcome;
  /** The idempotency key, if the call was a command. */
  readonly key?: string;

  constructor({ code, message, retriable, outcome }: ErrorDetails, options: ErrorOptions & { key?: string } = {}) {
    super(message, options);
    this.code = code;
    this.retriable = retriable;
    this.outcome = outcome;
    this.key = options.key;
  }
}
