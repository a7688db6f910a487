import { failure, type ErrorCode, type Failure } from './errors.js';

export interface Refusal {
  readonly ok: false;
  readonly error: Failure;
}

export type Result<T> = { readonly ok: true; readonly value: T } | Refusal;

/** Called exactly once. */
export type Reply<T = void> = (result: Result<T>) => void;

export function succeed<T>(value: T): Result<T> {
  return { ok: true, value };
}

export function refuse(code: ErrorCode, message: string): Refusal {
  return { ok: false, error: failure(code, message) };
}
