import { constants, deflateRawSync, inflateRawSync } from 'node:zlib';
import type { ProgressRow } from './rows.js';
import { largeRowLength, type Texts } from './table.js';

const tasksPerBox = 256;
/** Packing fewer would save too little. */
const minTasksPerPacking = 32;
/** How many ended tasks wait to be packed, so that their neighbours have time to end too. */
const maxWaitingTasks = 8192;

/** The rows of up to `tasksPerBox` neighbouring tasks. A change makes a new box, so a view can keep the old one. */
interface Box {
  /** A line for each slot, deflated. */
  readonly packed: string;
  /** A bit for each slot whose line still counts. */
  readonly slots: bigint;
}

function placeOf(id: string): { name: string; slot: number } {
  const start = id.indexOf('_') + 1;
  const index = Number(id.slice(start));
  return { name: `${id.slice(0, start)}${Math.floor(index / tasksPerBox)}`, slot: index % tasksPerBox };
}

function holds(box: Box | undefined, slot: number): box is Box {
  return box !== undefined && ((box.slots >> BigInt(slot)) & 1n) === 1n;
}

function unpack({ packed }: Box): string[] {
  return inflateRawSync(Buffer.from(packed, 'latin1')).toString().split('\n');
}

/**
 * The texts of tasks. Those of ended tasks are much alike and seldom read, so neighbours are compressed together, to
 * about a twentieth. They still count in full towards `--max-state`, since a retry unpacks them.
 */
export class TaskTexts implements Texts<string, ProgressRow> {
  private readonly loose = new Map<string, string>();
  private readonly boxes = new Map<string, Box>();
  private packedCount = 0;
  /** The ids of the loose tasks that have ended, by their box, the longest waiting first. */
  private readonly waiting = new Map<string, string[]>();
  private waitingCount = 0;
  /** Tasks are mostly read in order. */
  private lastOpened = { packed: '', lines: [''] };

  get size(): number {
    return this.loose.size + this.packedCount;
  }

  has(id: string): boolean {
    if (this.loose.has(id)) return true;
    const { name, slot } = placeOf(id);
    return holds(this.boxes.get(name), slot);
  }

  get(id: string): string | undefined {
    const text = this.loose.get(id);
    if (text !== undefined || this.packedCount === 0) return text;
    const { name, slot } = placeOf(id);
    const box = this.boxes.get(name);
    return holds(box, slot) ? this.linesOf(box)[slot] : undefined;
  }

  set(id: string, text: string, { end }: ProgressRow): void {
    const { name, slot } = placeOf(id);
    this.vacate(name, slot);
    this.loose.set(id, text);
    if (end === null) return;
    const ids = this.waiting.get(name);
    if (ids) ids.push(id);
    else this.waiting.set(name, [id]);
    if (++this.waitingCount > maxWaitingTasks) this.packOldest();
  }

  delete(id: string): void {
    if (this.loose.delete(id)) return;
    const { name, slot } = placeOf(id);
    this.vacate(name, slot);
  }

  view(): Iterable<string> {
    return textsOf([...this.loose.values()], [...this.boxes.values()]);
  }

  private linesOf(box: Box): readonly string[] {
    if (this.lastOpened.packed !== box.packed) this.lastOpened = { packed: box.packed, lines: unpack(box) };
    return this.lastOpened.lines;
  }

  private vacate(name: string, slot: number): void {
    const box = this.boxes.get(name);
    if (!holds(box, slot)) return;
    const slots = box.slots ^ (1n << BigInt(slot));
    if (slots === 0n) this.boxes.delete(name);
    else this.boxes.set(name, { packed: box.packed, slots });
    this.packedCount--;
  }

  /** A task that has been retried since it ended is packed too, which costs a little time and nothing else. */
  private packOldest(): void {
    const [[name, ids] = ['', []]] = this.waiting;
    this.waiting.delete(name);
    this.waitingCount -= ids.length;
    if (ids.length < minTasksPerPacking) return;
    const box = this.boxes.get(name);
    const lines = box ? unpack(box) : new Array<string>(tasksPerBox).fill('');
    let slots = box?.slots ?? 0n;
    for (const id of ids) {
      const text = this.loose.get(id);
      if (text === undefined || text.length >= largeRowLength) continue;
      const { slot } = placeOf(id);
      lines[slot] = text;
      slots |= 1n << BigInt(slot);
      this.loose.delete(id);
      this.packedCount++;
    }
    if (slots === 0n) return;
    const packed = deflateRawSync(lines.join('\n'), { level: constants.Z_BEST_SPEED }).toString('latin1');
    this.boxes.set(name, { packed, slots });
  }
}

function* textsOf(loose: readonly string[], boxes: readonly Box[]): Generator<string> {
  yield* loose;
  for (const box of boxes) yield* unpack(box).filter((_, slot) => holds(box, slot));
}
