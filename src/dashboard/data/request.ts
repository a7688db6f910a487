import { failure, type Failure } from '../../protocol/errors.js';
import { withLaterFields } from '../../protocol/older-answers.js';
import type { OperationName, OutputOf } from '../../protocol/operations.js';
import type { Result } from '../../protocol/result.js';

/** Short, so that a frozen controller is soon given up on. An answer that keeps arriving may take longer. */
const readSilenceMs = 3000;
/** Giving up on a command or a download costs more than waiting. */
const patientSilenceMs = 15_000;

export type Answer<Name extends OperationName> = Promise<Result<OutputOf<Name>>>;

export interface Command {
  readonly key: string;
  readonly input: object;
}

/** Never throws. */
async function exchange<Value>(
  url: string,
  init: RequestInit,
  silenceMs: number,
  read: (body: Response) => Promise<Value>,
): Promise<Result<Value>> {
  const silence = new AbortController();
  let timer: ReturnType<typeof setTimeout> | undefined;
  function restartTimer(): void {
    clearTimeout(timer);
    timer = setTimeout(() => silence.abort(), silenceMs);
  }
  restartTimer();
  try {
    const response = await fetch(url, { ...init, signal: silence.signal });
    const watched = new TransformStream<Uint8Array, Uint8Array>({
      transform(bytes, onward) {
        restartTimer();
        onward.enqueue(bytes);
      },
    });
    const body = new Response(response.body?.pipeThrough(watched));
    if (response.ok) return { ok: true, value: await read(body) };
    // A proxy's own error is not of this shape, and counts as no answer.
    const { code, message, retriable, outcome } = ((await body.json()) as { error: Failure }).error;
    return { ok: false, error: { code, message, retriable, outcome } };
  } catch {
    return { ok: false, error: failure('leader_unreachable', `${new URL(url).host} did not answer`) };
  } finally {
    clearTimeout(timer);
  }
}

/** During an upgrade the answer may come from an older release than the page. */
export function get<Name extends OperationName>(name: Name, url: string, token: string): Answer<Name> {
  const read = async (body: Response): Promise<OutputOf<Name>> =>
    withLaterFields(name, await body.json()) as OutputOf<Name>;
  return exchange(url, { headers: { authorization: `Bearer ${token}` } }, readSilenceMs, read);
}

export function getFile(url: string, token: string): Promise<Result<Blob>> {
  return exchange(url, { headers: { authorization: `Bearer ${token}` } }, patientSilenceMs, (body) => body.blob());
}

export function post(url: string, token: string, { key, input }: Command): Promise<Result<unknown>> {
  const headers = { authorization: `Bearer ${token}`, 'idempotency-key': key };
  const init = { method: 'POST', headers, body: JSON.stringify(input) };
  return exchange(url, init, patientSilenceMs, (body) => body.json());
}

/** `crypto.randomUUID` is missing from pages served over plain HTTP. */
export function freshKey(): string {
  return crypto.getRandomValues(new Uint32Array(4)).join('-');
}
