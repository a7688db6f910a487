import type { Command } from 'commander';
import type { InputOf, OutputOf } from '../../protocol/operations.js';
import { readCommand, type ClientFlags } from '../client-command.js';
import { withCluster } from '../context.js';
import { UsageError } from '../failure.js';
import { moment } from '../input/moment.js';
import { once } from '../input/values.js';
import { table } from '../terminal/table.js';

function usageTable({ usage }: OutputOf<'usage'>): string[] {
  return table(usage, {
    OWNER: (row) => row.owner,
    QUEUE: (row) => row.queue,
    ATTEMPTS: (row) => row.attempts,
    'CPU-HOURS': (row) => row.cpuHours.toFixed(3),
    'BUSY-CPU-HOURS': (row) => row.busyCpuHours.toFixed(3),
    'GPU-HOURS': (row) => row.gpuHours.toFixed(3),
  });
}

export function register(program: Command): void {
  readCommand(program, 'usage', 'Sum CPU and GPU hours by owner and queue')
    .option(
      '--since <when>',
      'such as 2026-03-01, "2026-03-01 14:00", yesterday or 7d (default: ever)',
      moment('start'),
    )
    .option('--until <when>', 'likewise; a day or a month is included whole (default: now)', moment('end'))
    .option('--owner <owner>', 'only this owner', once)
    .option('--queue <queue>', 'only this queue', once)
    .action(({ since, until, owner, queue, ...flags }: ClientFlags & InputOf<'usage'>) => {
      if (since && until && since >= until) throw new UsageError(`--since ${since} is not before --until ${until}`);
      return withCluster(flags, async (context) => {
        context.show(await context.client.usage({ since, until, owner, queue }, { stale: flags.stale }), usageTable);
      });
    });
}
