// Slurm's commands over the public client. The build gives them a precompiled bundle of their own.
import { basename, dirname, resolve } from 'node:path';
import type { Command } from 'commander';
import { refuseGarbledArguments } from '../cli/input/own-process.js';
import { exitIfFlushed, exitWhenOutputFails, note, print } from '../cli/terminal/output.js';
import { messageOf } from '../protocol/errors.js';
import { exitCodeIn, PlainError, Session, versionLine, type SlurmCommand } from './command.js';
import { install } from './install.js';
import { BadOption, formsOf, parseOptions } from './syntax/options.js';

export const commands = new Map<string, () => Promise<{ command: SlurmCommand }>>([
  ['sacct', () => import('./commands/sacct.js')],
  ['sacctmgr', () => import('./commands/sacctmgr.js')],
  ['salloc', () => import('./commands/salloc.js')],
  ['sbatch', () => import('./commands/sbatch.js')],
  ['scancel', () => import('./commands/scancel.js')],
  ['scontrol', () => import('./commands/scontrol.js')],
  ['sinfo', () => import('./commands/sinfo.js')],
  ['squeue', () => import('./commands/squeue.js')],
  ['srun', () => import('./commands/srun.js')],
]);

const summary = "Run Slurm's commands on this cluster";
const overview = [
  'Usage: xce slurm install DIR       write the commands into DIR, to be put first on the PATH',
  '       xce slurm COMMAND [ARG...]  run one without that',
  '',
  `${summary}: ${[...commands.keys()].join(', ')}`,
];

function helpOf(name: string, { usage, options }: SlurmCommand): string[] {
  const forms = formsOf(options);
  function section(title: string, table: object): string[] {
    const spellings = Object.keys(table).map((long) => {
      const [, letter, mark] = /^(\w)?(.)?/.exec(forms.get(long) ?? '') ?? [];
      return `  ${letter ? `-${letter},` : '   '} --${long}${mark === '=' ? '=VALUE' : mark ? '[=VALUE]' : ''}`;
    });
    return spellings.length > 0 ? ['', title, ...spellings] : [];
  }
  return [
    `Usage: ${name} [OPTION...] ${usage}`.trim(),
    `This is xce's ${name}. Its docs/slurm.md says how it differs from Slurm's.`,
    ...section('Honoured:', options.honoured),
    ...section('Accepted, with no effect:', options.hints),
    ...section('Refused:', options.refused),
  ];
}

async function runCommand(command: SlurmCommand, words: readonly string[], session: Session): Promise<number> {
  try {
    refuseGarbledArguments();
    const options = parseOptions(command.options, words);
    if (options.has('version')) print([versionLine]);
    else if (options.has('help') || options.has('usage')) print(helpOf(session.command, command));
    else return await command.run(options, session);
    return 0;
  } catch (error) {
    if (error instanceof PlainError) note(error.message);
    else session.say(`error: ${messageOf(error)}`);
    return error instanceof BadOption ? (command.usageCode ?? 1) : (exitCodeIn(command.errorCodeVariable) ?? 1);
  }
}

/** `xce slurm` itself. */
function runOwn(action: string, words: readonly string[]): number {
  const isHelp = [action, ...words].some((word) => word === '--help' || word === '-h');
  const [folder, ...others] = words;
  if (!isHelp && action === 'install' && folder && others.length === 0) return install(folder, [...commands.keys()]);
  if (isHelp) print(overview);
  else overview.forEach(note);
  return isHelp ? 0 : 2;
}

export async function runSlurm(): Promise<void> {
  exitWhenOutputFails(1);
  // An installed command gives its own path in place of its name.
  const [path = '', ...words] = process.argv.slice(3);
  const name = basename(path);
  const load = commands.get(name);
  const session = new Session(name, path === name ? undefined : resolve(dirname(path)));
  process.exitCode = load ? await runCommand((await load()).command, words, session) : runOwn(path, words);
  await exitIfFlushed();
  await session.close();
}

/** For the list in `xce --help`. The launcher comes to `runSlurm` without commander. */
export function register(program: Command): void {
  program.command('slurm [command...]').description(summary).helpOption(false).allowUnknownOption().action(runSlurm);
}
