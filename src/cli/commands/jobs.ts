import { Option, type Command } from 'commander';
import type { Client } from '../../client/index.js';
import { jobStates } from '../../protocol/job-states.js';
import { limits } from '../../protocol/limits.js';
import type { InputOf, OutputOf } from '../../protocol/operations.js';
import { integer } from '../input/values.js';
import { clientCommand, readCommand, reportCallFailure, withSession, writeCommand } from '../session.js';
import type { ClientFlags, Session } from '../session.js';
import { jobDetails, jobLine, jobTable } from '../terminal/job-views.js';
import { copyOut, note } from '../terminal/output.js';
import { exitCodeOf, howToCancel } from '../waiting.js';

interface ListFlags extends ClientFlags, Pick<InputOf<'listJobs'>, 'state' | 'queue' | 'owner' | 'after'> {
  readonly limit: number;
  readonly newest?: boolean;
}

interface LogsFlags extends ClientFlags {
  readonly follow?: boolean;
  readonly attempt?: number;
}

const controls = {
  cancel: 'Cancel jobs; a running one gets SIGTERM, then SIGKILL',
  hold: 'Keep pending jobs from starting',
  release: 'Let held jobs start',
} as const;

async function list(client: Client, flags: ListFlags): Promise<OutputOf<'listJobs'>> {
  const { state, queue, owner, stale } = flags;
  const order = flags.newest ? 'newest' : 'oldest';
  const jobs = [];
  for (let { after } = flags; ;) {
    const limit = Math.min(flags.limit - jobs.length, limits.pageSize);
    const page = await client.listJobs({ state, queue, owner, order, limit, after }, { stale });
    jobs.push(...page.jobs);
    if (page.next === null || jobs.length >= flags.limit) return { jobs, next: page.next };
    after = page.next;
  }
}

async function wait(session: Session, ids: string[]): Promise<void> {
  session.parting = howToCancel(ids);
  let firstFailure = 0;
  for (const id of ids) {
    const job = await session.client.wait(id);
    session.show(job, jobLine);
    firstFailure ||= exitCodeOf(job);
  }
  process.exitCode = firstFailure;
}

/** One job's refusal does not spare the others. */
async function control(session: Session, operation: keyof typeof controls, ids: string[]): Promise<void> {
  const results = await session.change((key) =>
    Promise.allSettled(ids.map((id) => session.client.call(operation, { id }, { key: `${key}/${id}` }))),
  );
  for (const result of results) {
    if (result.status === 'fulfilled') session.show(result.value, jobLine);
    else process.exitCode = reportCallFailure(result.reason, session.key);
  }
}

export function register(program: Command): void {
  readCommand(program, 'jobs', 'List jobs')
    .addOption(new Option('--state <state>', 'only jobs in this state').choices(jobStates))
    .option('--queue <queue>', 'only jobs of this queue')
    .option('--owner <owner>', 'only jobs of this owner')
    .option('--newest', 'list the newest first')
    .option('--limit <n>', 'list at most this many', integer(1), limits.pageSize)
    .option('--after <id>', 'go on from where an earlier list ended')
    .action((flags: ListFlags) =>
      withSession(flags, async (session) => {
        const page = await list(session.client, flags);
        session.show(page, ({ jobs }) => jobTable(jobs));
        if (page.next !== null && !flags.json) note(`There may be more: add --after ${page.next}`);
      }),
    );

  readCommand(program, 'show <id>', 'Show a job, and why it waits or ended').action((id: string, flags: ClientFlags) =>
    withSession(flags, async (session) => {
      session.show(await session.client.getJob(id, { stale: flags.stale }), jobDetails);
    }),
  );

  clientCommand(program, 'wait <ids...>', "Wait for jobs, and exit with the first failure's code").action(
    (ids: string[], flags: ClientFlags) => withSession(flags, (session) => wait(session, ids), { waits: true }),
  );

  clientCommand(program, 'logs <id>', "Print a job's output")
    .option('-f, --follow', 'go on until the job ends')
    .option('--attempt <n>', 'of this attempt (default: the latest)', integer(1))
    .action((id: string, flags: LogsFlags) =>
      withSession(flags, ({ client }) => copyOut(client.logs(id, { follow: flags.follow, attempt: flags.attempt }))),
    );

  for (const operation of Object.keys(controls) as (keyof typeof controls)[]) {
    writeCommand(program, `${operation} <ids...>`, controls[operation]).action((ids: string[], flags: ClientFlags) =>
      withSession(flags, (session) => control(session, operation, ids)),
    );
  }
}
