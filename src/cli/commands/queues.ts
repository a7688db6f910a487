import type { Command } from 'commander';
import type { Queue } from '../../protocol/queues.js';
import { readCommand, writeCommand, type ClientFlags } from '../client-command.js';
import { withCluster } from '../context.js';
import { UsageError } from '../failure.js';
import { integer, lifted, orNone, priority } from '../input/values.js';
import { table } from '../terminal/table.js';

interface SettingFlags extends ClientFlags {
  readonly priority?: number;
  readonly maxRunning?: number | 'none';
}

const settings = [
  ['create', 'Create a queue'],
  ['update', "Change a queue's priority or limit"],
] as const;

const switches = [
  ['open', 'Accept submits again'],
  ['close', 'Refuse submits; jobs already queued still run'],
  ['pause', 'Start nothing; submits are still accepted'],
  ['resume', 'Start jobs again'],
] as const;

function queueTable(...queues: Queue[]): string[] {
  return table(queues, {
    NAME: (queue) => queue.name,
    STATE: ({ closed, paused }) => `${closed ? 'closed' : 'open'}${paused ? ',paused' : ''}`,
    PRIORITY: (queue) => queue.priority,
    PENDING: (queue) => queue.pending,
    RUNNING: (queue) => queue.running,
    'MAX-RUNNING': (queue) => queue.maxRunning,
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
      .action((name: string, flags: SettingFlags) => {
        if (verb === 'update' && flags.priority === undefined && flags.maxRunning === undefined) {
          throw new UsageError('there is nothing to change; give --priority or --max-running');
        }
        return withCluster(flags, async (context) => {
          const input = { name, priority: flags.priority, maxRunning: lifted(flags.maxRunning) };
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
