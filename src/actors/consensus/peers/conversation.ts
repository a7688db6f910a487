import type { Connection } from '../../../ports/network.js';
import { messageOf } from '../../../protocol/errors.js';
import { greetingSchema } from '../../../protocol/fields.js';
import { agreeVersion, describeVersionGap, wireVersions } from '../../../protocol/version.js';
import type { Founding } from '../../../raft/membership.js';
import { decodeMessage, encodeMessage, type Hello, type Message } from '../../../raft/messages.js';
import { objectionTo, type Peer } from '../../../raft/peer.js';
import type { ConsensusSettings } from '../contract.js';

export interface Hangup {
  readonly reason: string;
  /** We hung up because the other end is not one that we may talk to. */
  readonly isRefusal: boolean;
}

export interface ConversationHandlers {
  /** Our hello as it stands now. */
  hello(): Hello;
  onHello(peer: Peer): void;
  onMessage(peer: Peer, message: Message): void;
  onEnd(ending: Hangup): void;
}

export function helloFrom(
  settings: ConsensusSettings,
  incarnation: string,
  cluster: Founding | null,
  to: string | null,
): Hello {
  const { name, address, peers, join, knownLevel: level, maxStateBytes } = settings;
  const cofounders = join !== null ? [] : [...new Set([name, ...peers.map((peer) => peer.name)])].sort();
  return {
    type: 'hello',
    name,
    versions: wireVersions,
    incarnation,
    address,
    to,
    cluster,
    cofounders,
    level,
    maxStateBytes,
  };
}

/** One connection between controllers. Nothing gets through until each end has accepted the other's hello. */
export class Conversation {
  peer: (Peer & { hello: Hello }) | undefined;

  constructor(
    private readonly connection: Connection,
    private readonly handlers: ConversationHandlers,
  ) {
    connection.listen({
      onMessage: (text) => this.receive(text),
      onClose: (reason) => handlers.onEnd({ reason, isRefusal: false }),
    });
    this.greet();
  }

  greet(): void {
    this.connection.send(encodeMessage(this.handlers.hello()));
    const objection = this.peer && objectionTo(this.peer.hello, this.handlers.hello());
    if (objection !== undefined) this.refuse(objection);
  }

  close(reason: string): void {
    this.connection.close(reason);
  }

  private receive(text: string): void {
    let message: Message;
    try {
      message = this.peer ? decodeMessage(text) : decodeFirstMessage(text);
    } catch (error) {
      return this.refuse(`cannot read a peer's message: ${messageOf(error)}`);
    }
    if (message.type === 'hello') this.meet(message);
    else if (this.peer) this.handlers.onMessage(this.peer, message);
    else this.refuse(`a peer sent ${message.type} before its hello`);
  }

  private meet(hello: Hello): void {
    const objection = objectionTo(hello, this.handlers.hello());
    if (objection !== undefined) return this.refuse(objection);
    this.peer ??= {
      hello,
      send: (message) => this.connection.send(encodeMessage(message)),
      hangUp: (reason) => this.end({ reason, isRefusal: false }),
    };
    this.peer.hello = hello;
    this.handlers.onHello(this.peer);
  }

  private refuse(reason: string): void {
    this.end({ reason, isRefusal: true });
  }

  private end(ending: Hangup): void {
    this.close(ending.reason);
    this.handlers.onEnd(ending);
  }
}

/** Versions are compared before the rest is read, since the rest may differ between them. */
function decodeFirstMessage(text: string): Message {
  const greeting = greetingSchema.safeParse(JSON.parse(text.split('\n', 1)[0] ?? '')).data;
  if (greeting && agreeVersion(greeting.versions) === undefined) {
    throw new Error(describeVersionGap(greeting.name, greeting.versions));
  }
  return decodeMessage(text);
}
