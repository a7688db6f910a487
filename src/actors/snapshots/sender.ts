import type { Message } from '../../raft/messages.js';
import type { Replica } from '../replica.js';
import { StateCopy } from './copy.js';

const maxChunksInFlight = 4;

/** Streams the leader's live state to one standby, at the pace of that standby's disk. */
export class SnapshotSender {
  readonly lsn: number;
  private copy: StateCopy | undefined;

  constructor(
    private readonly replica: Replica,
    private readonly term: number,
    private readonly send: (message: Message) => void,
  ) {
    this.copy = new StateCopy(replica);
    this.lsn = this.copy.header.lsn;
    send({ type: 'snapshotBegin', term, header: this.copy.header });
    for (let count = 0; count < maxChunksInFlight; count++) this.chunkStored();
  }

  chunkStored(): void {
    this.replica.ports.clock.defer(() => this.sendNext());
  }

  abort(): void {
    this.copy = undefined;
  }

  private sendNext(): void {
    const { copy, term } = this;
    if (!copy) return;
    const chunk = copy.next();
    if (chunk !== undefined) return this.send({ type: 'snapshotChunk', term, chunk });
    this.copy = undefined;
    if (copy.verify()) this.send({ type: 'snapshotEnd', term });
  }
}
