import { implement } from '../../../machines/implement.js';
import { linkChart } from '../../../machines/link.js';
import type { Cancel } from '../../../ports/clock.js';
import type { Connection } from '../../../ports/network.js';
import type { Peer } from '../../../raft/peer.js';
import { Restarter, type Supervisor } from '../../supervision/supervisor.js';
import type { Ports } from '../contract.js';
import { Conversation, type ConversationHandlers, type Hangup } from './conversation.js';

const firstBackoffMs = 25;
const longestBackoffMs = 500;
const handshakeTimeoutMs = 5000;

export interface LinkHandlers extends Pick<ConversationHandlers, 'hello' | 'onMessage'> {
  /** The link has opened or closed, or the peer has said hello again. */
  onChange(): void;
}

/** Our connection to one address. */
export class Link {
  /** Why the link was last refused, until it next opens. */
  refusal: string | undefined;
  private conversation: Conversation | undefined;
  private readonly chart: Restarter<typeof linkChart>;
  private cancelDial: Cancel | undefined;

  constructor(
    readonly address: string,
    private readonly ports: Ports,
    supervisor: Supervisor,
    private readonly handlers: LinkHandlers,
  ) {
    let backoffMs = firstBackoffMs;
    const logic = implement(linkChart, {
      delays: { backoff: () => backoffMs, handshakeTimeout: handshakeTimeoutMs },
      actions: {
        dial: () => this.dial(),
        hangUp: () => this.hangUp(),
        resetBackoff: () => (backoffMs = firstBackoffMs),
        growBackoff: () => (backoffMs = Math.min(backoffMs * 2, longestBackoffMs)),
      },
    });
    this.chart = new Restarter(supervisor, ports, { id: `link ${address}`, logic, onStop: () => this.hangUp() });
  }

  get peer(): Peer | undefined {
    return this.conversation?.peer;
  }

  greetAgain(): void {
    this.conversation?.greet();
  }

  /** The peer has just dialled us, so it is up and a backoff would only waste time. */
  hurry(): void {
    this.chart.actor?.send({ type: 'peerDialledUs' });
  }

  stop(): void {
    this.chart.stop();
  }

  private dial(): void {
    this.cancelDial = this.ports.network.dial(this.address, 'peer', (result) => {
      this.cancelDial = undefined;
      if (result.ok) return this.converse(result.value);
      const { code, message } = result.error;
      this.ended({ reason: `${this.address}: ${message}`, isRefusal: code === 'unauthenticated' });
    });
  }

  private converse(connection: Connection): void {
    this.conversation = new Conversation(connection, {
      hello: this.handlers.hello,
      onMessage: this.handlers.onMessage,
      onHello: () => {
        this.refusal = undefined;
        this.chart.actor?.send({ type: 'greeted' });
        this.handlers.onChange();
      },
      onEnd: (ending) => this.ended(ending),
    });
  }

  private ended({ reason, isRefusal }: Hangup): void {
    const { address } = this;
    if (isRefusal && reason !== this.refusal) this.ports.logger.error({ address }, `refused a peer: ${reason}`);
    else if (this.peer) this.ports.logger.info({ address, reason }, 'lost the link to a peer');
    this.refusal = isRefusal ? reason : undefined;
    this.chart.actor?.send({ type: 'closed' });
  }

  private hangUp(): void {
    this.cancelDial?.();
    this.conversation?.close('the link is closing');
    this.cancelDial = this.conversation = undefined;
    this.ports.clock.defer(() => this.handlers.onChange());
  }
}
