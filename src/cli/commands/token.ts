import { Option, type Command } from 'commander';
import type { InputOf, Role } from '../../client/index.js';
import { readCommand, writeCommand, type ClientFlags } from '../client-command.js';
import { withCluster } from '../context.js';
import { freshSecret } from '../daemon/secret.js';
import { exitCodes } from '../failure.js';
import { nonEmpty } from '../input/values.js';
import { exitWhenOutputFails, note, print, printJson } from '../terminal/output.js';
import { table } from '../terminal/table.js';

/** Not taken from the schema, which would load zod. */
const roles = Object.keys({ admin: 0, user: 0, viewer: 0, worker: 0 } satisfies Record<Role, 0>);

export function register(program: Command): void {
  const token = program.command('token').description('Make, list and revoke tokens');

  writeCommand(token, 'create', 'Make a token and print it, this once')
    .requiredOption('--owner <name>', 'whose it is; a root worker runs their jobs under this Unix account', nonEmpty)
    .addOption(new Option('--role <role>', 'what it may do').choices(roles).makeOptionMandatory())
    .action(({ owner, role, ...flags }: ClientFlags & InputOf<'createToken'>) =>
      withCluster(flags, async (context) => {
        const created = await context.change((key) => context.client.createToken({ owner, role }, { key }));
        context.show(created, () => [created.token]);
        if (!flags.json)
          note(`Made ${role} token ${created.id} for ${owner}. Keep it: \`xce token list\` will not show it.`);
      }),
    );

  readCommand(token, 'list', 'List tokens by id, owner and role').action((flags: ClientFlags) =>
    withCluster(flags, async (context) => {
      context.show(await context.client.listTokens({ stale: flags.stale }), ({ tokens }) =>
        table(tokens, {
          ID: ({ id }) => id,
          OWNER: ({ owner }) => owner,
          ROLE: ({ role }) => role,
          CREATED: ({ createdAt }) => createdAt,
        }),
      );
    }),
  );

  writeCommand(token, 'revoke <id>', 'End a token, and close its connections').action(
    (id: string, flags: ClientFlags) =>
      withCluster(flags, async (context) => {
        const answer = await context.change((key) => context.client.revokeToken(id, { key }));
        context.show(answer, () => [`revoked token ${id}`]);
      }),
  );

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
