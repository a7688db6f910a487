import { Lines, parseAroundLines, printAroundLines } from '../protocol/lines.js';
import { allAtOnce } from '../protocol/sliced.js';
import type { JobRow } from './rows.js';
import { largeRowLength, Table } from './table.js';

/** Only a submit, a launch and a listing read these. */
const bulkyFields = ['command', 'script', 'cwd', 'afterOk', 'afterFail', 'afterAny', 'afterStart'] as const;
const outlineBytes = 1500;
/** An outline keeps its range parsed. */
const bytesPerRangeCharacter = 16;

/**
 * One entry can touch hundreds of jobs, and a row can be megabytes long. So a large row is read through an outline,
 * which has the small fields at hand and goes back to the text only when a bulky one is asked for.
 */
export class JobTable extends Table<number, JobRow> {
  private readonly outlines = new Map<number, JobRow>();
  private outlinesBytes = 0;

  override get bytes(): number {
    return super.bytes + this.outlinesBytes;
  }

  override put(row: JobRow): void {
    this.store(
      row,
      printAroundLines(row.spec, (spec) => (spec === row.spec ? row : { ...row, spec })),
    );
  }

  override load(text: string): void {
    this.store(allAtOnce(parseAroundLines(text)) as JobRow, text);
  }

  override delete(id: number): void {
    super.delete(id);
    this.forgetOutline(id);
  }

  protected override readLarge(id: number): JobRow {
    return this.outlines.get(id) as JobRow;
  }

  protected override store(row: JobRow, text: string): void {
    super.store(row, text);
    this.forgetOutline(row.id);
    if (text.length < largeRowLength) return;
    this.outlines.set(row.id, outlineOf(row, text));
    this.outlinesBytes += bytesOfOutline(row);
  }

  private forgetOutline(id: number): void {
    const outline = this.outlines.get(id);
    if (outline && this.outlines.delete(id)) this.outlinesBytes -= bytesOfOutline(outline);
  }
}

function bytesOfOutline({ spec }: JobRow): number {
  return outlineBytes + bytesPerRangeCharacter * (spec.array?.range?.length ?? 0);
}

function outlineOf(row: JobRow, text: string): JobRow {
  const spec = { ...row.spec };
  const given = spec.array?.lines;
  const lines = given && (given instanceof Lines ? given : new Lines(JSON.stringify(given), given.length)).within(text);
  if (lines) spec.array = { ...spec.array, lines };
  if (text.length - (lines?.json.length ?? 0) >= largeRowLength) readOnDemand(spec, text);
  return { ...row, spec };
}

/** The parsed text is kept until the collector wants the room, since an array's tasks are launched one by one. */
function readOnDemand(spec: JobRow['spec'], text: string): void {
  let parsed: WeakRef<JobRow> | undefined;
  function whole(): JobRow {
    const row = parsed?.deref() ?? (allAtOnce(parseAroundLines(text)) as JobRow);
    parsed = new WeakRef(row);
    return row;
  }
  for (const field of bulkyFields)
    if (field in spec) Object.defineProperty(spec, field, { get: () => whole().spec[field] });
}
