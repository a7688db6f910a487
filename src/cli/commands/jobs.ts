import type { Command } from 'commander';
import type { Job } from '../../protocol/jobs.js';
import { limits } from '../../protocol/limits.js';
import type { InputOf } from '../../protocol/operations.js';
import { clientCommand, type ClientFlags, readCommand } from '../client-command.js';
import { type CommandContext, isUnknownToCluster, withCluster } from '../context.js';
import { exitCodes } from '../failure.js';
import { integer } from '../input/values.js';
import { copyArrayOutput, copyJobOutput, type OutputFlags } from '../job-output.js';
import {
  type FilterFlags,
  type Page,
  type PageReader,
  queryOf,
  readPages,
  statesQuery,
  withFilters,
  withTaskFilters,
} from '../job-search.js';
import { jobDetails, jobLine, jobTable, taskTable } from '../terminal/job-views.js';
import { note, print } from '../terminal/output.js';
import { exitCodeOf, explainWaits, howToCancel, outlasting, waitFor } from '../waiting.js';

/** How many ended jobs a terminal is shown after the live ones. */
const lastEndedShown = 20;

interface ListFlags extends ClientFlags, FilterFlags {
  readonly limit?: number;
  readonly after?: string;
  readonly newest?: boolean;
  readonly all?: boolean;
}

function listCommand(program: Command, usage: string, summary: string): Command {
  return readCommand(program, usage, summary)
    .option('--limit <n>', `list at most this many (default: ${limits.pageSize})`, integer(1))
    .option('--after <id>', 'go on from where an earlier list ended');
}

async function list(
  context: CommandContext,
  flags: ListFlags,
  read: PageReader,
  render: (jobs: Job[]) => string[],
): Promise<void> {
  const all = await readPages(read, flags.limit ?? limits.pageSize, flags.after);
  context.show(all, ({ jobs }) => render(jobs));
  if (all.next !== null && !flags.json) note(`There may be more: add --after ${all.next}`);
}

/** What runs, what waits, and then what ended last. False if the cluster is too old to say. */
async function listForPerson({ client }: CommandContext, flags: ListFlags): Promise<boolean> {
  const read = (query: InputOf<'listJobs'>, most: number): Promise<Page> =>
    readPages((page) => client.listJobs({ ...queryOf(flags), ...query, ...page }, { stale: flags.stale }), most);
  try {
    const pages = await Promise.all([
      read({ states: ['starting', 'running'] }, limits.pageSize),
      read({ state: 'pending' }, limits.pageSize),
      read({ order: 'ended' }, lastEndedShown),
    ]);
    // A job may have moved on between two of the lists.
    print(jobTable([...new Map(pages.flatMap(({ jobs }) => jobs).map((job) => [job.id, job])).values()]));
    if (pages.some(({ next }) => next !== null)) note('There are more: add --all, or --state.');
    return true;
  } catch (error) {
    if (isUnknownToCluster(error)) return false;
    throw error;
  }
}

async function listJobs(context: CommandContext, flags: ListFlags): Promise<void> {
  const { client } = context;
  const { queue, stale, json, state, since, limit, after, newest, all } = flags;
  const isPlain = process.stdout.isTTY && (json ?? state ?? since ?? limit ?? after ?? newest ?? all) === undefined;
  const query = { ...queryOf(flags), order: newest ? 'newest' : 'oldest' } as const;
  if (!isPlain || !(await listForPerson(context, flags)))
    await list(context, flags, (page) => client.listJobs({ ...query, ...page }, { stale }), jobTable);
  // It is no error, since a deleted queue's jobs can still be listed.
  if (queue !== undefined && !(await client.listQueues({ stale })).queues.some(({ name }) => name === queue))
    note(`There is no queue ${queue} now; \`xce queues list\` shows those that exist.`);
}

async function wait(context: CommandContext, ids: string[]): Promise<void> {
  context.parting = howToCancel(ids);
  // A mistyped id must not wait to be found behind a long job.
  await Promise.all(ids.slice(1).map((id) => outlasting(() => context.client.call('awaitJob', { id }))));
  let firstFailure = 0;
  for (const [ended, id] of ids.entries()) {
    const job = await waitFor(context.client, id, { ended, total: ids.length });
    context.show(job, jobLine);
    firstFailure ||= exitCodeOf(job);
  }
  process.exitCode = firstFailure;
}

async function logs({ client }: CommandContext, id: string, flags: OutputFlags): Promise<void> {
  const { follow } = flags;
  const { array, startedAt } = await (follow ? outlasting(() => client.getJob(id)) : client.getJob(id));
  if (array && !follow && startedAt === null) return;
  const stopExplaining = follow && startedAt === null && !flags.quiet ? explainWaits(client, id) : undefined;
  const isWhole = await (array ? copyArrayOutput : copyJobOutput)(client, id, flags);
  stopExplaining?.();
  if (!isWhole) process.exitCode = exitCodes.failed;
}

export function register(program: Command): void {
  withFilters(listCommand(program, 'jobs', 'List jobs; on a terminal, the live ones and then the last to end'))
    .option('--all', 'list them all by id, as for a program')
    .option('--newest', 'list the newest first')
    .action((flags: ListFlags) => withCluster(flags, (context) => listJobs(context, flags)));

  withTaskFilters(listCommand(program, 'tasks <id>', "List an array's tasks")).action((id: string, flags: ListFlags) =>
    withCluster(flags, (context) => {
      const query = { ...statesQuery(flags.state), worker: flags.worker };
      return list(
        context,
        flags,
        (page) => context.client.listTasks(id, { ...query, ...page }, { stale: flags.stale }),
        taskTable,
      );
    }),
  );

  readCommand(program, 'show <id>', 'Show a job, or a task such as 12_3, and why it waits or ended').action(
    (id: string, flags: ClientFlags) =>
      withCluster(flags, async (context) => {
        context.show(await context.client.getJob(id, { stale: flags.stale }), jobDetails);
      }),
  );

  clientCommand(program, 'wait <ids...>', "Wait for jobs or tasks, and exit with the first failure's code").action(
    (ids: string[], flags: ClientFlags) => withCluster(flags, (context) => wait(context, ids), { waits: true }),
  );

  clientCommand(program, 'logs <id>', "Print the output of a job, a task, or an array's tasks in order")
    .option('-f, --follow', 'go on until the job ends')
    .option('--attempt <n>', 'of this attempt (default: the latest)', integer(1))
    .option('-n, --tail <lines>', 'begin this many lines before the end', integer(0))
    .option('--stderr', "print the job's --error file")
    .option('-q, --quiet', "do not name each of an array's tasks on stderr")
    .action((id: string, flags: ClientFlags & OutputFlags) =>
      withCluster(flags, (context) => logs(context, id, flags)),
    );
}
