import { limits } from '../../protocol/limits.js';
import { refuse } from '../../protocol/result.js';

export const intakeFull = refuse('not_ready', 'the controller holds too many large requests; try again shortly');

/** The bytes of one request. */
export interface Holding {
  readonly owner: string;
  /** Drops a request that is still arriving. Absent once it is whole. */
  evict?: () => void;
}

/**
 * Bounds the bytes of requests that are arriving or waiting. Only bytes that have come count, and room is made by
 * dropping the uploads that have been silent longest, so one that stalls keeps nobody out.
 */
export class Intake {
  /** In the order in which they last grew. */
  private readonly held = new Map<Holding, number>();
  private readonly byOwner = new Map<string, number>();
  private totalBytes = 0;

  /** Whether the request may now have `bytes` in all. If so, `release` must follow. */
  hold(holding: Holding, bytes: number): boolean {
    // A request this small is not counted: the limits on connections and calls bound it, as they do headers.
    if (bytes <= limits.headerBytes) return true;
    this.release(holding);
    const { owner } = holding;
    const isOwnerFull = (): boolean => (this.byOwner.get(owner) ?? 0) + bytes > limits.intakeBytesPerOwner;
    const isFull = (): boolean => isOwnerFull() || this.totalBytes + bytes > limits.intakeBytes;
    for (const other of this.held.keys()) {
      if (!isFull()) break;
      if (!other.evict || (other.owner !== owner && isOwnerFull())) continue;
      this.release(other);
      other.evict();
    }
    if (isFull()) return false;
    this.held.set(holding, bytes);
    this.count(owner, bytes);
    return true;
  }

  release(holding: Holding): void {
    const bytes = this.held.get(holding);
    if (bytes === undefined) return;
    this.held.delete(holding);
    this.count(holding.owner, -bytes);
  }

  private count(owner: string, bytes: number): void {
    const owned = (this.byOwner.get(owner) ?? 0) + bytes;
    if (owned > 0) this.byOwner.set(owner, owned);
    else this.byOwner.delete(owner);
    this.totalBytes += bytes;
  }
}

const intakes = new WeakMap<object, Intake>();

/** HTTP and WebSocket requests to one service share its intake. */
export function intakeOf(service: object): Intake {
  const intake = intakes.get(service) ?? new Intake();
  intakes.set(service, intake);
  return intake;
}
