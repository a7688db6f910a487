import type { Cancel } from '../ports/clock.js';
import type { OperationName } from '../protocol/operations.js';
import type { Reply } from '../protocol/result.js';
import type { Role } from '../protocol/roles.js';
import type { Turns } from './turns.js';

/** Whom a token stands for. */
export interface Caller {
  readonly owner: string;
  readonly role: Role;
  /** Absent for the cluster secret. */
  readonly tokenId?: string;
  /** The token is a running attempt's. */
  readonly isJob?: true;
}

export interface Call {
  readonly operation: OperationName;
  /** As it arrived; the service validates it. */
  readonly input: unknown;
  /** The input is too long to check at once. */
  readonly isLarge?: boolean;
  readonly caller: Caller;
  /** Any object that identifies the connection, so that `Turns` can share time fairly between connections. */
  readonly connection: object;
  /** A command that comes without one is given a fresh key. */
  readonly key?: string;
  readonly stale?: boolean;
}

export interface Answer {
  readonly output: unknown;
  /** The command's key had been applied before, so this call changed nothing. */
  readonly isRepeat: boolean;
}

/** The table of operations, served by one controller, whatever carried the call there. */
export interface Service {
  readonly turns: Turns;
  /**
   * Never throws, and may reply before it returns. On a controller that does not lead, whatever needs the leader is
   * refused with `no_leader`. Cancelling only ends a long poll early; the reply still comes.
   */
  call(call: Call, reply: Reply<Answer>): Cancel;
}
