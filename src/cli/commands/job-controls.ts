import { type Command, Option } from 'commander';
import { XceError } from '../../client/error.js';
import type { Client, Job } from '../../client/index.js';
import type { JobState } from '../../protocol/job-states.js';
import type { JobUpdate } from '../../protocol/jobs.js';
import { parseSignal, type SignalTarget, signalTargets } from '../../protocol/signals.js';
import { type ClientFlags, writeCommand } from '../client-command.js';
import { type CommandContext, reportCallFailure, withCluster } from '../context.js';
import { UsageError } from '../failure.js';
import { gpuRequest, idsIn } from '../input/job-values.js';
import { outlastOwnStop } from '../input/own-process.js';
import { futureMoment } from '../input/moment.js';
import { cpuCount, integer, lifted, orNone, positiveDuration, positiveSize, priority } from '../input/values.js';
import { type FilterFlags, hasFilter, queryOf, readPages, statesQuery, withFilters } from '../job-search.js';
import { jobLine, termsLine } from '../terminal/job-views.js';
import { note } from '../terminal/output.js';

/** How many changes are in flight at once. */
const batchSize = 256;

type Send = (client: Client, id: string, options: { key: string }) => Promise<Job>;

interface UpdateFlags extends ClientFlags, Pick<JobUpdate, 'priority' | 'cpus' | 'queue' | 'name'> {
  readonly timeLimit?: number | 'none';
  readonly maxRunning?: number | 'none';
  readonly memory?: number | 'none';
  readonly gpus?: ReturnType<typeof gpuRequest>;
  readonly begin?: string;
}

const live: JobState[] = ['pending', 'starting', 'running'];

/** Each with the states that it looks in when it is given filters, and which of the jobs there it can act on. */
const controls = {
  cancel: {
    summary: 'Cancel jobs or tasks; a running one gets SIGTERM, then SIGKILL',
    states: live,
    suits: () => true,
  },
  hold: {
    summary: "Keep pending jobs or tasks, or an array's remaining tasks, from starting",
    states: live,
    suits: (job) => (job.tasks?.pending ?? Number(job.state === 'pending')) > 0,
  },
  release: {
    summary: 'Let held jobs or tasks start',
    states: live,
    // An array's reason says nothing of tasks that are held singly.
    suits: (job) => job.reason === 'held' || (job.tasks?.pending ?? 0) > 0,
  },
  retry: {
    summary: "Run failed or cancelled jobs or tasks again, or an array's failed tasks",
    states: ['failed'],
    suits: () => true,
  },
} satisfies Record<string, { summary: string; states: JobState[]; suits(job: Job): boolean }>;

type Control = keyof typeof controls;

/** One job's refusal does not spare the others. */
async function changeEach(
  context: CommandContext,
  ids: readonly string[],
  send: Send,
  render = jobLine,
): Promise<void> {
  for (let first = 0; first < ids.length; first += batchSize) {
    const results = await context.change((key) =>
      Promise.allSettled(
        ids.slice(first, first + batchSize).map((id) => send(context.client, id, { key: `${key}/${id}` })),
      ),
    );
    for (const result of results) {
      if (result.status === 'fulfilled') context.show(result.value, render);
      else process.exitCode = reportCallFailure(result.reason, context.key);
    }
    // An outage would only be waited out again for each batch.
    if (
      results.some(
        (result) => result.status === 'rejected' && result.reason instanceof XceError && result.reason.retriable,
      )
    )
      return;
  }
}

/** Of an array that matches by `--state` or `--worker`, only the tasks that match too. A user's own jobs only, unless she names an owner. */
async function findIds(client: Client, control: Control, flags: FilterFlags): Promise<string[]> {
  const { states, suits }: { states: JobState[]; suits(job: Job): boolean } = controls[control];
  const { owner, role } = await client.call('whoAmI', {});
  const { worker, state: wanted = states } = flags;
  const isByTask = (flags.state ?? worker) !== undefined && control !== 'release';
  const query = queryOf({
    ...flags,
    owner: flags.owner ?? (role === 'admin' ? undefined : owner),
    state: isByTask ? [...new Set([...wanted, ...live])] : wanted,
  });
  const ids: string[] = [];
  for (const job of (await readPages((page) => client.listJobs({ ...query, ...page }), Infinity)).jobs) {
    const matches = (one: Job): boolean =>
      wanted.includes(one.state) && suits(one) && (worker === undefined || one.workers.includes(worker));
    const count = wanted.reduce((sum, state) => sum + (job.tasks?.[state] ?? 0), 0);
    if (!job.array) ids.push(...(matches(job) ? [job.id] : []));
    else if (!isByTask || (worker === undefined && count === job.array.size)) ids.push(...(suits(job) ? [job.id] : []));
    else if (count > 0) {
      const tasks = await readPages(
        (page) => client.listTasks(job.id, { ...statesQuery(wanted), worker, ...page }),
        Infinity,
      );
      for (const task of tasks.jobs) if (matches(task)) ids.push(task.id);
    }
  }
  return ids;
}

function control(name: Control, given: string[], flags: ClientFlags & FilterFlags, send: Send): Promise<void> {
  if (given.length > 0 === hasFilter(flags))
    throw new UsageError('give either ids, such as 12 or 12_[5-9], or filters, such as --name');
  const ids = given.flatMap(idsIn);
  return withCluster(flags, async (context) => {
    const found = given.length > 0 ? ids : await findIds(context.client, name, flags);
    if (found.length === 0) note('No job matches.');
    await changeEach(context, found, send);
  });
}

function withUpdateOptions(command: Command): Command {
  return command
    .option('--priority <n>', 'a higher one starts first', priority)
    .option('--time-limit <duration>', 'for each attempt, running ones too, or "none"', orNone(positiveDuration))
    .option('--max-running <n>', `how many of an array's tasks may run at once, or "none"`, orNone(integer(1)))
    .option('--cpus <n>', 'CPUs to reserve', cpuCount)
    .option('--memory <size>', 'memory to reserve, or "none"', orNone(positiveSize))
    .option('--gpus <n>', 'GPUs to reserve, as N or TYPE:N', gpuRequest)
    .option('--begin <when>', 'do not start before this; "now" lifts it', (text) => futureMoment(text));
}

function changesOf({
  priority,
  timeLimit,
  maxRunning,
  cpus,
  memory,
  gpus,
  queue,
  name,
  begin,
}: UpdateFlags): JobUpdate {
  const limits = { timeLimitMs: lifted(timeLimit), maxRunning: lifted(maxRunning), memoryBytes: lifted(memory) };
  return {
    priority,
    ...limits,
    cpus,
    ...(gpus && { gpus: gpus.gpus, gpuType: gpus.gpuType ?? null }),
    queue,
    name,
    beginAt: begin,
  };
}

function update(ids: string[], flags: UpdateFlags): Promise<void> {
  const changes = changesOf(flags);
  if (Object.values(changes).every((value) => value === undefined))
    throw new UsageError('there is nothing to change; give --priority, --time-limit or another of the flags in --help');
  const task = ids.find((id) => id.includes('_'));
  if (task) throw new UsageError(`${task} is a task; only its whole array can be updated`);
  const send: Send = (client, id, options) => client.update(id, changes, options);
  return withCluster(flags, (context) => changeEach(context, ids, send, (job) => termsLine(job, changes)));
}

/** With ids `--queue` is where they go, and without them it is a filter like the rest. */
function retry(ids: string[], flags: UpdateFlags & FilterFlags): Promise<void> {
  const changes = changesOf({ ...flags, name: undefined, queue: ids.length > 0 ? flags.queue : undefined });
  const filters = ids.length > 0 ? { ...flags, queue: undefined } : flags;
  return control('retry', ids, filters, (client, id, options) => client.retry(id, { ...options, changes }));
}

export function register(program: Command): void {
  const controlCommand = (name: Control): Command =>
    withFilters(writeCommand(program, `${name} [ids...]`, controls[name].summary));
  for (const name of ['cancel', 'hold', 'release'] as const) {
    controlCommand(name).action((ids: string[], flags: ClientFlags & FilterFlags) =>
      control(name, ids, flags, (client, id, options) => client[name](id, options)),
    );
  }
  withUpdateOptions(controlCommand('retry').optionsGroup('Changes (with ids, --queue moves them):')).action(retry);

  withUpdateOptions(
    writeCommand(program, 'update <ids...>', 'Change jobs; size, queue and begin only while they do not run'),
  )
    .option('--queue <queue>', 'the queue to move to')
    .option('--name <name>', 'a name to show in lists')
    .action(update);

  writeCommand(program, 'signal <ids...>', "Send a signal to running jobs, or to an array's running tasks")
    .usage('[options] ID... SIGNAL')
    .addOption(
      new Option('--to <whom>', 'the whole job, its command alone, or its ranks (default: job)').choices(signalTargets),
    )
    .action((operands: string[], flags: ClientFlags & { to?: SignalTarget }) => {
      const signal = parseSignal(operands.at(-1) ?? '');
      if (!signal || operands.length < 2) throw new UsageError('give ids and then a signal, as in: xce signal 12 USR1');
      const ids = operands.slice(0, -1).flatMap(idsIn);
      const send: Send = (client, id, options) => client.signal(id, signal, { ...options, to: flags.to });
      return withCluster(flags, (context) => changeEach(context, ids, send, ({ id }) => [`job ${id}: sent ${signal}`]));
    });

  writeCommand(
    program,
    'requeue <ids...>',
    'Stop running jobs or tasks gracefully, and have them wait again under the same id',
  )
    .option('--hold', 'and hold them')
    .action((given: string[], flags: ClientFlags & { hold?: boolean }) => {
      const ids = given.flatMap(idsIn);
      outlastOwnStop();
      return withCluster(flags, (context) =>
        changeEach(context, ids, (client, id, options) => client.requeue(id, { ...options, hold: flags.hold })),
      );
    });
}
