import { describeDamage } from '../../wal/files.js';
import { metadataOf, type Metadata } from '../../wal/record.js';
import { exitCodes } from '../failure.js';
import { drained, print } from '../terminal/output.js';
import { fields } from '../terminal/table.js';
import { withLockedLog, type OfflineFlags } from './procedure.js';
import { scanLog } from './scan.js';

function metadataView({ vote, watermark, witness, fence, snapshot }: Metadata): string[] {
  return fields({
    term: vote.term,
    'voted for': vote.votedFor,
    watermark,
    witness: witness && `LSN ${witness.lsn}, digest ${witness.digest}, ${JSON.stringify(witness.counts)}`,
    snapshot: snapshot && `LSN ${snapshot.lsn}, ${snapshot.file}`,
    fence,
  });
}

/** Streams the log as it was written, so an entry that was later replaced is shown too, and then its truncation. */
export function dump(path: string, { json }: OfflineFlags): Promise<void> {
  const show = (value: object, ...lines: string[]): void => print(json ? [JSON.stringify(value)] : lines);
  return withLockedLog(path, 'xce wal dump', async (disk) => {
    let metadata: Metadata | undefined;
    let nextLsn = 0;
    for (const finding of scanLog(disk)) {
      if ('damage' in finding) {
        process.exitCode = exitCodes.failed;
        show({ type: 'damage', ...finding.damage }, `damage: ${describeDamage(finding.damage)}`);
        continue;
      }
      const { header, entries } = finding;
      const { from } = header;
      if (from < nextLsn) show({ type: 'truncation', from }, `truncation: entries from ${from} on are replaced`);
      for (const entry of entries) {
        show({ type: 'entry', ...entry }, `${entry.lsn} ${entry.term} ${entry.kind} ${entry.payload}`);
      }
      [metadata, nextLsn] = [metadataOf(header), from + entries.length];
      await drained();
    }
    if (metadata) show({ type: 'standing', ...metadata }, '', ...metadataView(metadata));
  });
}
