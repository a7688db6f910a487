import { failure, type Failure } from '../../protocol/errors.js';
import type { OperationName, OutputOf } from '../../protocol/operations.js';
import type { Result } from '../../protocol/result.js';

/** Short, so that a frozen controller is soon given up on. An answer that keeps arriving may take longer. */
const silenceMs = 3000;

export type Answer<Name extends OperationName> = Promise<Result<OutputOf<Name>>>;

/** A GET, or with an idempotency key a POST. It never throws. */
export async function request<Name extends OperationName>(url: string, token: string, key?: string): Answer<Name> {
  const silence = new AbortController();
  let timer: ReturnType<typeof setTimeout> | undefined;
  function restartTimer(): void {
    clearTimeout(timer);
    timer = setTimeout(() => silence.abort(), silenceMs);
  }
  restartTimer();
  try {
    const response = await fetch(url, {
      method: key ? 'POST' : 'GET',
      headers: { authorization: `Bearer ${token}`, ...(key && { 'idempotency-key': key }) },
      signal: silence.signal,
    });
    const watched = new TransformStream<Uint8Array, Uint8Array>({
      transform(bytes, onward) {
        restartTimer();
        onward.enqueue(bytes);
      },
    });
    const body: unknown = await new Response(response.body?.pipeThrough(watched)).json();
    if (response.ok) return { ok: true, value: body as OutputOf<Name> };
    return { ok: false, error: (body as { error: Failure }).error };
  } catch {
    return { ok: false, error: failure('leader_unreachable', `${new URL(url).host} did not answer`) };
  } finally {
    clearTimeout(timer);
  }
}

/** `crypto.randomUUID` is missing from pages served over plain HTTP. */
export function freshKey(): string {
  return crypto.getRandomValues(new Uint32Array(4)).join('-');
}
