import { existsSync, mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import type { Command } from 'commander';
import { discover, savedLoginPath } from '../../client/discovery.js';
import { encodeLogin, type Login } from '../../protocol/credentials.js';
import { clientCommand, type ClientFlags } from '../client-command.js';
import { withCluster, type CommandContext } from '../context.js';
import { note, print } from '../terminal/output.js';

function save(login: Login, path: string): void {
  const draft = `${path}.${process.pid}`;
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  writeFileSync(draft, encodeLogin(login), { mode: 0o600, flag: 'wx' });
  renameSync(draft, path);
}

async function login(context: CommandContext): Promise<void> {
  // Only what the cluster has accepted is saved.
  await context.client.status();
  const [found, path] = [discover(context.access), savedLoginPath()];
  save(found, path);
  context.show({ controllers: found.controllers, path }, () => [
    `logged in to ${found.controllers.join()}; saved in ${path}`,
  ]);
  for (const variable of ['XCE_CONTROLLERS', 'XCE_TOKEN', 'XCE_LOGIN'])
    if (process.env[variable]) note(`${variable} is set, and counts before the saved login.`);
}

function logout(): void {
  const path = savedLoginPath();
  print([existsSync(path) ? 'logged out; the token stays valid until it is revoked' : 'not logged in']);
  rmSync(path, { force: true });
}

export function register(program: Command): void {
  clientCommand(program, 'login', "Save a cluster's addresses, CA and token for later commands").action(
    (flags: ClientFlags) => withCluster(flags, login),
  );
  program.command('logout').description('Forget what `xce login` saved').action(logout);
}
