/** `rejected`: the request certainly had no effect. `unknown`: it may yet commit. */
export type Outcome = 'rejected' | 'unknown';

export const errorCodes = {
  invalid: { status: 400, outcome: 'rejected', retriable: false },
  unauthenticated: { status: 401, outcome: 'rejected', retriable: false },
  forbidden: { status: 403, outcome: 'rejected', retriable: false },
  not_found: { status: 404, outcome: 'rejected', retriable: false },
  conflict: { status: 409, outcome: 'rejected', retriable: false },
  cursor_expired: { status: 410, outcome: 'rejected', retriable: false },
  gone: { status: 410, outcome: 'unknown', retriable: false },
  too_large: { status: 413, outcome: 'rejected', retriable: false },
  too_many_requests: { status: 429, outcome: 'rejected', retriable: true },
  internal: { status: 500, outcome: 'unknown', retriable: false },
  worker_unreachable: { status: 502, outcome: 'rejected', retriable: true },
  no_leader: { status: 503, outcome: 'rejected', retriable: true },
  no_quorum: { status: 503, outcome: 'rejected', retriable: true },
  not_ready: { status: 503, outcome: 'rejected', retriable: true },
  fenced: { status: 503, outcome: 'rejected', retriable: true },
  commit_timeout: { status: 503, outcome: 'unknown', retriable: true },
  demoted: { status: 503, outcome: 'unknown', retriable: true },
  truncated: { status: 503, outcome: 'unknown', retriable: true },
  quorum_lost: { status: 503, outcome: 'unknown', retriable: true },
  leader_unreachable: { status: 503, outcome: 'unknown', retriable: true },
} as const satisfies Record<string, { status: number; outcome: Outcome; retriable: boolean }>;

export type ErrorCode = keyof typeof errorCodes;

/** An error as it crosses a process boundary. */
export interface Failure {
  readonly code: ErrorCode;
  readonly message: string;
  readonly retriable: boolean;
  readonly outcome: Outcome;
}

export function failure(code: ErrorCode, message: string): Failure {
  const { retriable, outcome } = errorCodes[code];
  return { code, message, retriable, outcome };
}

export function messageOf(thrown: unknown): string {
  return thrown instanceof Error ? thrown.message : String(thrown);
}
