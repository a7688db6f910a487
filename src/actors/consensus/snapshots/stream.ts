// The two ends of a snapshot on its way from the leader to a standby.
import type { Clock } from '../../../ports/clock.js';
import { messageOf } from '../../../protocol/errors.js';
import { describeDivergence, type SnapshotHeader } from '../../../protocol/log-entry.js';
import type { Message, MessageOf } from '../../../raft/messages.js';
import type { Peer } from '../../../raft/peer.js';
import type { StoredSnapshot } from '../../../wal/contract.js';
import { SnapshotWriter } from '../../../wal/snapshot-file.js';
import type { ReplicatedState, StateBuilder, StateMachine } from '../contract.js';
import type { Scope } from '../scope.js';
import type { StateCopy } from './copy.js';

const maxChunksInFlight = 4;

/** Streams the leader's live state to one standby, at the pace of that standby's disk. */
export class SnapshotSender {
  readonly lsn: number;
  private copy: StateCopy | undefined;

  constructor(
    private readonly clock: Clock,
    copy: StateCopy,
    private readonly term: number,
    private readonly send: (message: Message) => void,
  ) {
    this.copy = copy;
    this.lsn = copy.header.lsn;
    send({ type: 'snapshotBegin', term, header: copy.header });
    for (let count = 0; count < maxChunksInFlight; count++) this.chunkStored();
  }

  chunkStored(): void {
    this.clock.defer(() => this.sendNext());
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

/** Takes one snapshot from the leader, to disk and into a new state at once. Neither is used until both are whole. */
export class SnapshotReceiver {
  private readonly term: number;
  private readonly header: SnapshotHeader;
  private arriving: { writer: SnapshotWriter; builder: StateBuilder<ReplicatedState> } | undefined;

  constructor(
    scope: Scope,
    private readonly machine: StateMachine,
    { term, header }: MessageOf<'snapshotBegin'>,
    private readonly leader: Peer,
    private readonly onWhole: (snapshot: StoredSnapshot, state: ReplicatedState) => void,
  ) {
    this.term = term;
    this.header = header;
    this.arriving = { writer: new SnapshotWriter(scope, header, scope.fail), builder: machine.restore() };
  }

  get isOpen(): boolean {
    return this.arriving !== undefined;
  }

  receive(message: MessageOf<'snapshotChunk' | 'snapshotEnd'>): void {
    const { arriving, term, header } = this;
    if (!arriving) return;
    if (message.type === 'snapshotChunk') {
      this.rejectIfThrows(() => arriving.builder.add(message.chunk));
      this.arriving?.writer.write(message.chunk, () => this.leader.send({ type: 'chunkStored', term }));
      return;
    }
    const state = this.rejectIfThrows(() => arriving.builder.finish(header.lsn));
    if (!state) return;
    const divergence = describeDivergence(this.machine.digest(state), header.witness);
    if (divergence !== undefined) return this.reject(divergence);
    arriving.writer.finish((stored) => this.onWhole(stored, state));
  }

  /** The file now belongs to the log, and no abort may delete it. */
  keep(): void {
    this.arriving = undefined;
  }

  reject(reason: string): void {
    this.abort();
    this.leader.send({ type: 'snapshotRejected', term: this.term, reason });
  }

  abort(): void {
    this.arriving?.writer.abort();
    this.arriving = undefined;
  }

  private rejectIfThrows<T>(step: () => T): T | undefined {
    try {
      return step();
    } catch (error) {
      this.reject(messageOf(error));
      return undefined;
    }
  }
}
