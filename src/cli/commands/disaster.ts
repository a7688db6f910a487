import type { Command } from 'commander';
import { clientCommand, type ClientFlags } from '../client-command.js';
import { withCluster } from '../context.js';
import { UsageError } from '../failure.js';
import { pathName } from '../input/values.js';
import type { OfflineFlags } from '../offline/procedure.js';

export function addDisasterCommands(cluster: Command): void {
  clientCommand(cluster, 'backup <file>', "Save the running cluster's state to a file, and verify it").action(
    async (file: string, flags: ClientFlags) => {
      if (file === '-') throw new UsageError('a backup is verified on disk, so it cannot go to stdout; name a file');
      const { backUp } = await import('../offline/backup.js');
      await withCluster(flags, (context) => backUp(context, file));
    },
  );

  cluster
    .command('restore <file>')
    .description('Make a new cluster of one controller from a backup')
    .requiredOption('--data <dir>', 'an empty directory for that controller', pathName)
    .option('--id <name>', 'its name', 'c1')
    .option('--yes', 'do not ask first')
    .option('--json', 'print the result as JSON')
    .action(async (file: string, flags: OfflineFlags & { data: string; id: string }) =>
      (await import('../offline/restore.js')).restore(file, flags),
    );

  cluster
    .command('recover')
    .description('Make a new cluster of one stopped survivor, when a majority is gone for good')
    .requiredOption('--data <dir>', "the survivor's directory", pathName)
    .option('--yes', 'do not ask first')
    .option('--json', 'print the result as JSON')
    .action(async (flags: OfflineFlags & { data: string }) => (await import('../offline/recover.js')).recover(flags));
}
