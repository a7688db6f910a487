import { Option, type Command } from 'commander';
import { XceError, type Client, type JobSpec } from '../../client/index.js';
import { limits } from '../../protocol/limits.js';
import { writeCommand, type ClientFlags } from '../client-command.js';
import { isUnknownToCluster, withCluster, type CommandContext } from '../context.js';
import { slurmHabitsIn, specOf, type SpecFlags } from '../input/job-spec.js';
import { arrayRange, jobIds } from '../input/job-values.js';
import { takeScriptArguments } from '../input/script-arguments.js';
import {
  cpuCount,
  gpuCount,
  integer,
  orNone,
  pathName,
  pathNames,
  positiveDuration,
  positiveSize,
  priority,
  resourceCounts,
  variables,
} from '../input/values.js';
import { copyArrayOutput, copyJobOutput } from '../job-output.js';
import { jobLine } from '../terminal/job-views.js';
import { note, print, printJson } from '../terminal/output.js';
import { exitCodeOf, howToCancel, waitFor } from '../waiting.js';

interface Flags extends ClientFlags, SpecFlags {
  readonly wait?: boolean;
  readonly follow?: boolean;
  readonly quiet?: boolean;
}

/** Output that cannot be had, as when its worker is lost, does not change how the job ended. */
async function follow({ client }: CommandContext, id: string, { array, eachLine, quiet, json }: Flags): Promise<void> {
  try {
    if (array ?? eachLine) await copyArrayOutput(client, id, { follow: true, quiet, toStderr: json });
    else await copyJobOutput(client, id, { follow: true, toStderr: json });
  } catch (error) {
    if (!(error instanceof XceError)) throw error;
    note(`cannot show the rest of the output: ${error.message}`);
  }
}

/** The user did not ask for the context, so it is left out for a cluster that is too old for it. */
async function submitAsAble(client: Client, spec: JobSpec, key: string): ReturnType<Client['submit']> {
  try {
    return await client.submit(spec, { key });
  } catch (error) {
    const isTooNew =
      isUnknownToCluster(error) || (error instanceof XceError && error.message.startsWith('context needs level'));
    if (!isTooNew) throw error;
    return client.submit({ ...spec, context: undefined }, { key });
  }
}

async function seeThrough(context: CommandContext, id: string, flags: Flags): Promise<void> {
  context.parting = howToCancel([id]);
  if (!flags.quiet) note(`submitted job ${id}`);
  else if (!flags.follow && !flags.json) print([id]);
  if (flags.follow) await follow(context, id, flags);
  const job = await (flags.quiet ? context.client.wait(id) : waitFor(context.client, id));
  process.exitCode = exitCodeOf(job);
  if (flags.json) printJson(job);
  else if (!flags.quiet) jobLine(job).forEach(flags.follow ? note : (line) => print([line]));
  // With no exit code of its own, as after a failed launch, the job cannot have said why.
  else if (job.exitCode === null) jobLine(job).forEach(note);
}

export function register(program: Command): void {
  const submit = writeCommand(program, 'submit <command...>', 'Submit a command, or the text of a script')
    .usage('[options] -- COMMAND [ARG...]\n       xce submit [options] SCRIPT [ARG...]')
    .option('--name <name>', 'a name to show in lists')
    .option('--queue <queue>', 'the queue to wait in (default: default)')
    .option('--cwd <dir>', 'where it runs; must exist on the worker (default: here)', pathName)
    .option('--env <name=value>', 'set a variable; may be repeated', variables)
    .option('--no-inherit-env', "do not send this shell's environment, which the cluster would store")
    .option('--no-inherit-limits', "give the job the worker's soft limits (ulimit), and not this shell's")
    .option('--output <pattern>', 'write output to this file; takes {id}, {task}, {attempt} and {name}', pathName)
    .option('--error <pattern>', 'write stderr to this file, and not with the rest of the output', pathName)
    .option('--priority <n>', 'a higher one starts first (default: 0)', priority)
    .option('--retries <n>', 'further attempts after a failure (default: 0)', integer(0, limits.retries))
    .option('--hold', 'do not start until released')
    .option('--wait', "wait for the end, and exit with the job's code")
    .option('-f, --follow', 'as --wait, showing the output meanwhile')
    .option('-q, --quiet', 'print the id alone; with --follow, the output alone')
    .optionsGroup('Resources, for the job or for each task:')
    .option('--cpus <n>', 'CPUs to reserve and run on (default: 1)', cpuCount)
    .option('--memory <size>', 'memory to reserve, such as 4G; using more ends it', positiveSize)
    .option('--gpus <n>', 'GPUs to reserve, named in CUDA_VISIBLE_DEVICES', gpuCount)
    .option('--resource <name=count>', 'something else that workers offer; may be repeated', resourceCounts)
    .option('--time-limit <duration>', 'for each attempt, such as 90s, 1h30m or 01:30:00', orNone(positiveDuration))
    .optionsGroup('Arrays:')
    .option(
      '--array <range>',
      'a task for each XCE_TASK_INDEX: 1-100, 0-99:5, 1,4,7-9; 1-100%8 runs 8 at once',
      arrayRange,
    )
    .addOption(
      new Option(
        '--each-line <file>',
        'a task for each line that is not blank, as XCE_TASK_LINE; - is stdin; may be repeated',
      )
        .argParser(pathNames)
        .conflicts('array'),
    )
    .option('--max-running <n>', 'how many tasks may run at once', integer(1))
    .optionsGroup('Dependencies:')
    .option('--after-ok <ids>', 'start once all of these are done', jobIds)
    .option('--after-fail <ids>', 'start once all of these have failed or been cancelled', jobIds)
    .option('--after-any <ids>', 'start once all of these have ended', jobIds)
    .action(async (operands: string[], flags: Flags) => {
      const spec = specOf(operands, scriptArguments, flags);
      slurmHabitsIn(spec).forEach(note);
      const waits = flags.wait || flags.follow;
      await withCluster(
        flags,
        async (context) => {
          const receipt = await context.change((key) => submitAsAble(context.client, spec, key));
          if (waits) await seeThrough(context, receipt.id, flags);
          else context.show(receipt, ({ id }) => [flags.quiet ? id : `submitted job ${id}`]);
        },
        { waits },
      );
    });
  const scriptArguments = process.argv[2] === 'submit' ? takeScriptArguments(submit, process.argv) : [];
}
