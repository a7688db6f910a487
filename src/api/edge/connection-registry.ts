import type { Socket } from 'node:net';
import type { Cancel, Clock } from '../../ports/clock.js';
import { failure, type Failure } from '../../protocol/errors.js';
import { limits } from '../../protocol/limits.js';
import type { Caller } from '../contract.js';

/** Under TLS a request's socket wraps the one that was accepted, so a connection is known by its far end. */
function farEnd({ remoteAddress, remotePort }: Socket): string {
  return `${remoteAddress} ${remotePort}`;
}

/** Knows every connection: bounds those that have shown no token, and ends those whose token is revoked. */
export class ConnectionRegistry {
  /** Oldest first. */
  private readonly strangers = new Map<string, { readonly socket: Socket; readonly cancelDeadline: Cancel }>();
  private readonly socketsByToken = new Map<string, Set<Socket>>();

  constructor(private readonly clock: Clock) {}

  /** The oldest stranger makes room, so that idle sockets cannot shut out someone who has a token. */
  accepted(socket: Socket): void {
    const key = farEnd(socket);
    const [oldest] = this.strangers.keys();
    if (oldest !== undefined && this.strangers.size >= limits.strangers) this.release(oldest)?.destroy();
    this.release(key);
    this.strangers.set(key, { socket, cancelDeadline: this.clock.after(limits.strangerMs, () => socket.destroy()) });
    socket.once('close', () => this.strangers.get(key)?.socket === socket && this.release(key));
  }

  authenticated(socket: Socket, { tokenId }: Caller): Failure | undefined {
    const sockets = tokenId === undefined ? undefined : (this.socketsByToken.get(tokenId) ?? new Set<Socket>());
    if (tokenId !== undefined && sockets && !sockets.has(socket)) {
      if (sockets.size >= limits.connectionsPerToken) {
        return failure(
          'too_many_requests',
          `a token may have ${limits.connectionsPerToken} connections to a controller`,
        );
      }
      this.socketsByToken.set(tokenId, sockets.add(socket));
      socket.once('close', () => sockets.delete(socket) && sockets.size === 0 && this.socketsByToken.delete(tokenId));
    }
    if (this.strangers.size > 0) this.release(farEnd(socket));
    return undefined;
  }

  endRevoked(isValid: (tokenId: string) => boolean): void {
    for (const [tokenId, sockets] of this.socketsByToken)
      if (!isValid(tokenId)) for (const socket of sockets) socket.destroy();
  }

  private release(key: string): Socket | undefined {
    const stranger = this.strangers.get(key);
    this.strangers.delete(key);
    stranger?.cancelDeadline();
    return stranger?.socket;
  }
}
