import { Agent, request as sendRequest, type ClientRequest, type IncomingMessage } from 'node:http';
import { Agent as SecureAgent } from 'node:https';
import { Readable } from 'node:stream';
import { json } from 'node:stream/consumers';
import type { Clock } from '../../ports/clock.js';
import { errorCodes, messageOf, type Failure } from '../../protocol/errors.js';
import { refuse, succeed, type Result } from '../../protocol/result.js';
import type { Answer } from '../contract.js';
import type { Tls } from './context.js';
import type { Body } from './http-body.js';

/** Marks a request that has made its one hop. */
export const forwardedHeader = 'xce-forwarded';

/** Less than the leader's own limit, so that it does not close a socket just as we reuse it. */
const idleSocketMs = 30_000;

export interface Forward {
  readonly method: string;
  readonly url: string;
  readonly authorization: string | undefined;
  readonly key: string | undefined;
  readonly body: Body;
}

/** The leader's answer as it came. Parsing it only to print it again would hold up this controller. */
export class RelayedOutput {
  constructor(readonly chunks: readonly Buffer[]) {}

  parse(): unknown {
    return JSON.parse(Buffer.concat(this.chunks).toString());
  }
}

async function readAnswer(response: IncomingMessage): Promise<Result<Answer>> {
  const status = response.statusCode;
  if (status === 200 || status === 201) {
    const chunks: Buffer[] = [];
    for await (const chunk of response) chunks.push(chunk as Buffer);
    // A submit answers 201 if it is new and 200 if it is a repeat. Other operations make no use of `isRepeat`.
    return succeed({ output: new RelayedOutput(chunks), isRepeat: status === 200 });
  }
  const { error } = (await json(response)) as { error?: Failure };
  if (!error || !Object.hasOwn(errorCodes, error.code)) throw new Error(`HTTP ${status}`);
  return { ok: false, error };
}

/** Repeats HTTP requests to the leader, under the caller's own token. */
export class Forwarder {
  private readonly agent: Agent;

  constructor(
    private readonly clock: Clock,
    private readonly tls: Tls | undefined,
  ) {
    const options = { keepAlive: true, timeout: idleSocketMs };
    this.agent = tls ? new SecureAgent({ ...options, ca: tls.ca }) : new Agent(options);
  }

  async send(leader: string, forward: Forward, deadlineMs: number, signal?: AbortSignal): Promise<Result<Answer>> {
    const { method, url, authorization, key, body } = forward;
    const headers = {
      authorization,
      [forwardedHeader]: '1',
      'content-length': body.bytes,
      ...(key !== undefined && { 'idempotency-key': key }),
    };
    let mayHaveArrived = false;
    let request: ClientRequest | undefined;
    const cancelDeadline = this.clock.after(deadlineMs, () => request?.destroy(new Error(`${deadlineMs} ms passed`)));
    try {
      const response = await new Promise<IncomingMessage>((resolve, reject) => {
        request = sendRequest(
          `${this.tls ? 'https' : 'http'}://${leader}`,
          { method, path: url, headers, agent: this.agent, signal },
          resolve,
        );
        request.on('error', reject);
        request.on('socket', (socket) => {
          if (socket.connecting) socket.once(this.tls ? 'secureConnect' : 'connect', () => (mayHaveArrived = true));
          else mayHaveArrived = true;
        });
        if (body.blocks.length > 1) Readable.from(body.blocks).pipe(request);
        else request.end(body.blocks[0]);
      });
      return await readAnswer(response);
    } catch (error) {
      return mayHaveArrived
        ? refuse('leader_unreachable', `the leader at ${leader} did not answer (${messageOf(error)})`)
        : refuse('no_leader', `cannot reach the leader at ${leader} (${messageOf(error)})`);
    } finally {
      cancelDeadline();
    }
  }

  close(): void {
    this.agent.destroy();
  }
}
