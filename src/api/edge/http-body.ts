import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import type { Cancel, Clock } from '../../ports/clock.js';
import { sizeLimit } from '../../protocol/limits.js';
import { refuse, succeed, type Result } from '../../protocol/result.js';
import type { Service } from '../contract.js';
import { intakeFull, intakeOf, type Holding } from './intake.js';

export const bodySilenceMs = 60_000;
const checkEveryMs = 5000;

/** Tells of each request whose body stops arriving. A body that keeps coming may take as long as it needs. */
export class BodyWatch {
  /** Only the last request on a socket can be incomplete. Each check drops the others, and closed sockets. */
  private readonly latest = new Map<Socket, { request: IncomingMessage; bytesRead: number; silentMs: number }>();
  private cancelCheck: Cancel | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly onSilence: (socket: Socket) => void,
  ) {}

  watch(request: IncomingMessage): void {
    this.latest.set(request.socket, { request, bytesRead: -1, silentMs: 0 });
    this.checkLater();
  }

  stop(): void {
    this.cancelCheck?.();
  }

  private checkLater(): void {
    this.cancelCheck ??= this.clock.after(checkEveryMs, () => this.check());
  }

  private check(): void {
    for (const [socket, watched] of this.latest) {
      watched.silentMs = socket.bytesRead === watched.bytesRead ? watched.silentMs + checkEveryMs : 0;
      watched.bytesRead = socket.bytesRead;
      const isAwaited = !watched.request.complete && !socket.destroyed;
      if (isAwaited && watched.silentMs < bodySilenceMs) continue;
      this.latest.delete(socket);
      if (isAwaited) this.onSilence(socket);
    }
    this.cancelCheck = undefined;
    if (this.latest.size > 0) this.checkLater();
  }
}

/** Chunks are joined into blocks of about this size, since even a one-byte chunk takes about 100 bytes of memory. */
const blockBytes = 16 * 1024;
const maxLooseChunks = 1024;

const tooLarge = refuse('too_large', sizeLimit);

export interface Body {
  readonly blocks: readonly Buffer[];
  readonly bytes: number;
}

export const noBody: Body = { blocks: [], bytes: 0 };

/**
 * Takes in a body in its owner's turns, and counts it as `holding`, which the caller must release. After a refusal the
 * rest is read and dropped: closing on a caller who is still sending would lose the answer.
 */
export function receiveBody(
  request: IncomingMessage,
  maxBytes: number,
  service: Service,
  holding: Holding,
): Promise<Result<Body>> {
  const { turns } = service;
  const party = { owner: holding.owner, connection: request.socket };
  let blocks: Buffer[] = [];
  let loose: Buffer[] = [];
  let [bytes, bytesInBlocks, isSettled] = [0, 0, false];

  return new Promise((resolve) => {
    function settle(result: Result<Body>): void {
      [blocks, loose, isSettled, holding.evict] = [[], [], true, undefined];
      resolve(result);
    }

    function add(chunk: Buffer): void {
      bytes += chunk.length;
      if (bytes > maxBytes) return settle(tooLarge);
      if (!intakeOf(service).hold(holding, bytes)) return settle(intakeFull);
      if (loose.push(chunk) < maxLooseChunks && bytes - bytesInBlocks < blockBytes) return;
      blocks.push(Buffer.concat(loose));
      [loose, bytesInBlocks] = [[], bytes];
    }

    holding.evict = () => settle(intakeFull);
    if (Number(request.headers['content-length']) > maxBytes) settle(tooLarge);
    request.on('data', (chunk: Buffer) => {
      if (!turns.isFree) request.pause();
      turns.take(party, () => {
        if (!isSettled) add(chunk);
        request.resume();
      });
    });
    request.on('end', () => turns.take(party, () => settle(succeed({ blocks: [...blocks, ...loose], bytes }))));
    request.on('error', (error) => settle(refuse('invalid', `the request could not be read: ${error.message}`)));
  });
}
