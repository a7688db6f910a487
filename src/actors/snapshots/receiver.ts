import { messageOf } from '../../protocol/errors.js';
import type { SnapshotHeader } from '../../protocol/log-entry.js';
import type { MessageOf } from '../../raft/messages.js';
import type { Peer } from '../../raft/peer.js';
import { witnessOf } from '../../state/digest.js';
import { StateLoader } from '../../state/snapshot.js';
import type { State } from '../../state/state.js';
import type { StoredSnapshot } from '../../wal/contract.js';
import { SnapshotWriter } from '../../wal/snapshot-file.js';
import { describeDivergence } from '../digest-audit.js';
import type { Replica } from '../replica.js';

/** Takes one snapshot from the leader: to disk and into a new state at once, and in use only when both are whole. */
export class SnapshotReceiver {
  private readonly term: number;
  private readonly header: SnapshotHeader;
  private transfer: { writer: SnapshotWriter; loader: StateLoader } | undefined;

  constructor(
    private readonly replica: Replica,
    { term, header }: MessageOf<'snapshotBegin'>,
    private readonly leader: Peer,
  ) {
    this.term = term;
    this.header = header;
    this.transfer = { writer: new SnapshotWriter(replica.ports, header, replica.fail), loader: new StateLoader() };
  }

  get isOpen(): boolean {
    return this.transfer !== undefined;
  }

  receive(message: MessageOf<'snapshotChunk' | 'snapshotEnd'>): void {
    const { transfer, term, header } = this;
    if (!transfer) return;
    if (message.type === 'snapshotChunk') {
      this.load(() => transfer.loader.add(message.chunk));
      this.transfer?.writer.write(message.chunk, () => this.leader.send({ type: 'chunkStored', term }));
      return;
    }
    const state = this.load(() => transfer.loader.finish(header.lsn));
    if (!state) return;
    const divergence = describeDivergence(witnessOf(state), header.witness);
    if (divergence !== undefined) return this.reject(divergence);
    transfer.writer.finish((stored) => this.install(stored, state));
  }

  abort(): void {
    this.transfer?.writer.abort();
    this.transfer = undefined;
  }

  private load<T>(step: () => T): T | undefined {
    try {
      return step();
    } catch (error) {
      this.reject(messageOf(error));
      return undefined;
    }
  }

  private reject(reason: string): void {
    this.abort();
    this.leader.send({ type: 'snapshotRejected', term: this.term, reason });
  }

  private install(snapshot: StoredSnapshot, state: State): void {
    const { replica, header, term } = this;
    const { store, commits, pump, snapshots, audit, ports } = replica;
    // A divergent state is replaced even by an older one, so long as our log reaches back to it.
    const floorLsn = replica.isTrusted ? pump.state.appliedLsn : store.snapshotLsn;
    if (header.lsn < floorLsn) return this.reject(`it ends at LSN ${header.lsn}, before our ${floorLsn}`);

    this.transfer = undefined;
    snapshots.superseded(snapshot.bytes);
    if (!store.log.holds(header)) commits.truncatedFrom(0);
    store.install(snapshot);
    audit.reset();
    pump.replaceState(state);
    commits.advanceTo(header.lsn);
    store.wal.afterSync(() => {
      replica.peers.maybeAnnounceCluster();
      this.leader.send({ type: 'snapshotInstalled', term, lsn: header.lsn });
    });
    ports.logger.info({ lsn: header.lsn, bytes: snapshot.bytes }, 'installed a snapshot from the leader');
    replica.host.healed();
  }
}
