import { IncomingMessage } from 'node:http';

/**
 * A request that counts as an upgrade only if it asks for WebSocket. Node hands every request whose `upgrade` is true
 * to the upgrade listener, with its body unread, and curl and Java offer HTTP/2 that way on ordinary requests.
 * Node 20 has no option for declining an offer.
 */
export class IncomingRequest extends IncomingMessage {
  /** Only declared: Node's constructor sets `upgrade` before a field of ours would exist. */
  declare private offersUpgrade: boolean | null;

  get upgrade(): boolean {
    if (!this.offersUpgrade) return false;
    return this.method === 'CONNECT' || this.headers.upgrade?.toLowerCase() === 'websocket';
  }

  set upgrade(offersUpgrade: boolean | null) {
    this.offersUpgrade = offersUpgrade;
  }
}
