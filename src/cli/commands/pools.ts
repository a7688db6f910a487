import type { Command } from 'commander';
import type { Pool } from '../../protocol/queues.js';
import { type ClientFlags, readCommand, writeCommand } from '../client-command.js';
import { withCluster } from '../context.js';
import { integer } from '../input/values.js';
import { table } from '../terminal/table.js';

function poolTable(...pools: Pool[]): string[] {
  return table(pools, { NAME: (pool) => pool.name, USED: (pool) => pool.used, COUNT: (pool) => pool.count });
}

export function register(program: Command): void {
  const pools = program
    .command('pools')
    .description('List and set counted resources of the whole cluster, such as licences');

  readCommand(pools, 'list', 'List pools').action((flags: ClientFlags) =>
    withCluster(flags, async (context) => {
      const answer = await context.client.listPools({ stale: flags.stale });
      context.show(answer, () => poolTable(...answer.pools));
    }),
  );

  writeCommand(pools, 'set <name>', 'Create a pool, or change its count; jobs draw on it with --resource')
    .argument('<count>', 'how many there are', integer(0))
    .action((name: string, count: number, flags: ClientFlags) =>
      withCluster(flags, async (context) => {
        context.show(await context.change((key) => context.client.setPool(name, count, { key })), poolTable);
      }),
    );

  writeCommand(pools, 'delete <name>', 'Delete a pool').action((name: string, flags: ClientFlags) =>
    withCluster(flags, async (context) => {
      context.show(await context.change((key) => context.client.deletePool(name, { key })), () => [
        `deleted pool ${name}`,
      ]);
    }),
  );
}
