import type { Cancel } from '../../../ports/clock.js';
import type { InputOf, OutputOf } from '../../../protocol/operations.js';
import { refuse, succeed, type Result } from '../../../protocol/result.js';
import { SnapshotEncoder } from '../../../wal/snapshot-file.js';
import type { Scope } from '../scope.js';
import type { StateCopy } from './copy.js';
import type { Snapshots } from './snapshots.js';

const maxOpenBackups = 4;
const idleTimeoutMs = 30_000;

type Piece = OutputOf<'readBackup'>;

interface Backup {
  readonly copy: StateCopy;
  readonly encoder: SnapshotEncoder;
  /** The latest piece is kept, so that a call may be repeated. */
  index: number;
  piece: Piece;
  cancelExpiry?: Cancel;
}

/** Snapshot files that clients read a frame at a time, straight from the live state. */
export class Backups {
  private readonly open = new Map<string, Backup>();

  constructor(
    private readonly scope: Scope,
    private readonly snapshots: Snapshots,
  ) {}

  read({ handle, index = 0 }: InputOf<'readBackup'>): Result<Piece> {
    if (handle === undefined) return this.begin();
    const backup = this.open.get(handle);
    if (!backup) return refuse('not_found', 'the leader has changed, or the backup was left idle; start it again');
    if (index === backup.index) return this.serve(backup);
    if (index !== backup.index + 1 || backup.piece.isLast)
      return refuse('invalid', `piece ${index} does not come next`);

    const chunk = backup.copy.next();
    if (chunk === undefined && !backup.copy.verify()) return refuse('fenced', "the leader's state is divergent");
    const bytes = chunk === undefined ? backup.encoder.end() : backup.encoder.chunk(chunk);
    backup.index = index;
    backup.piece = { handle, data: bytes.toString('base64'), isLast: chunk === undefined };
    return this.serve(backup);
  }

  private begin(): Result<Piece> {
    for (const [handle, { piece }] of this.open) if (piece.isLast) this.open.delete(handle);
    if (this.open.size >= maxOpenBackups) return refuse('too_many_requests', `${maxOpenBackups} backups are under way`);
    const [copy, encoder] = [this.snapshots.copy(), new SnapshotEncoder()];
    const piece = {
      handle: this.scope.random.id(),
      data: encoder.begin(copy.header).toString('base64'),
      isLast: false,
    };
    return this.serve({ copy, encoder, index: 0, piece });
  }

  private serve(backup: Backup): Result<Piece> {
    const { handle } = backup.piece;
    backup.cancelExpiry?.();
    backup.cancelExpiry = this.scope.clock.after(idleTimeoutMs, () => this.open.delete(handle));
    this.open.set(handle, backup);
    return succeed(backup.piece);
  }
}
