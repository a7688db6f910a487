import { limits } from '../../protocol/limits.js';
import type { OutputStream } from '../../protocol/output.js';
import { succeed, type Result } from '../../protocol/result.js';
import { jobPath, type Query } from '../route.js';
import type { Cluster } from './cluster.js';
import { Screen, type Row } from './screen.js';

const maxReadsAtOnce = 6;
/** A reader who is further behind than this skips ahead. */
const maxBacklogBytes = 4 * limits.outputChunkBytes;

export interface OutputSource {
  readonly id: string;
  readonly attempt: number;
  readonly stream: OutputStream;
}

/** The usual stream is left out, since release 1.0.0 knows no other. */
function queryOf({ attempt, stream }: OutputSource): Query {
  return { attempt: String(attempt), stream: stream === 'stdout' ? undefined : stream };
}

export interface Tail {
  readonly rows: readonly Row[];
  readonly isComplete: boolean;
}

/** Follows one attempt's output, and keeps only the end of it. */
export class OutputTail {
  private readonly screen = new Screen();
  private offset = 0;
  private isComplete = false;
  private isMidLine = false;

  constructor(
    private readonly cluster: Cluster,
    private readonly source: OutputSource,
  ) {}

  async advance(): Promise<Result<Tail>> {
    for (let reads = 0; reads < maxReadsAtOnce && !this.isComplete; reads++) {
      const query = { ...queryOf(this.source), offset: String(this.offset) };
      const answer = await this.cluster.read('readOutput', `${jobPath(this.source.id)}/output`, query);
      if (!answer.ok) return answer;
      const { data, size, ended } = answer.value;
      const bytes = Uint8Array.from(atob(data), (character) => character.charCodeAt(0));
      if (size - this.offset - bytes.length > 2 * maxBacklogBytes) this.skipTo(size - maxBacklogBytes);
      else if (bytes.length > 0) await this.show(bytes);
      this.isComplete = ended && this.offset >= size;
      if (this.offset >= size) break;
    }
    return succeed({ rows: this.screen.rows, isComplete: this.isComplete });
  }

  private skipTo(offset: number): void {
    this.offset = offset;
    this.isMidLine = true;
    this.screen.skip();
  }

  /** After a skip it starts with a whole line, or it might print half a character or half an escape sequence. */
  private show(bytes: Uint8Array): Promise<void> {
    const start = this.isMidLine ? bytes.findIndex((byte) => byte === 10 || byte === 13) + 1 : 0;
    this.isMidLine = false;
    this.offset += bytes.length;
    return this.screen.write(bytes.subarray(start));
  }
}

/** A link cannot carry the token, so the page fetches the log and hands it to the browser. */
export async function saveOutput(cluster: Cluster, source: OutputSource): Promise<Result<unknown>> {
  const { id, attempt, stream } = source;
  const log = await cluster.download(`${jobPath(id)}/logs`, queryOf(source));
  if (!log.ok) return log;
  const href = URL.createObjectURL(log.value);
  const download = `job-${id}.${attempt}${stream === 'stderr' ? '.stderr' : ''}.log`;
  Object.assign(document.createElement('a'), { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  return log;
}
