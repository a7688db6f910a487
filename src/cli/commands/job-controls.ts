import type { Command } from 'commander';
import type { Client, Job } from '../../client/index.js';
import { writeCommand, type ClientFlags } from '../client-command.js';
import { reportCallFailure, withCluster } from '../context.js';
import { UsageError } from '../failure.js';
import { integer, lifted, orNone, positiveDuration, priority } from '../input/values.js';
import { jobLine, termsLine } from '../terminal/job-views.js';

interface UpdateFlags extends ClientFlags {
  readonly priority?: number;
  readonly timeLimit?: number | 'none';
  readonly maxRunning?: number | 'none';
}

const controls = [
  ['cancel', 'Cancel jobs or tasks; a running one gets SIGTERM, then SIGKILL'],
  ['hold', "Keep pending jobs, or an array's remaining tasks, from starting"],
  ['release', 'Let held jobs start'],
  ['retry', "Run failed or cancelled jobs or tasks again, or an array's failed tasks"],
] as const;

/** One job's refusal does not spare the others. */
function changeEach(
  ids: readonly string[],
  flags: ClientFlags,
  send: (client: Client, id: string, options: { key: string }) => Promise<Job>,
  render: (job: Job) => string[],
): Promise<void> {
  return withCluster(flags, async (context) => {
    const results = await context.change((key) =>
      Promise.allSettled(ids.map((id) => send(context.client, id, { key: `${key}/${id}` }))),
    );
    for (const result of results) {
      if (result.status === 'fulfilled') context.show(result.value, render);
      else process.exitCode = reportCallFailure(result.reason, context.key);
    }
  });
}

function update(ids: string[], flags: UpdateFlags): Promise<void> {
  const changes = {
    priority: flags.priority,
    timeLimitMs: lifted(flags.timeLimit),
    maxRunning: lifted(flags.maxRunning),
  };
  if (Object.values(changes).every((value) => value === undefined)) {
    throw new UsageError('there is nothing to change; give --priority, --time-limit or --max-running');
  }
  const task = ids.find((id) => /^\d+_\d+$/.test(id));
  if (task) throw new UsageError(`${task} is a task; only its whole array can be updated`);
  return changeEach(ids, flags, (client, id, options) => client.update(id, changes, options), termsLine);
}

export function register(program: Command): void {
  for (const [operation, summary] of controls) {
    writeCommand(program, `${operation} <ids...>`, summary).action((ids: string[], flags: ClientFlags) =>
      changeEach(ids, flags, (client, id, options) => client[operation](id, options), jobLine),
    );
  }

  writeCommand(program, 'update <ids...>', 'Change the priority, time limit or throttle of jobs')
    .option('--priority <n>', 'a higher one starts first', priority)
    .option('--time-limit <duration>', 'for each attempt, running ones too, or "none"', orNone(positiveDuration))
    .option('--max-running <n>', `how many of an array's tasks may run at once, or "none"`, orNone(integer(1)))
    .action(update);
}
