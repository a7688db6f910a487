import { Command } from 'commander';
import manifest from '../../package.json' with { type: 'json' };
import { reportFailure } from './failure.js';
import { refuseGarbledArguments } from './input/own-process.js';

/** Some commands, and how to load them. */
export type Group = readonly [commands: readonly string[], load: () => Promise<{ register(program: Command): void }>];

export function namedGroup(groups: readonly Group[]): Group | undefined {
  return groups.find(([commands]) => commands.includes(process.argv[2] ?? ''));
}

/** Only the group that the command line names is loaded, so a client never pays for a daemon's libraries. */
export async function runProgram(groups: readonly Group[]): Promise<void> {
  const program = new Command('xce')
    .description('Run batch jobs on a cluster that survives the loss of a machine')
    .showHelpAfterError('(add --help to see how it is used)')
    .exitOverride();
  try {
    refuseGarbledArguments();
    const named = namedGroup(groups);
    // Commander takes the program's flags from anywhere in the line, so `xce submit make --version` would seem to succeed.
    if (!named) program.version(manifest.version, '--version', 'print the version of xce');
    for (const [, load] of named ? [named] : groups) (await load()).register(program);
    await program.parseAsync();
  } catch (error) {
    process.exitCode = reportFailure(error);
  }
}
