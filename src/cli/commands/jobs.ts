import { Option, type Command } from 'commander';
import { jobStates } from '../../protocol/job-states.js';
import { limits } from '../../protocol/limits.js';
import type { InputOf, OutputOf } from '../../protocol/operations.js';
import { clientCommand, readCommand, type ClientFlags } from '../client-command.js';
import { withCluster, type CommandContext } from '../context.js';
import { exitCodes } from '../failure.js';
import { integer, once } from '../input/values.js';
import { copyArrayOutput, copyJobOutput, type OutputFlags } from '../job-output.js';
import { jobDetails, jobLine, jobTable, taskTable } from '../terminal/job-views.js';
import { note } from '../terminal/output.js';
import { exitCodeOf, howToCancel, outlasting, waitFor } from '../waiting.js';

type Page = OutputOf<'listJobs'>;

interface PageFlags extends ClientFlags, Pick<InputOf<'listJobs'>, 'state' | 'after'> {
  readonly limit: number;
}

interface JobsFlags extends PageFlags, Pick<InputOf<'listJobs'>, 'queue' | 'owner'> {
  readonly newest?: boolean;
}

function listCommand(program: Command, usage: string, summary: string): Command {
  return readCommand(program, usage, summary)
    .addOption(new Option('--state <state>', 'only those in this state').choices(jobStates).argParser(once(jobStates)))
    .option('--limit <n>', 'list at most this many', integer(1), limits.pageSize)
    .option('--after <id>', 'go on from where an earlier list ended');
}

async function list(
  context: CommandContext,
  flags: PageFlags,
  read: (query: Pick<PageFlags, 'state' | 'after' | 'limit'>) => Promise<Page>,
  render: (jobs: Page['jobs']) => string[],
): Promise<void> {
  const all: Page = { jobs: [], next: flags.after ?? null };
  do {
    const limit = Math.min(flags.limit - all.jobs.length, limits.pageSize);
    const page = await read({ state: flags.state, limit, after: all.next ?? undefined });
    all.jobs.push(...page.jobs);
    all.next = page.next;
  } while (all.next !== null && all.jobs.length < flags.limit);
  context.show(all, ({ jobs }) => render(jobs));
  if (all.next !== null && !flags.json) note(`There may be more: add --after ${all.next}`);
}

async function listJobs(context: CommandContext, flags: JobsFlags): Promise<void> {
  const { client } = context;
  const { queue, owner, stale } = flags;
  const filter = { queue, owner, order: flags.newest ? 'newest' : 'oldest' } as const;
  await list(context, flags, (query) => client.listJobs({ ...filter, ...query }, { stale }), jobTable);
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
  const isWhole = await (array ? copyArrayOutput : copyJobOutput)(client, id, flags);
  if (!isWhole) process.exitCode = exitCodes.failed;
}

export function register(program: Command): void {
  listCommand(program, 'jobs', 'List jobs')
    .option('--queue <queue>', 'only jobs of this queue', once())
    .option('--owner <owner>', 'only jobs of this owner', once())
    .option('--newest', 'list the newest first')
    .action((flags: JobsFlags) => withCluster(flags, (context) => listJobs(context, flags)));

  listCommand(program, 'tasks <id>', "List an array's tasks").action((id: string, flags: PageFlags) =>
    withCluster(flags, (context) =>
      list(context, flags, (query) => context.client.listTasks(id, query, { stale: flags.stale }), taskTable),
    ),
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
