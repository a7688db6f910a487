import type { ErrorCode } from '../protocol/errors.js';
import { chosenFile } from '../protocol/job-context.js';
import { hasEnded } from '../protocol/job-states.js';
import type { InputOf, OutputOf } from '../protocol/operations.js';
import { type Refusal, refuse, succeed } from '../protocol/result.js';
import type { StepAnswer } from '../protocol/steps.js';
import { workersOf } from '../state/allocations.js';
import type { HeldAttempt } from '../state/indexes/loads.js';
import { attemptNumber } from '../state/job.js';
import { outputFileOf } from '../state/launch.js';
import { noSuchJob } from '../state/missing.js';
import type { DirectHandler } from './handler-kinds.js';

// The calls that the leader passes on to a worker.

export const readOutput: DirectHandler<InputOf<'readOutput'>, OutputOf<'readOutput'>> = (input, exchange, reply) => {
  const { controller } = exchange;
  const { id, offset = 0, stream = 'stdout' } = input;
  const job = controller.state.job(id);
  if (!job) return noSuchJob(controller.state, id);
  const { row, progress } = job;
  if (!exchange.maySeeInside(row.owner)) return refuse('forbidden', `the output of job ${id} is ${row.owner}'s`);
  if (progress.array) return refuse('invalid', `job ${id} is an array, and each of its tasks has its own output`);
  if (stream === 'stderr' && chosenFile(row.spec.error) === undefined)
    return refuse('invalid', `job ${id} has no file of its own for stderr, which is with the rest of its output`);
  const attempt = input.attempt ?? progress.attempts.at(-1)?.number ?? 1;
  const made = progress.attempts.find(({ number }) => number === attempt);
  if (!made && attempt !== attemptNumber(progress)) return refuse('not_found', `job ${id} has no attempt ${attempt}`);
  const ended = made ? made.end !== null : hasEnded(progress.state);
  if (!made || made.startedAt === null) return succeed({ data: '', size: 0, attempt, ended });
  const file = outputFileOf(job, made, stream);
  const unread = (code: ErrorCode, message: string): Refusal =>
    refuse(code, file === undefined || message.includes(file) ? message : `${message}; the job wrote to ${file}`);
  if (!controller.state.workers.has(made.worker))
    return unread('not_found', `the worker ${made.worker}, which had the output, is no longer in the cluster`);
  controller.readOutput(made.worker, { id: progress.id, attempt, offset, stream }, (chunk) =>
    reply(chunk.ok ? succeed({ ...chunk.value, attempt, ended }) : unread(chunk.error.code, chunk.error.message)),
  );
  return undefined;
};

/**
 * A worker still gives out what an attempt's steps have printed after that attempt has ended. So only one that is both
 * through with the attempt and has nothing to say makes the step's end final, which `conflict` tells the caller.
 */
export const callStep: DirectHandler<InputOf<'callStep'>, StepAnswer> = (
  { id, attempt: number, worker, ...call },
  exchange,
  reply,
) => {
  const { controller } = exchange;
  // Read now: by the time of the answer a failed disk may have left the controller with an empty state.
  const { state } = controller;
  const job = state.job(id);
  if (!job) return noSuchJob(state, id);
  const { row, progress } = job;
  if (!exchange.maySeeInside(row.owner)) return refuse('forbidden', `job ${id} belongs to ${row.owner}`);
  const attempt = progress.attempts.find((made) => made.number === number);
  if (!attempt || !workersOf(attempt).includes(worker) || call.step > (attempt.steps ?? 0))
    return refuse('conflict', `job ${id} has no step ${call.step} of attempt ${number} on ${worker}`);
  const held = (): HeldAttempt | undefined => {
    const found = state.index.workers.get(worker)?.attempts.get(progress.id);
    return found?.attempt.number === number ? found : undefined;
  };
  const start = held()?.isWanted ? call.start : undefined;
  controller.callStep(worker, { id: progress.id, attempt: number }, { ...call, start }, (result) => {
    if (result.ok && result.value) return reply(succeed(result.value));
    const isSilent = result.ok || result.error.code === 'worker_unreachable';
    if (!isSilent) return reply(result);
    // After a failover, a worker that is not lost has not come back yet, and may have the last of the output.
    const mayReturn = !result.ok && state.index.workers.get(worker)?.row.lostAt === null;
    if (held() || mayReturn)
      reply(result.ok ? refuse('worker_unreachable', `the worker ${worker} cannot start the step yet`) : result);
    else reply(refuse('conflict', `job ${id} no longer runs on ${worker}`));
  });
  return undefined;
};
