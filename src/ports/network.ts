import type { Cancel } from './clock.js';
import type { Reply } from '../protocol/result.js';

export interface Listener {
  onMessage(text: string): void;
  /** Bytes have arrived, though they may not complete a message yet. On a slow link this is the only sign of life. */
  onBytes?(): void;
  /** Called once, when the other end or the transport ends the connection; never after our own `close`. */
  onClose(reason: string): void;
}

/**
 * An authenticated, ordered stream of text messages: what arrives is a prefix of what was sent.
 * The transport ends a connection that stays silent to its pings or whose send buffer overflows.
 * No method throws or calls the listener before it returns.
 */
export interface Connection {
  /** Must be called in the same turn in which the connection is handed over. */
  listen(listener: Listener): void;
  send(text: string): void;
  /** The listener hears nothing more. What was sent is still delivered if it can be, and the other end learns `reason`. */
  close(reason: string): void;
}

export type Channel = 'peer' | 'worker' | 'client';

export interface Network {
  /** Answers later, within a bounded time, unless cancelled. A refused token fails as `unauthenticated`. */
  dial(address: string, channel: Channel, reply: Reply<Connection>): Cancel;
}
