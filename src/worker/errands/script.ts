// How a script's stored text runs as if from the file that was submitted, which may have been edited since.
import { randomBytes } from 'node:crypto';
import {
  chmodSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  symlinkSync,
  unlinkSync,
  writeFileSync,
} from 'node:fs';
import { basename, dirname } from 'node:path';
import type { Launch } from '../../protocol/worker-messages.js';
import { attemptName } from '../core/runner.js';
import { unless, within } from '../system/files.js';
import { accountOf, type Account } from './account.js';
import type { AttemptFolder } from './attempt-folder.js';
import { checkInterpreter, parseInterpreter, type Setting } from './invocation.js';

const maxLinkedNeighbours = 10_000;
const cannotCreate = ['ENOENT', 'ENOTDIR', 'EACCES', 'EPERM', 'EROFS', 'ENAMETOOLONG', 'ENOSPC', 'EDQUOT'];
/** A shell that takes its `$0` from `-c`, with the options that may come before that. */
const shellLine = /^#![ \t]*((?:\S*\/env[ \t]+)?(?:\S*\/)?(?:sh|bash|dash)(?:[ \t]+(?:-[a-z]+|--login))?)[ \t]*\n/;

/** Stores the script, and returns the command that runs it. */
export function scriptCommand(launch: Launch, script: string, setting: Setting, folder: AttemptFolder): string[] {
  const { args = [], context: { scriptPath } = {} } = launch;
  const hasInterpreter = script.startsWith('#!');
  const run = (path: string): string[] => [...interpreterOf(script, setting), path, ...args];
  checkInterpreter(script, 'the script', setting);
  if (scriptPath === undefined) return run(folder.write('script', script));

  // A shell can be told its name. Only BASH_SOURCE would give the copy away.
  const shell = hasInterpreter ? shellLine.exec(script)?.[1] : '/bin/sh';
  if (shell !== undefined && !script.includes('BASH_SOURCE')) {
    const quoted = `'${folder.write('script', script).replaceAll("'", `'\\''`)}'`;
    return [...shell.split(/[ \t]+/), '-c', `. ${quoted}`, scriptPath, ...args];
  }
  const { account } = setting;
  return run(
    copyBeside(launch, script, scriptPath, account, folder) ?? copyAmongLinks(script, scriptPath, account, folder),
  );
}

/**
 * The copy is never executed itself: that fails with ETXTBSY while a process that another thread has just started holds
 * the descriptor that wrote it, and on a file system mounted noexec.
 */
function interpreterOf(script: string, { cwd }: Setting): string[] {
  const [program, ...option] = parseInterpreter(script) ?? ['/bin/sh'];
  return [within(cwd, program), ...option];
}

/** Interpreters look for a script's neighbours beside the very file that they run. */
function copyBeside(
  launch: Launch,
  script: string,
  original: string,
  account: Account,
  folder: AttemptFolder,
): string | undefined {
  const path = `${dirname(original)}/.xce-${attemptName(launch)}-${randomBytes(4).toString('hex')}-${basename(original)}`;
  writeFileSync(folder.paths.copyNote, JSON.stringify({ path, owner: launch.owner }), { mode: 0o600 });
  return unless(cannotCreate, () => {
    account.act(() => writeFileSync(path, script, { flag: 'wx', mode: 0o700 }));
    return path;
  });
}

/** Where the job can make no file beside its script, links to the neighbours serve it just as well. */
function copyAmongLinks(script: string, original: string, account: Account, folder: AttemptFolder): string {
  const neighbours = unless(cannotCreate, () => account.act(() => readdirSync(dirname(original)))) ?? [];
  const mirror = 'beside';
  mkdirSync(`${folder.path}/${mirror}`);
  // Python lists a folder to import from it.
  chmodSync(`${folder.path}/${mirror}`, 0o755);
  for (const name of neighbours.slice(0, maxLinkedNeighbours))
    if (name !== basename(original)) symlinkSync(`${dirname(original)}/${name}`, `${folder.path}/${mirror}/${name}`);
  return folder.write(`${mirror}/${basename(original)}`, script);
}

export function removeCopyBeside(notePath: string): void {
  const note = existsSync(notePath) && readFileSync(notePath, 'utf8');
  if (!note) return;
  const { path, owner } = JSON.parse(note) as { path: string; owner: string };
  unless(cannotCreate, () => accountOf(owner).act(() => unlinkSync(path)));
}
