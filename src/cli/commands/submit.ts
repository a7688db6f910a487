import { type Command, Option } from 'commander';
import { type Client, type JobSpec, XceError } from '../../client/index.js';
import { limits } from '../../protocol/limits.js';
import { type ClientFlags, writeCommand } from '../client-command.js';
import { type CommandContext, isUnknownToCluster, withCluster } from '../context.js';
import { withPlacementOptions } from '../input/job-options.js';
import { slurmHabitsIn, type SpecFlags, specOf } from '../input/job-spec.js';
import { arrayRange, jobIds, requeueCauses } from '../input/job-values.js';
import { takeScriptArguments } from '../input/script-arguments.js';
import { integer, pathName, pathNames, someOf, variables } from '../input/values.js';
import { copyArrayOutput, copyJobOutput } from '../job-output.js';
import { jobLine } from '../terminal/job-views.js';
import { note, print, printJson } from '../terminal/output.js';
import { exitCodeOf, explainWaits, howToCancel, waitFor } from '../waiting.js';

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
  const stopExplaining = flags.follow && !flags.quiet ? explainWaits(context.client, id) : undefined;
  if (flags.follow) await follow(context, id, flags);
  stopExplaining?.();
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

    .option('--cwd <dir>', 'where it runs; must exist on the worker (default: here)', pathName)
    .option('--env <name=value>', 'set a variable; may be repeated', variables)
    .option('--no-inherit-env', "do not send this shell's environment, which the cluster would store")
    .option('--no-inherit-limits', "give the job the worker's soft limits (ulimit), and not this shell's")
    .option('--output <pattern>', 'write output to this file; takes {id}, {task}, {attempt} and {name}', pathName)
    .option('--error <pattern>', 'write stderr to this file, and not with the rest of the output', pathName)
    .option('--truncate', 'empty those files at the start of each attempt, and do not append')
    .option('--retries <n>', 'further attempts after a failure (default: 0)', integer(0, limits.retries))
    .option('--hold', 'do not start until released')
    .option('--mail <address>', "have the controller's --mail-command write to this address")
    .option(
      '--mail-on <events>',
      'some of start, end, fail and requeue (default: end)',
      someOf(['start', 'end', 'fail', 'requeue']),
    )
    .option('--wait', "wait for the end, and exit with the job's code")
    .option('-f, --follow', 'as --wait, showing the output meanwhile')
    .option('-q, --quiet', 'print the id alone; with --follow, the output alone');
  withPlacementOptions(submit)
    .option(
      '--requeue-on <causes>',
      'run again, using no retry, after time-limit, worker-lost or these exit codes',
      requeueCauses,
    )
    .option('--no-requeue', 'never requeue it: a preemption ends it')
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
    .option('--after-start <ids>', 'start once all of these have started or ended', jobIds)
    .option('--singleton', 'start once your earlier jobs of this name have ended')
    .action(async (operands: string[], flags: Flags) => {
      const spec = specOf(operands, scriptArguments?.words ?? [], flags);
      if (scriptArguments?.doubt && !flags.quiet) note(scriptArguments.doubt);
      slurmHabitsIn(spec).forEach(note);
      const waits = flags.wait || flags.follow;
      await withCluster(
        flags,
        async (context) => {
          const receipt = await context.change((key) => submitAsAble(context.client, spec, key));
          if (receipt.notice) note(`warning: nothing can run job ${receipt.id} now: ${receipt.notice}`);
          if (waits) await seeThrough(context, receipt.id, flags);
          else context.show(receipt, ({ id }) => [flags.quiet ? id : `submitted job ${id}`]);
        },
        { waits },
      );
    });
  const scriptArguments = process.argv[2] === 'submit' ? takeScriptArguments(submit, process.argv) : undefined;
}
