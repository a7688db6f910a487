import { existsSync } from 'node:fs';
import { basename, resolve } from 'node:path';
import type { Command } from 'commander';
import { XceError } from '../../client/index.js';
import type { JobSpec } from '../../protocol/jobs.js';
import { limits } from '../../protocol/limits.js';
import { UsageError } from '../failure.js';
import { readTextFile } from '../input/text-file.js';
import { cpuCount, integer, nonEmpty, variables } from '../input/values.js';
import { withSession, writeCommand, type ClientFlags, type Session } from '../session.js';
import { jobLine } from '../terminal/job-views.js';
import { copyOut, note, print, printJson } from '../terminal/output.js';
import { exitCodeOf, howToCancel } from '../waiting.js';

interface Flags extends ClientFlags, Pick<JobSpec, 'name' | 'queue' | 'cwd' | 'env' | 'hold' | 'cpus' | 'retries'> {
  readonly inheritEnv: boolean;
  readonly wait?: boolean;
  readonly follow?: boolean;
  readonly quiet?: boolean;
}

function workOf(operands: string[]): Pick<JobSpec, 'command' | 'script' | 'name'> {
  // Commander drops the `--`, which is all that tells a command from a script.
  if (process.argv.at(-operands.length - 1) === '--') return { command: operands };
  const [path = ''] = operands;
  const hint = 'To run a command, put -- before it: xce submit -- COMMAND [ARG...]';
  if (operands.length > 1) throw new UsageError(`a script takes no arguments. ${hint}`);
  if (!existsSync(path)) throw new UsageError(`there is no script ${path}. ${hint}`);
  const script = readTextFile(path, 'script');
  if (script.trim() === '') throw new UsageError(`the script ${path} is empty`);
  return { script, name: basename(path) };
}

function specOf(operands: string[], { name, queue, cwd, env, inheritEnv, hold, cpus, retries }: Flags): JobSpec {
  const work = workOf(operands);
  const inherited = Object.entries(inheritEnv ? process.env : {}).filter(([variable]) => !variable.startsWith('XCE_'));
  return {
    ...work,
    name: name ?? work.name,
    queue,
    cwd: resolve(cwd ?? '.'),
    env: { ...(Object.fromEntries(inherited) as Record<string, string>), ...env },
    hold,
    cpus,
    retries,
  };
}

/** Output that cannot be had, as when its worker is lost, does not change how the job ended. */
async function follow({ client }: Session, id: string): Promise<void> {
  try {
    await copyOut(client.logs(id, { follow: true }));
  } catch (error) {
    if (!(error instanceof XceError)) throw error;
    note(`cannot show the rest of the output: ${error.message}`);
  }
}

async function seeThrough(session: Session, id: string, flags: Flags): Promise<void> {
  session.parting = howToCancel([id]);
  if (!flags.quiet) note(`submitted job ${id}`);
  else if (!flags.follow && !flags.json) print([id]);
  if (flags.follow) await follow(session, id);
  const job = await session.client.wait(id);
  process.exitCode = exitCodeOf(job);
  if (flags.json) printJson(job);
  else if (!flags.quiet) jobLine(job).forEach(flags.follow ? note : (line) => print([line]));
}

export function register(program: Command): void {
  writeCommand(program, 'submit <command...>', 'Submit a command, or the text of a script')
    .usage('[options] -- COMMAND [ARG...]\n       xce submit [options] SCRIPT')
    .option('--name <name>', 'a name to show in lists')
    .option('--queue <queue>', 'the queue to wait in (default: default)')
    .option('--cwd <dir>', 'where it runs; must exist on the worker (default: here)', nonEmpty)
    .option('--env <name=value>', 'set a variable; may be repeated', variables)
    .option('--no-inherit-env', "do not send this shell's environment, which the cluster would store")
    .option('--cpus <n>', 'CPUs to reserve (default: 1)', cpuCount)
    .option('--retries <n>', 'further attempts after a failure (default: 0)', integer(0, limits.retries))
    .option('--hold', 'do not start until released')
    .option('--wait', "wait for the end, and exit with the job's code")
    .option('-f, --follow', 'as --wait, showing the output meanwhile')
    .option('-q, --quiet', 'print the id alone; with --follow, the output alone')
    .action(async (operands: string[], flags: Flags) => {
      const spec = specOf(operands, flags);
      const waits = flags.wait || flags.follow;
      await withSession(
        flags,
        async (session) => {
          const receipt = await session.change((key) => session.client.submit(spec, { key }));
          if (waits) await seeThrough(session, receipt.id, flags);
          else session.show(receipt, ({ id }) => [flags.quiet ? id : `submitted job ${id}`]);
        },
        { waits },
      );
    });
}
