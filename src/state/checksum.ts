import { createHash, hash } from 'node:crypto';
import { allAtOnce, piecesOf, type Sliced } from '../protocol/sliced.js';

/** A longer row is hashed a piece at a time. */
const pieceCharacters = 256 * 1024;

/** A sum of row hashes, so rows can be added in any order, and removed by subtraction. */
export class Checksum {
  private high = 0;
  private low = 0;
  /** Long rows that are not in the sum yet. The apply pump stops until they are, which bounds this. */
  private readonly postponed: Sliced<void>[] = [];

  get isBehind(): boolean {
    return this.postponed.length > 0;
  }

  add(text: string, sign: 1 | -1 = 1): void {
    if (text.length > pieceCharacters) this.postponed.push(this.addInSlices(text, sign));
    else this.addHash(hash('sha256', text, 'binary'), sign);
  }

  /** Hashes the long rows, which `toString` would otherwise do all at once. */
  *catchUp(): Sliced<void> {
    for (let first; (first = this.postponed[0]); yield) if (first.next().done) this.postponed.shift();
  }

  toString(): string {
    if (this.isBehind) allAtOnce(this.catchUp());
    return `${this.high},${this.low}`;
  }

  private *addInSlices(text: string, sign: 1 | -1): Sliced<void> {
    const hasher = createHash('sha256');
    for (const piece of piecesOf(text, pieceCharacters)) {
      hasher.update(piece);
      yield;
    }
    this.addHash(hasher.digest('binary'), sign);
  }

  private addHash(bytes: string, sign: 1 | -1): void {
    this.high = (this.high + sign * wordAt(bytes, 0)) | 0;
    this.low = (this.low + sign * wordAt(bytes, 4)) | 0;
  }
}

function wordAt(bytes: string, at: number): number {
  return (
    (bytes.charCodeAt(at) << 24) |
    (bytes.charCodeAt(at + 1) << 16) |
    (bytes.charCodeAt(at + 2) << 8) |
    bytes.charCodeAt(at + 3)
  );
}
