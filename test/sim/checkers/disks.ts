// What each disk has really made durable, read from its bytes by the documented format and none of the product's code.
import { crc32 } from 'node:zlib';
import type { SimDisk } from '../disk.js';

export function* framesOf(bytes: Buffer, offset = 0) {
  while (offset + 20 <= bytes.length) {
    const end = offset + 20 + bytes.readUInt32LE(offset + 4);
    const body = bytes.subarray(offset + 20, end);
    if (bytes[offset] !== 0xff || end > bytes.length || crc32(body) !== bytes.readUInt32LE(offset + 12)) return;
    yield { offset, end, body };
    offset = end;
  }
}

interface Holdings {
  /** `LSN:TERM` of every entry that has ever been durable there. */
  readonly entries: Set<string>;
  readonly votes: Set<string>;
  readonly offsets: Map<string, number>;
  snapshotLsn: number;
}

export class DurableLogs {
  private readonly byIncarnation = new Map<string, Holdings>();

  watch(disk: SimDisk) {
    disk.onSync = () => {
      const files = disk.durableFiles();
      const incarnation = /"incarnation":"(\w+)"/.exec(String(files.get('identity.json')))?.[1];
      if (incarnation === undefined) return;
      const holdings = this.of(incarnation);
      for (const [name, bytes] of files) {
        if (!name.startsWith('log-')) continue;
        // A segment that was opened and never used is made again under the same name.
        const segment = `${name} ${bytes.toString('hex', 0, 20)}`;
        for (const { end, body } of framesOf(bytes, holdings.offsets.get(segment))) {
          const [first, ...lines] = String(body).trimEnd().split('\n');
          const { from, vote, snapshot } = JSON.parse(first!);
          lines.forEach((line, index) => holdings.entries.add(`${from + index}:${parseInt(line)}`));
          holdings.votes.add(`${vote.term}:${vote.votedFor}`);
          holdings.snapshotLsn = Math.max(holdings.snapshotLsn, snapshot?.lsn ?? 0);
          holdings.offsets.set(segment, end);
        }
      }
    };
  }

  hasHeld(incarnation: string, lsn: number, term: number) {
    const { entries, snapshotLsn } = this.of(incarnation);
    return lsn <= snapshotLsn || entries.has(`${lsn}:${term}`);
  }

  hasVoted(incarnation: string, term: number, candidate: string) {
    return this.of(incarnation).votes.has(`${term}:${candidate}`);
  }

  private of(incarnation: string) {
    const holdings = this.byIncarnation.get(incarnation) ?? {
      entries: new Set(),
      votes: new Set(),
      offsets: new Map(),
      snapshotLsn: 0,
    };
    this.byIncarnation.set(incarnation, holdings);
    return holdings;
  }
}
