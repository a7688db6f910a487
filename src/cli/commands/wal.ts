import type { Command } from 'commander';
import { UsageError } from '../failure.js';
import { pathName } from '../input/values.js';
import type { OfflineFlags } from '../offline/procedure.js';

interface WalFlags extends OfflineFlags {
  readonly data?: string;
  readonly id?: string;
}

type Tool = (path: string, flags: WalFlags) => Promise<void>;

function walCommand(wal: Command, name: string, summary: string, load: () => Promise<Tool>): Command {
  return wal
    .command(name)
    .description(summary)
    .argument('[dir]', "the controller's data directory", pathName)
    .option('--data <dir>', 'the same, as an option', pathName)
    .option('--json', 'print JSON')
    .action(async (argument: string | undefined, flags: WalFlags) => {
      const [path, other] = [argument, flags.data].filter((given) => given !== undefined);
      if (path === undefined || other !== undefined) {
        throw new UsageError('give one data directory, as an argument or as --data');
      }
      const tool = await load();
      await tool(path, flags);
    });
}

export function register(program: Command): void {
  const wal = program.command('wal').description('Examine or repair the log of a stopped controller');
  walCommand(wal, 'dump', 'Print every entry that can be read', async () => (await import('../offline/dump.js')).dump);
  walCommand(
    wal,
    'verify',
    'Give the verdicts that a start would give; exits 1 unless both are sound',
    async () => (await import('../offline/verify.js')).verify,
  );
  walCommand(
    wal,
    'repair',
    'Accept a DIVERGENT state, or make a new cluster from the sound part of a CORRUPT log',
    async () => (await import('../offline/repair.js')).repair,
  )
    .option('--id <name>', "the controller's name, if its identity is lost")
    .option('--yes', 'do not ask first');
}
