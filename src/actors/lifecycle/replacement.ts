import type { Connection } from '../../ports/network.js';
import { Conversation, helloFrom } from '../peers/conversation.js';
import { maxCallers } from '../peers/peers.js';
import type { Settings } from '../settings.js';

/**
 * A node without a usable log, offering itself as a new incarnation. It promises nothing to anyone. A leader addresses
 * it only once the entry that puts it in place of its old self has committed.
 */
export class ReplacementOffer {
  private readonly callers = new Set<Conversation>();

  constructor(
    private readonly settings: Settings,
    private readonly incarnation: string,
    private readonly onReplaced: () => void,
  ) {}

  accept(connection: Connection): void {
    if (this.callers.size >= maxCallers) return connection.close(`over ${maxCallers} peer connections`);
    const conversation: Conversation = new Conversation(connection, {
      hello: () => ({ ...helloFrom(this.settings, this.incarnation, null, null), cofounders: [] }),
      onHello: () => {},
      onMessage: (_peer, { type }) => type === 'heartbeat' && this.onReplaced(),
      onEnd: () => this.callers.delete(conversation),
    });
    this.callers.add(conversation);
  }

  withdraw(): void {
    for (const caller of this.callers) caller.close('the controller is changing its log');
    this.callers.clear();
  }
}
