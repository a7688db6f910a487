import type { Command } from 'commander';
import { freshSecret } from '../daemon/secret.js';
import { exitCodes } from '../failure.js';
import { exitWhenOutputFails, print, printJson } from '../terminal/output.js';

export function register(program: Command): void {
  const token = program.command('token').description('Make tokens');

  token
    .command('secret')
    .description('Print a fresh cluster secret')
    .option('--json', 'print it as JSON')
    .action(({ json }: { json?: boolean }) => {
      exitWhenOutputFails(exitCodes.failed);
      if (json) printJson({ secret: freshSecret() });
      else print([freshSecret()]);
    });
}
