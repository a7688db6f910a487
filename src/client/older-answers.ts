// An older cluster leaves out the fields that came later. They are filled in, so that the client's types hold for it too.
import type { OperationName } from '../protocol/operations.js';

type Answer = Record<string, unknown>;

const laterOfWorker = ['drainReason', 'fault', 'knownLevel', 'containment'];

/** A job and a worker are each known by a field that every release gives. */
function fillIn(answer: Answer): void {
  if ('submittedAt' in answer) Object.assign(answer, { args: answer.args ?? [], error: answer.error ?? null });
  if ('joinedAt' in answer) for (const field of laterOfWorker) answer[field] ??= null;
}

export function withLaterFields(operation: OperationName, output: unknown): unknown {
  const answer = Object(output) as Answer;
  if (operation === 'status') return Object.assign({ level: 1, healed: null }, answer);
  const items = answer.jobs ?? answer.workers;
  for (const item of Array.isArray(items) ? items : [answer]) fillIn(Object(item) as Answer);
  return output;
}
