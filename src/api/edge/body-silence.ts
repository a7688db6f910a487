import type { IncomingMessage } from 'node:http';
import type { Clock } from '../../ports/clock.js';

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
