// What a terminal would show of some output. xterm.js interprets the bytes, and the page draws the rows as plain text.
import { Terminal, type IBuffer, type IBufferCell, type IMarker } from '@xterm/headless';

/** Wide, since a progress bar that wraps leaves a row behind each time it is drawn. The page wraps rows again. */
const columns = 500;
/** How far up a program can move the cursor. */
const liveRows = 50;
export const maxRows = 5000;

/** Text of one look. */
export interface Run {
  text: string;
  readonly look: Look;
}

export interface Look {
  /** CSS colours. */
  readonly ink: string | undefined;
  readonly paper: string | undefined;
  /** CSS classes. */
  readonly effects: string;
}

export interface Row {
  /** Consecutive, except where output was left out. */
  readonly number: number;
  readonly runs: readonly Run[];
  /** The next row holds more of the same line. */
  readonly isContinued: boolean;
}

/** The first 16 colours are the theme's. The rest are a cube of 6 × 6 × 6 and a ramp of greys. */
function paletteColour(index: number): string {
  if (index < 16) return `var(--ansi-${index % 8})`;
  const level = (step: number): number => (step === 0 ? 0 : 55 + 40 * step);
  const channels = [36, 6, 1].map((place) =>
    index < 232 ? level(Math.floor((index - 16) / place) % 6) : 8 + 10 * (index - 232),
  );
  return `rgb(${channels.join(' ')})`;
}

function colourOf(value: number, isPalette: boolean, isRgb: boolean): string | undefined {
  if (isRgb) return `#${value.toString(16).padStart(6, '0')}`;
  return isPalette ? paletteColour(value) : undefined;
}

const plain: Look = { ink: undefined, paper: undefined, effects: '' };

function lookOf(cell: IBufferCell): Look {
  if (cell.isAttributeDefault()) return plain;
  const ink = colourOf(cell.getFgColor(), cell.isFgPalette(), cell.isFgRGB());
  const paper = colourOf(cell.getBgColor(), cell.isBgPalette(), cell.isBgRGB());
  const effects = [
    cell.isBold() && 'bold',
    cell.isDim() && 'dim',
    cell.isItalic() && 'italic',
    cell.isUnderline() && 'underline',
    cell.isStrikethrough() && 'struck',
  ]
    .filter(Boolean)
    .join(' ');
  if (!cell.isInverse()) return { ink, paper, effects };
  return { ink: paper ?? 'var(--terminal)', paper: ink ?? 'var(--terminal-text)', effects };
}

function runsOf(buffer: IBuffer, y: number): Run[] {
  const line = buffer.getLine(y);
  const runs: Run[] = [];
  const cell = buffer.getNullCell();
  for (let x = 0, left = line?.translateToString(true).length ?? 0; left > 0 && line?.getCell(x, cell); x++) {
    // The second half of a wide character.
    if (cell.getWidth() === 0) continue;
    const [text, look, last] = [cell.getChars() || ' ', lookOf(cell), runs.at(-1)];
    if (last && last.look.ink === look.ink && last.look.paper === look.paper && last.look.effects === look.effects)
      last.text += text;
    else runs.push({ text, look });
    left -= text.length;
  }
  return runs;
}

export class Screen {
  /** The latest `maxRows`. A row that can no longer change stays the same object. */
  rows: readonly Row[] = [];
  private readonly terminal = new Terminal({
    cols: columns,
    rows: liveRows,
    scrollback: maxRows,
    convertEol: true,
    allowProposedApi: true,
    logLevel: 'off',
  });
  /** The rows that have scrolled out of the cursor's reach, and a marker that follows the last of them. */
  private settled: readonly Row[] = [];
  private lastSettled: IMarker | undefined;
  private nextNumber = 0;

  async write(bytes: Uint8Array): Promise<void> {
    await new Promise<void>((resolve) => this.terminal.write(bytes, resolve));
    const { active } = this.terminal.buffer;
    if (active.type === 'normal') this.settle(active);
    const live = this.read(active, active.baseY, active.length);
    const used = live.slice(0, live.findLastIndex(({ runs }) => runs.length > 0) + 1);
    this.rows = [...this.settled, ...used].slice(-maxRows);
  }

  /** Starts afresh, after output that was left out. */
  skip(): void {
    this.terminal.reset();
    this.lastSettled = undefined;
    this.forgetSettled();
  }

  private forgetSettled(): void {
    this.settled = [];
    this.nextNumber += liveRows + 1;
  }

  private settle(buffer: IBuffer): void {
    const marker = this.lastSettled;
    const isMarked = marker !== undefined && !marker.isDisposed;
    // So much came at once that the terminal dropped rows which we never saw.
    if (!isMarked && buffer.baseY >= maxRows) this.forgetSettled();
    const rows = this.read(buffer, isMarked ? marker.line + 1 : 0, buffer.baseY);
    this.settled = [...this.settled, ...rows].slice(-maxRows);
    this.nextNumber += rows.length;
    marker?.dispose();
    this.lastSettled = buffer.baseY > 0 ? this.terminal.registerMarker(-buffer.cursorY - 1) : undefined;
  }

  private read(buffer: IBuffer, from: number, to: number): Row[] {
    return Array.from({ length: to - from }, (_, index) => ({
      number: this.nextNumber + index,
      runs: runsOf(buffer, from + index),
      isContinued: from + index + 1 < buffer.length && buffer.getLine(from + index + 1)?.isWrapped === true,
    }));
  }
}
