import { z } from 'zod';
import type { Witness } from '../protocol/log-entry.js';
import { allAtOnce } from '../protocol/sliced.js';
import { NewerFormat } from '../protocol/version.js';
import { Checksum } from './checksum.js';
import { witnessOf } from './digest.js';
import { State } from './state.js';
import type { AnyTable } from './table.js';

const chunkBytes = 256 * 1024;
const countersChunk = 'counters';
const countersSchema = z.object({ nextJobId: z.int().min(1), lastEventLsn: z.int().optional() });

/** The state as of one moment, in chunks: a table's name, then some of its rows, one a line. */
export class StateView {
  /** The witness from the tables' running checksums, to compare with `recomputed`. */
  readonly witness: Witness;
  private readonly counters: z.infer<typeof countersSchema>;
  private readonly tables: Map<string, { readonly texts: Iterable<string>; readonly checksum: Checksum; size: number }>;
  private readonly chunks = this.generateChunks();

  constructor(state: State) {
    this.witness = witnessOf(state);
    this.counters = { nextJobId: state.nextJobId, lastEventLsn: state.lastEventLsn };
    this.tables = new Map(
      [...state.tables].map(([name, table]) => [name, { texts: table.view(), checksum: new Checksum(), size: 0 }]),
    );
  }

  next(): string | undefined {
    return this.chunks.next().value;
  }

  /** The witness computed afresh from the rows. It is complete only once `next` has returned undefined. */
  recomputed(): Witness {
    return witnessOf({ appliedLsn: this.witness.lsn, nextJobId: this.counters.nextJobId, tables: this.tables });
  }

  private *generateChunks(): Generator<string, undefined> {
    yield `${countersChunk}\n${JSON.stringify(this.counters)}`;
    for (const [name, table] of this.tables) {
      let chunk = name;
      for (const text of table.texts) {
        table.checksum.add(text);
        // A chunk with no rows is a pause, in which heartbeats get their turn.
        if (table.checksum.isBehind) for (const steps = table.checksum.catchUp(); !steps.next().done;) yield name;
        table.size++;
        chunk += `\n${text}`;
        if (chunk.length < chunkBytes) continue;
        yield chunk;
        chunk = name;
      }
      if (chunk !== name) yield chunk;
    }
  }
}

/** Long rows are hashed as they come, or all that work would fall on the digest at the end. */
function loadRows(table: AnyTable, texts: readonly string[]): void {
  for (const text of texts) table.load(text);
  allAtOnce(table.checksum.catchUp());
}

/** Builds a state from a view's chunks. Its digest comes from the rows as they arrive. */
export class StateLoader {
  private readonly state = new State();
  private counters: Partial<z.infer<typeof countersSchema>> = {};

  /** Throws on a chunk that it cannot read. */
  add(chunk: string): void {
    const [name = '', ...texts] = chunk.split('\n');
    const table = this.state.tables.get(name);
    if (table) loadRows(table, texts);
    else if (name === countersChunk) this.counters = countersSchema.parse(JSON.parse(texts.join()));
    else
      throw new NewerFormat(
        `a snapshot holds the table ${JSON.stringify(name.slice(0, 40))}, which this xce does not know; upgrade xce`,
      );
  }

  finish(appliedLsn: number): State {
    const { nextJobId = 1, lastEventLsn = appliedLsn } = this.counters;
    Object.assign(this.state, { appliedLsn, nextJobId, lastEventLsn });
    this.state.index.sortEnded();
    return this.state;
  }
}
