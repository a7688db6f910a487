// An older cluster leaves out the fields that came later. They are filled in, so that the types hold for it too.
import { plainJob, noPolicy } from './later-fields.js';
import type { OperationName } from './operations.js';

type Answer = Record<string, unknown>;

const plainWorker = {
  drainReason: null,
  fault: null,
  knownLevel: null,
  containment: null,
  labels: [],
  gpuTypes: [],
  queues: [],
  holders: [],
};

function fillIn(answer: Answer, later: object): void {
  for (const [field, value] of Object.entries(structuredClone(later))) answer[field] ??= value;
}

/** A job, a queue and a worker are each known by a field that every release gives. */
function complete(answer: Answer): void {
  const workersOf = ({ worker }: Answer): unknown[] => (worker === null ? [] : [worker]);
  if ('submittedAt' in answer && !('nodes' in answer)) {
    fillIn(answer, { ...plainJob, number: parseInt(String(answer.id)), workers: workersOf(answer) });
    for (const attempt of answer.attempts as Answer[]) fillIn(attempt, { steps: 0, workers: workersOf(attempt) });
  }
  if ('paused' in answer && !('holders' in answer)) fillIn(answer, { ...noPolicy, holders: [] });
  if ('joinedAt' in answer && !('holders' in answer)) fillIn(answer, plainWorker);
}

export function withLaterFields(operation: OperationName, output: unknown): unknown {
  const answer = Object(output) as Answer;
  if (operation === 'status') return Object.assign({ level: 1, healed: null }, answer);
  const items =
    'submittedAt' in answer || 'joinedAt' in answer ? undefined : (answer.jobs ?? answer.workers ?? answer.queues);
  for (const item of Array.isArray(items) ? items : [answer]) complete(Object(item) as Answer);
  return output;
}
