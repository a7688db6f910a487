import type { Clock } from '../../ports/clock.js';
import type { Controller } from '../../actors/contract.js';
import type { Logger } from '../../ports/logger.js';
import type { Result } from '../../protocol/result.js';
import type { Service } from '../contract.js';
import type { Authenticate } from './authentication.js';

export interface Backend {
  readonly controller: Controller;
  readonly service: Service;
}

/** What the HTTP and WebSocket halves of a server share. */
export interface EdgeContext {
  readonly clock: Clock;
  readonly logger: Logger;
  readonly authenticate: Authenticate;
  /** Refuses with `not_ready` before the server serves and once it is closing. */
  backend(): Result<Backend>;
}
