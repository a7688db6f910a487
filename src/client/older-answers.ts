// An older cluster leaves out the fields that came later. They are filled in, so that the client's types hold for it too.
import type { OperationName } from '../protocol/operations.js';

type Answer = Record<string, unknown>;

const job = (answer: Answer): unknown =>
  Object.assign(answer, { args: answer.args ?? [], error: answer.error ?? null });

function worker(answer: Answer): void {
  for (const field of ['drainReason', 'fault', 'knownLevel', 'containment']) answer[field] ??= null;
}

const jobs = (answer: Answer): void => (answer.jobs as Answer[]).forEach(job);

const fillers: Partial<Record<OperationName, (answer: Answer) => unknown>> = {
  status: (answer) => Object.assign(answer, { level: answer.level ?? 1, healed: answer.healed ?? null }),
  getJob: job,
  awaitJob: job,
  cancel: job,
  hold: job,
  release: job,
  retry: job,
  update: job,
  listJobs: jobs,
  listTasks: jobs,
  drainWorker: worker,
  resumeWorker: worker,
  listWorkers: (answer) => (answer.workers as Answer[]).forEach(worker),
};

export function withLaterFields(operation: OperationName, answer: unknown): unknown {
  fillers[operation]?.(answer as Answer);
  return answer;
}
