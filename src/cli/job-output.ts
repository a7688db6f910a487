import { XceError, type Client, type Job } from '../client/index.js';
import { hasEnded } from '../protocol/job-states.js';
import { limits } from '../protocol/limits.js';
import { copyOut, note } from './terminal/output.js';
import { outlasting } from './waiting.js';

export interface OutputFlags {
  readonly follow?: boolean;
  readonly attempt?: number;
  readonly tail?: number;
  /** Read the job's `--error` file. */
  readonly stderr?: boolean;
  readonly quiet?: boolean;
  readonly toStderr?: boolean;
}

async function* tasksOf(client: Client, id: string, { follow }: OutputFlags): AsyncGenerator<Job> {
  for (let after: string | undefined; ;) {
    const read = (): ReturnType<Client['listTasks']> => client.listTasks(id, { after, limit: limits.pageSize });
    const { jobs, next } = await (follow ? outlasting(read) : read());
    yield* jobs;
    if (next === null) return;
    after = next;
  }
}

function mayHaveOutput({ state, attempts }: Job, { follow, attempt }: OutputFlags): boolean {
  if (follow && attempt === undefined && state === 'pending') return true;
  return attempts.some((made) => made.attempt === (attempt ?? made.attempt));
}

/** The heading goes to stderr, so that stdout is the tasks' output alone. */
async function* headed(id: string, chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  let isFirst = true;
  for await (const chunk of chunks) {
    if (isFirst) note(`==> ${id} <==`);
    isFirst = false;
    yield chunk;
  }
}

/** Of one job or task. False if following had to pass over output that is gone, which it says on stderr. */
export async function copyJobOutput(
  client: Client,
  id: string,
  { follow, attempt, tail, stderr, toStderr }: OutputFlags,
  hasHeading = false,
): Promise<boolean> {
  let isWhole = true;
  function onOutputGone(lostAttempt: number, { message }: XceError): void {
    note(`the output of attempt ${lostAttempt} of job ${id} is gone: ${message}`);
    isWhole = false;
  }
  const chunks = client.logs(id, { follow, attempt, tail, stream: stderr ? 'stderr' : undefined, onOutputGone });
  await copyOut(hasHeading ? headed(id, chunks) : chunks, toStderr);
  return isWhole;
}

/** Task after task by index, never interleaved. One whose output is gone does not spare the rest; false says so. */
export async function copyArrayOutput(client: Client, id: string, flags: OutputFlags): Promise<boolean> {
  const { attempt, quiet } = flags;
  // Each read from such a worker would be retried for a long time.
  const unreachable = new Set<string | null>();
  let isWhole = true;
  for await (const task of tasksOf(client, id, flags)) {
    if (!mayHaveOutput(task, flags)) continue;
    // What a list says of a task that has not ended may be out of date by now.
    const worker = attempt === undefined && hasEnded(task.state) ? task.worker : null;
    if (worker !== null && unreachable.has(worker)) {
      note(`cannot show the output of ${task.id}: its worker ${worker} is unreachable`);
      continue;
    }
    try {
      if (!(await copyJobOutput(client, task.id, flags, !quiet))) isWhole = false;
    } catch (error) {
      if (!(error instanceof XceError && ['worker_unreachable', 'not_found'].includes(error.code))) throw error;
      note(`cannot show the output of ${task.id}: ${error.message}`);
      if (error.code === 'worker_unreachable') unreachable.add(worker);
      isWhole = false;
    }
  }
  return isWhole;
}
