import { limits } from '../../protocol/limits.js';
import type { Result } from '../../protocol/result.js';
import type { Cluster } from './cluster.js';

const maxTailBytes = limits.outputChunkBytes;

export interface Tail {
  readonly text: string;
  readonly isCut: boolean;
  readonly isComplete: boolean;
}

/** Follows one attempt's output, and keeps only the end of it. */
export class OutputTail {
  private tail: Tail = { text: '', isCut: false, isComplete: false };
  private offset = 0;
  private decoder = new TextDecoder();

  constructor(
    private readonly cluster: Cluster,
    private readonly id: string,
    private readonly attempt: number,
  ) {}

  async advance(): Promise<Result<Tail>> {
    if (this.tail.isComplete) return { ok: true, value: this.tail };
    const path = `/jobs/${encodeURIComponent(this.id)}/output?attempt=${this.attempt}&offset=${this.offset}`;
    const answer = await this.cluster.call<'readOutput'>(path);
    if (!answer.ok) return answer;

    const { data, size, ended } = answer.value;
    const bytes = Uint8Array.from(atob(data), (character) => character.charCodeAt(0));
    this.offset += bytes.length;
    const isComplete = ended && this.offset >= size;
    const text = this.tail.text + this.decoder.decode(bytes, { stream: !isComplete });
    const value = { text: text.slice(-maxTailBytes), isCut: this.tail.isCut || size > maxTailBytes, isComplete };
    this.tail = value;
    if (size - this.offset > maxTailBytes) this.skipTo(size - maxTailBytes);
    return { ok: true, value };
  }

  private skipTo(offset: number): void {
    this.offset = offset;
    this.decoder = new TextDecoder();
    this.tail = { ...this.tail, text: '' };
  }
}
