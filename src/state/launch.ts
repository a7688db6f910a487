import { chosenFile, expandPattern } from '../protocol/job-context.js';
import type { OutputStream } from '../protocol/output.js';
import type { JobText, Launch } from '../protocol/worker-messages.js';
import { workersOf } from './allocations.js';
import { sizeOf } from './demand.js';
import { type JobRecord, lineOf, nameOf, numberOf, splitId } from './job.js';
import type { Attempt, JobRow } from './rows.js';
import type { State } from './state.js';

export function textOf(state: State, row: JobRow): JobText {
  const { command, script, args, cwd } = row.spec;
  return { command, script, args, cwd, ...state.environmentOf(row) };
}

/** What one of an attempt's workers is told to start, but for its job's text. */
export function launchOf(job: JobRecord, attempt: Attempt, nodeRank = 0): Launch {
  const { row, progress } = job;
  const { output, error, truncate, attached, graceMs, warning } = row.spec;
  const { cpus, memoryBytes, queue } = sizeOf(row, attempt.resize);
  const share = attempt.allocations?.[nodeRank] ?? attempt;
  return {
    id: progress.id,
    attempt: attempt.number,
    name: nameOf(job),
    owner: row.owner,
    taskIndex: splitId(progress.id).task,
    taskLine: lineOf(job),
    cpus: share.cpus ?? cpus,
    memoryBytes: memoryBytes ?? undefined,
    gpus: [...share.gpus],
    timeLimitMs: attempt.timeLimitMs ?? undefined,
    output: chosenFile(output),
    error: chosenFile(error),
    number: numberOf(job),
    workers: workersOf(attempt),
    nodeRank,
    queue,
    truncate,
    attached,
    graceMs,
    warning,
  };
}

/** The file that the job's owner chose for a stream, if any. Relative to the account's home if the job has no `cwd`. */
export function outputFileOf(job: JobRecord, attempt: Attempt, stream: OutputStream): string | undefined {
  const { cwd, output, error } = job.row.spec;
  const pattern = chosenFile(stream === 'stdout' ? output : error);
  const path = pattern && expandPattern(pattern, launchOf(job, attempt));
  return path === undefined || cwd === undefined || path.startsWith('/') ? path : `${cwd}/${path}`;
}
