import type { Cancel, Clock } from '../ports/clock.js';
import type { Disk, Done } from '../ports/disk.js';
import type { LogEntry, Position } from '../protocol/log-entry.js';
import { Appender } from './appender.js';
import type { StoredSnapshot, Vote, WalObserver } from './contract.js';
import { asideFolder, changeNames, inOrder, type Step } from './files.js';
import { largeFrameCharacters } from './frame.js';
import type { Metadata } from './record.js';
import type { RecoveredLog } from './recovery.js';

const maxFrameBytes = 16 * 1024 * 1024;
const maxSegmentBytes = 8 * 1024 * 1024;
const idleMs = 200;

/** What will be one frame. */
interface GroupCommit {
  from: number;
  entries: LogEntry[];
  bytes: number;
  /** Snapshots that it supersedes. */
  readonly obsolete: string[];
  readonly tasks: (() => void)[];
  keepsObsoleteAside: boolean;
  /** It holds a promise, which only a later frame can protect from passing for a torn write. */
  needsSeal: boolean;
}

interface CutBatch extends GroupCommit {
  readonly metadata: Metadata;
  /** Null once a later call has replaced that entry. */
  last: Position | null;
}

/** Calls are recorded in order, and those that arrive during one write and sync share the next. */
export class Wal {
  /** How long the last write and its sync took. */
  lastSyncMs = 0;
  private readonly appender: Appender;
  private metadata: Metadata;
  private last: Position;
  private open: GroupCommit | undefined;
  /** Its first is being written. There are more only when a batch outgrows a frame. */
  private readonly cut: CutBatch[] = [];
  private busySince: number | undefined;
  private isSealed = false;
  private wasIdle = false;
  private hasStarted = false;
  private hasStopped = false;
  private cancelIdleCheck: Cancel | undefined;

  constructor(
    private readonly ports: { readonly disk: Disk; readonly clock: Clock },
    recovered: RecoveredLog,
    private readonly observer: WalObserver,
  ) {
    this.appender = new Appender(ports.disk, recovered);
    this.metadata = recovered.metadata;
    this.last = recovered.entries.at(-1) ?? recovered.snapshot ?? { lsn: 0, term: 0 };
  }

  /** Makes what recovery read durable. Nothing may be recorded before `ready`. */
  start(recovered: RecoveredLog, ready: () => void): void {
    this.appender.open(
      recovered,
      this.unlessFailed(() => {
        this.hasStarted = true;
        this.checkIdle();
        ready();
      }),
    );
  }

  /** `entry.lsn` follows the last entry. */
  append(entry: LogEntry): void {
    const batch = this.record();
    batch.entries.push(entry);
    batch.bytes += entry.payload.length;
    this.last = entry;
    if (batch.bytes >= maxFrameBytes) this.cutOpenBatch();
  }

  /** Drops all after `last`. */
  truncateAfter(last: Position): void {
    const batch = this.record();
    batch.entries = batch.entries.filter((entry) => entry.lsn <= last.lsn);
    batch.from = Math.min(batch.from, last.lsn + 1);
    this.last = last;
    for (const earlier of this.cut) if (earlier.last && earlier.last.lsn > last.lsn) earlier.last = null;
  }

  saveVote(vote: Vote): void {
    this.amend({ vote });
  }

  saveFence(fence: string | null): void {
    this.amend({ fence });
  }

  /** Makes a finished snapshot the start of the log, and then deletes what it covers. */
  compact({ lsn, file }: StoredSnapshot): void {
    if (this.metadata.snapshot) this.record().obsolete.push(this.metadata.snapshot.file);
    this.amend({ snapshot: { lsn, file }, firstSegment: this.appender.firstSegmentAfter(lsn) });
  }

  /**
   * The same, for a snapshot from the leader. In one frame its witness replaces ours, any fence is lifted and,
   * unless `keepLog`, every entry is dropped. A fenced node's old files are kept aside.
   */
  install(snapshot: StoredSnapshot, keepLog: boolean): void {
    const batch = this.record();
    batch.keepsObsoleteAside ||= this.metadata.fence !== null;
    this.compact(snapshot);
    this.amend({ fence: null, witness: snapshot.witness, watermark: snapshot.lsn });
    if (keepLog) return;
    this.truncateAfter({ lsn: 0, term: 0 });
    batch.from = snapshot.lsn + 1;
    this.last = snapshot;
  }

  /** Calls back once all that was recorded before is durable; at once if it is already. */
  afterSync(task: () => void): void {
    const batch = this.open ?? this.cut.at(-1);
    if (batch) batch.tasks.push(task);
    else if (!this.hasStopped) task();
  }

  /** How long the write in flight has taken so far. */
  busyForMs(): number {
    return this.busySince === undefined ? 0 : this.ports.clock.monotonic() - this.busySince;
  }

  /** Writes what is pending, then the final marks, which seal it. */
  close(done: () => void): void {
    if (!this.hasStarted) return done();
    this.afterSync(() => {
      this.batch().tasks.push(() => {
        this.abandon();
        done();
      });
    });
  }

  /** Stops at once, and writes nothing more. */
  abandon(): void {
    this.hasStopped = true;
    this.cancelIdleCheck?.();
    this.appender.close();
  }

  private amend(changes: Partial<Metadata>): void {
    this.record();
    this.metadata = { ...this.metadata, ...changes };
  }

  private record(): GroupCommit {
    const batch = this.batch();
    batch.needsSeal = true;
    return batch;
  }

  private batch(): GroupCommit {
    if (this.open) return this.open;
    if (this.cut.length === 0) this.ports.clock.defer(() => this.writeNext());
    const from = this.last.lsn + 1;
    this.open = { from, entries: [], bytes: 0, obsolete: [], tasks: [], keepsObsoleteAside: false, needsSeal: false };
    return this.open;
  }

  /** Every entry so far is in this batch or an earlier one, so the marks cannot name one of a later frame. */
  private cutOpenBatch(): void {
    if (!this.open) return;
    const { metadata } = this;
    const { watermark, witness } = this.observer.marks();
    this.metadata = {
      ...metadata,
      watermark: Math.max(metadata.watermark, watermark),
      witness: witness ?? metadata.witness,
    };
    this.cut.push({ ...this.open, metadata: this.metadata, last: this.last });
    this.open = undefined;
  }

  private writeNext(): void {
    if (this.hasStopped || this.busySince !== undefined) return;
    if (this.cut.length === 0) this.cutOpenBatch();
    const [batch] = this.cut;
    if (!batch) return;
    const { from, entries, metadata } = batch;
    const startedAt = this.ports.clock.monotonic();
    this.busySince = startedAt;
    const record = { header: { ...metadata, from }, entries };
    const steps: Step[] = [
      (done) =>
        batch.bytes < largeFrameCharacters
          ? this.appender.append(record, done)
          : this.appender.appendLarge(record, this.ports.clock, done),
      ...this.upkeep(batch),
    ];
    inOrder(
      steps,
      this.unlessFailed(() => {
        this.cut.shift();
        this.busySince = undefined;
        this.isSealed = !batch.needsSeal;
        this.wasIdle = false;
        this.lastSyncMs = this.ports.clock.monotonic() - startedAt;
        this.observer.onSynced(batch.last, this.lastSyncMs);
        for (const task of batch.tasks) task();
        this.writeNext();
      }),
    );
  }

  /** A new snapshot ends its segment too, so that the next one can delete it. */
  private upkeep({ from, entries, bytes, metadata, obsolete, keepsObsoleteAside }: CutBatch): Step[] {
    const { disk, clock } = this.ports;
    const names = [...obsolete, ...this.appender.release(metadata.firstSegment)];
    const steps: Step[] = [];
    if (names.length > 0) {
      const folder = asideFolder(clock.now());
      const discard = (name: string): void =>
        keepsObsoleteAside ? disk.rename(name, `${folder}/${name}`) : disk.remove(name);
      steps.push(changeNames(disk, () => names.forEach(discard)));
      if (keepsObsoleteAside) this.observer.onSetAside?.(folder);
    }
    if (names.length > 0 || this.appender.size + bytes >= maxSegmentBytes) {
      steps.push((done) => this.appender.roll(metadata, from + entries.length - 1, done));
    }
    return steps;
  }

  /** A quiet log gets one more frame, which carries the latest marks and seals the one before. */
  private checkIdle(): void {
    this.cancelIdleCheck = this.ports.clock.after(idleMs, () => {
      const { watermark, witness } = this.observer.marks();
      const hasNews = watermark > this.metadata.watermark || (witness && witness.lsn !== this.metadata.witness?.lsn);
      if (this.wasIdle && this.cut.length === 0 && (hasNews || !this.isSealed)) this.batch();
      this.wasIdle = true;
      this.checkIdle();
    });
  }

  /** A failed write or sync is never tried again: the kernel may have dropped the pages and would then report success. */
  private unlessFailed(next: () => void): Done {
    return (error) => {
      if (this.hasStopped) return;
      if (!error) return next();
      this.abandon();
      this.observer.onFailure(error);
    };
  }
}
