import type { IncomingMessage } from 'node:http';
import type { Controller } from '../../actors/controller.js';
import type { Clock } from '../../ports/clock.js';
import type { Logger } from '../../ports/logger.js';
import type { Failure } from '../../protocol/errors.js';
import type { Result } from '../../protocol/result.js';
import type { Status } from '../../protocol/status.js';
import type { Caller, Service } from '../contract.js';

/** PEM texts. `ca` verifies the leader when a request is forwarded. */
export interface Tls {
  readonly cert: string;
  readonly key: string;
  readonly ca?: string;
  /** Rejects if whoever dials would refuse the certificate. A server does not listen until this has passed. */
  verify?(): Promise<void>;
}

export interface Backend {
  readonly controller: Controller;
  readonly service: Service;
}

/** What the HTTP and WebSocket halves of a server share. */
export interface EdgeContext {
  readonly clock: Clock;
  readonly logger: Logger;
  readonly tls: Tls | undefined;
  /**
   * Checks the token that a request brings, and counts its connection as that token's. A refusal with `fenced` means
   * that the token is well formed and cannot be checked.
   */
  admit(request: IncomingMessage): Result<Caller>;
  /** Refuses with `not_ready` before the server serves and once it is closing. */
  backend(): Result<Backend>;
  /** The reduced status that a fenced controller shows to a caller whose token it cannot check. Otherwise undefined. */
  statusDespite(refusal: Failure): Status | undefined;
}
