import type { IncomingMessage } from 'node:http';
import type { Clock } from '../../ports/clock.js';
import { sizeLimit } from '../../protocol/limits.js';
import { refuse, succeed, type Result } from '../../protocol/result.js';
import type { Service } from '../contract.js';
import { intakeFull, intakeOf, type Holding } from './intake.js';

export const bodySilenceMs = 60_000;
const checkEveryMs = 5000;

/** Calls `onSilence` if a request's body stops arriving. A body that keeps coming may take as long as it needs. */
export function watchBody(request: IncomingMessage, clock: Clock, onSilence: () => void): void {
  const { headers, socket } = request;
  if (headers['content-length'] === undefined && headers['transfer-encoding'] === undefined) return;
  let { bytesRead } = socket;
  let silentMs = 0;
  let cancel = clock.after(checkEveryMs, check);
  function check(): void {
    if (request.complete || socket.destroyed) return;
    silentMs = socket.bytesRead === bytesRead ? silentMs + checkEveryMs : 0;
    bytesRead = socket.bytesRead;
    if (silentMs >= bodySilenceMs) onSilence();
    else cancel = clock.after(checkEveryMs, check);
  }
  request.once('close', () => cancel());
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
