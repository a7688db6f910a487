// A caller that runs in the job, on this worker, exchanges its ranks' bytes with the keeper itself, so that they flow
// with no controller. Each connection carries one call and its answer. Steps are still started through the leader.
import { chmodSync, chownSync, closeSync, mkdirSync, openSync, statSync } from 'node:fs';
import { createServer, type Server, type Socket } from 'node:net';
import { limits } from '../../protocol/limits.js';
import { stepSocketFolder, stepSocketIn, type AddressedCall, type StepPlace } from '../../protocol/step-socket.js';
import type { StepAnswer, StepCall } from '../../protocol/steps.js';

/** Further calls are turned away, and go through the leader. */
const maxConnections = 64;
const maxCallCharacters = 64 * 1024;

type Serve = (call: StepCall, reply: (answer: StepAnswer | undefined) => void) => void;

const isCount = (value: unknown): value is number => Number.isSafeInteger(value) && (value as number) >= 0;

/** The text is a job's, and the keeper carries no library of schemas. Throws unless it is a call for bytes, to this place. */
function parseCall(text: string, place: StepPlace): StepCall {
  const { id, attempt, worker, step, taken, input, waitMs = 0 } = JSON.parse(text) as AddressedCall;
  const isForHere = id === place.id && attempt === place.attempt && worker === place.worker;
  const isValid =
    [step, taken ?? 0, input?.offset ?? 0, waitMs].every(isCount) && typeof (input?.data ?? '') === 'string';
  if (!isForHere || !isValid) throw new Error('not a call for this socket');
  return {
    step,
    taken: taken ?? undefined,
    input: input ? { offset: input.offset ?? 0, data: input.data ?? '', isEnd: input.isEnd } : undefined,
    waitMs: Math.min(waitMs, limits.longPollMs),
  };
}

function answerOn(socket: Socket, place: StepPlace, serve: Serve): void {
  let text = '';
  socket.on('error', () => undefined).setEncoding('latin1');
  socket.on('data', (more: string) => (text += more).length > maxCallCharacters && socket.destroy());
  socket.on('end', () => {
    let call;
    try {
      call = parseCall(text, place);
    } catch {
      return void socket.destroy();
    }
    serve(call, (answer) => socket.end(answer ? JSON.stringify(answer) : ''));
  });
}

/** Lies beside an attempt's login file, and is open to the same account. */
export class StepSocket {
  private readonly server: Server;
  private readonly folder: number;
  private readonly connections = new Set<Socket>();

  constructor(loginPath: string, place: StepPlace, serve: Serve) {
    const { uid, gid } = statSync(loginPath);
    const folder = stepSocketFolder(loginPath);
    // The folder stays shut until the socket has its owner and mode.
    mkdirSync(folder, { mode: 0o700, recursive: true });
    this.folder = openSync(folder, 'r');
    this.server = createServer({ allowHalfOpen: true }, (socket) => {
      this.connections.add(socket.on('close', () => this.connections.delete(socket)));
      answerOn(socket, place, serve);
    });
    this.server.maxConnections = maxConnections;
    try {
      const path = stepSocketIn(this.folder);
      this.server.on('error', () => undefined).listen(path);
      chmodSync(path, 0o600);
      chownSync(path, uid, gid);
      chmodSync(folder, 0o755);
    } catch (error) {
      this.close();
      throw error;
    }
  }

  close(): void {
    for (const socket of this.connections) socket.destroy();
    // This removes the socket by its path, which needs the descriptor.
    this.server.close();
    closeSync(this.folder);
  }
}
