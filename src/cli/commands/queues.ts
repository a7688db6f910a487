import type { Command } from 'commander';
import type { Queue, QueueSettings } from '../../protocol/queues.js';
import { formatDuration } from '../../protocol/time.js';
import { type ClientFlags, readCommand, writeCommand } from '../client-command.js';
import { withCluster } from '../context.js';
import { UsageError } from '../failure.js';
import { integer, lifted, names, orNone, positiveDuration, priority } from '../input/values.js';
import { table } from '../terminal/table.js';

type Limit =
  | 'maxRunning'
  | 'defaultTimeLimit'
  | 'maxTimeLimit'
  | 'maxPriority'
  | 'minGpus'
  | 'maxCpusPerOwner'
  | 'maxGpusPerOwner';

type SettingFlags = ClientFlags &
  Pick<QueueSettings, 'priority' | 'require' | 'owners' | 'preempts' | 'dedicated'> &
  Partial<Record<Limit, number | 'none'>>;

const settings = [
  ['create', 'Create a queue'],
  ['update', 'Change a queue\'s priority, limit or policy; "none" lifts a rule'],
] as const;

const switches = [
  ['open', 'Accept submits again'],
  ['close', 'Refuse submits; jobs already queued still run'],
  ['pause', 'Start nothing; submits are still accepted'],
  ['resume', 'Start jobs again'],
] as const;

function settingsOf(flags: SettingFlags): QueueSettings {
  const listed = (given: string[] | undefined): string[] | undefined => (given?.join() === 'none' ? [] : given);
  return {
    priority: flags.priority,
    maxRunning: lifted(flags.maxRunning),
    require: listed(flags.require),
    dedicated: flags.dedicated,
    owners: listed(flags.owners),
    defaultTimeLimitMs: lifted(flags.defaultTimeLimit),
    maxTimeLimitMs: lifted(flags.maxTimeLimit),
    maxPriority: lifted(flags.maxPriority),
    minGpus: lifted(flags.minGpus),
    maxCpusPerOwner: lifted(flags.maxCpusPerOwner),
    maxGpusPerOwner: lifted(flags.maxGpusPerOwner),
    preempts: listed(flags.preempts),
  };
}

/** In the words of the flags that set it. */
function policyOf(queue: Queue): string | null {
  const rules = {
    require: queue.require.join() || null,
    dedicated: queue.dedicated ? '' : null,
    owners: queue.owners.join() || null,
    'default-time-limit': queue.defaultTimeLimitMs && formatDuration(queue.defaultTimeLimitMs),
    'max-time-limit': queue.maxTimeLimitMs && formatDuration(queue.maxTimeLimitMs),
    'max-priority': queue.maxPriority,
    'min-gpus': queue.minGpus,
    'max-cpus-per-owner': queue.maxCpusPerOwner,
    'max-gpus-per-owner': queue.maxGpusPerOwner,
    preempts: queue.preempts.join() || null,
  };
  return (
    Object.entries(rules)
      .flatMap(([flag, value]) => (value === null ? [] : value === '' ? flag : `${flag}=${value}`))
      .join(' ') || null
  );
}

function queueTable(...queues: Queue[]): string[] {
  return table(queues, {
    NAME: (queue) => queue.name,
    STATE: ({ closed, paused }) => `${closed ? 'closed' : 'open'}${paused ? ',paused' : ''}`,
    PRIORITY: (queue) => queue.priority,
    PENDING: (queue) => queue.pending,
    RUNNING: (queue) => queue.running,
    'MAX-RUNNING': (queue) => queue.maxRunning,
    ...(queues.some(policyOf) && { POLICY: policyOf }),
  });
}

export function register(program: Command): void {
  const queues = program.command('queues').description('List and control queues');

  readCommand(queues, 'list', 'List queues').action((flags: ClientFlags) =>
    withCluster(flags, async (context) => {
      const answer = await context.client.call('listQueues', {}, { stale: flags.stale });
      context.show(answer, () => queueTable(...answer.queues));
    }),
  );

  for (const [verb, summary] of settings) {
    writeCommand(queues, `${verb} <name>`, summary)
      .option('--priority <n>', 'jobs of a higher queue start first', priority)
      .option('--max-running <n>', 'how many of its jobs may run at once, or "none"', orNone(integer(1)))
      .optionsGroup('Policy:')
      .option('--require <label>', 'run its jobs only on workers with this label; may be repeated', names)
      .option('--dedicated', "keep those workers from other queues' jobs")
      .option('--no-dedicated', 'share those workers again')
      .option('--owners <owners>', 'only these may submit to it', names)
      .option(
        '--default-time-limit <duration>',
        'for a job that names none (default: the longest)',
        orNone(positiveDuration),
      )
      .option('--max-time-limit <duration>', 'the longest that a job may ask for', orNone(positiveDuration))
      .option('--max-priority <n>', 'the highest that a job may ask for', orNone(priority))
      .option('--min-gpus <n>', 'refuse jobs that ask for fewer GPUs', orNone(integer(1)))
      .option('--max-cpus-per-owner <n>', 'how many CPUs one owner may hold in it', orNone(integer(1)))
      .option('--max-gpus-per-owner <n>', 'how many GPUs one owner may hold in it', orNone(integer(0)))
      .option('--preempts <queue>', "stop and requeue that queue's jobs to make room; may be repeated", names)
      .action((name: string, flags: SettingFlags) => {
        const input = { name, ...settingsOf(flags) };
        if (verb === 'update' && Object.values(settingsOf(flags)).every((value) => value === undefined))
          throw new UsageError(
            'there is nothing to change; give --priority, --max-running or another of the flags in --help',
          );
        return withCluster(flags, async (context) => {
          context.show(await context.change((key) => context.client.call(`${verb}Queue`, input, { key })), queueTable);
        });
      });
  }

  for (const [verb, summary] of switches) {
    writeCommand(queues, `${verb} <name>`, summary).action((name: string, flags: ClientFlags) =>
      withCluster(flags, async (context) => {
        context.show(await context.change((key) => context.client.call(`${verb}Queue`, { name }, { key })), queueTable);
      }),
    );
  }

  writeCommand(queues, 'delete <name>', 'Delete a queue that has no unfinished job').action(
    (name: string, flags: ClientFlags) =>
      withCluster(flags, async (context) => {
        const answer = await context.change((key) => context.client.call('deleteQueue', { name }, { key }));
        context.show(answer, () => [`deleted queue ${name}`]);
      }),
  );
}
