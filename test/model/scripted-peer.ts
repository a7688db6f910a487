import type { Connection } from '../../src/ports/network.js';
import { wireVersions } from '../../src/protocol/version.js';
import type { Founding } from '../../src/raft/membership.js';
import { decodeMessage, encodeMessage, type Message, type MessageOf } from '../../src/raft/messages.js';
import { SimProcess } from '../sim/time.js';
import { addressOf, type Stage } from './stage.js';

export const subject = 'c3';

/** A controller that is only a voice: it says what the test tells it to, and remembers what it hears. */
export class ScriptedPeer {
  heard: Message[] = [];
  cluster: Founding | null = null;
  isUp = true;
  greets = true;
  answersHeartbeats = true;
  acknowledges = false;
  timesDialled = 0;
  /** The connection that the real controller dialled, while it is open. */
  link: Connection | undefined;
  private call: Connection | undefined;

  constructor(
    private readonly stage: Stage,
    readonly name: string,
  ) {
    stage.network.serve(addressOf(name), new SimProcess(name, stage.time), (_channel, connection) => {
      if (!this.isUp) return connection.close('the peer is down');
      this.timesDialled++;
      this.link = this.listen(connection);
      if (this.greets) this.greet();
    });
  }

  all<Type extends Message['type']>(type: Type) {
    return this.heard.filter((message) => message.type === type) as MessageOf<Type>[];
  }

  last<Type extends Message['type']>(type: Type) {
    return this.all(type).at(-1);
  }

  greet(connection = this.link) {
    const { name, cluster } = this;
    const hello = { name, versions: wireVersions, incarnation: name, address: addressOf(name), to: null, cluster };
    connection?.send(encodeMessage({ type: 'hello', ...hello, cofounders: [] }));
  }

  dial() {
    this.call = this.listen(this.stage.dial(this.name, subject, 'peer'));
    this.greet(this.call);
    return this.call;
  }

  /** Requests go by the connection that the sender dialled, and answers by the other. */
  ask(message: Message) {
    (this.call ?? this.dial()).send(encodeMessage(message));
  }

  answer(message: Message) {
    this.link!.send(encodeMessage(message));
  }

  hangUp() {
    for (const connection of [this.link, this.call]) connection?.close('the script hangs up');
    this.link = this.call = undefined;
  }

  die() {
    this.isUp = false;
    this.hangUp();
  }

  private listen(connection: Connection) {
    connection.listen({
      onMessage: (text) => this.hear(decodeMessage(text)),
      onClose: () => {
        if (connection === this.link) this.link = undefined;
        if (connection === this.call) this.call = undefined;
      },
    });
    return connection;
  }

  private hear(message: Message) {
    this.heard.push(message);
    if (message.type === 'heartbeat' && this.answersHeartbeats) {
      this.answer({ type: 'alive', term: message.term, round: message.round, wantsSnapshot: false });
    }
    if (message.type === 'append' && this.acknowledges) {
      this.answer({ type: 'appended', term: message.term, lsn: message.previous.lsn + message.entries.length });
    }
  }
}
