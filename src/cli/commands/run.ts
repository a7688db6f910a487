import { Command, type Option } from 'commander';
import { XceError, type Client } from '../../client/index.js';
import type { Job, JobSpec } from '../../protocol/jobs.js';
import { exitCodeOfRank, runAttached, type AttachOptions } from '../attached-step.js';
import type { ClientFlags } from '../client-command.js';
import { withCluster, type CommandContext } from '../context.js';
import { exitCodes, UsageError } from '../failure.js';
import { specOf, type SpecFlags } from '../input/job-spec.js';
import { nonEmpty } from '../input/values.js';
import { jobLine, stateOf } from '../terminal/job-views.js';
import { note } from '../terminal/output.js';
import { register as registerSubmit } from './submit.js';

interface Flags extends ClientFlags, SpecFlags {
  readonly job?: string;
  readonly pty?: boolean;
  readonly tagOutput?: boolean;
  readonly unbuffered?: boolean;
  readonly stopOnFailure?: boolean;
  readonly quiet?: boolean;
}

/** The options of `xce submit` that make no sense for a job that lasts only as long as this command. */
const detachedOptions = /^--(json|key|wait|follow|quiet|hold|retries|array|each-line|max-running|.*requeue.*)$/;
/** Those that a step can heed in a job that exists already. */
const stepOptions =
  /^--(controllers|token-file|tls-ca|retry-for|cwd|env|no-inherit-env|output|error|truncate|nodes|ranks-per-node|on|not-on)$/;
/** A job that starts within this time does so without a word. */
const quietWaitMs = 1000;

function submitOptions(): Option[] {
  const program = new Command();
  registerSubmit(program);
  return program.commands.flatMap(({ options }) => options.filter(({ long = '' }) => !detachedOptions.test(long)));
}

/** The worker of each rank. */
function placementIn(job: Job, { nodes, on, notOn, ranksPerNode = job.ranksPerNode }: JobSpec): string[] {
  const stranger = on?.find((worker) => !job.workers.includes(worker));
  if (stranger) throw new UsageError(`job ${job.id} does not run on ${stranger}, but on ${job.workers.join(', ')}`);
  const allowed = job.workers.filter((worker) => (on?.includes(worker) ?? true) && !notOn?.includes(worker));
  if (allowed.length < (nodes ?? 1))
    throw new UsageError(
      `the step needs ${nodes ?? 1} of the workers of job ${job.id}, and can have ${allowed.length}`,
    );
  return allowed.slice(0, nodes).flatMap((worker) => new Array<string>(ranksPerNode).fill(worker));
}

/** Returns the highest code of its ranks. */
async function runStep(
  client: Client,
  id: string,
  { command = [], output, error, truncate }: JobSpec,
  flags: Flags,
  where: Pick<AttachOptions, 'placement' | 'cwd' | 'env' | 'onStart'>,
): Promise<number> {
  const exits = await runAttached(client, id, {
    ...{ command, output, error, truncate, ...where },
    pty: flags.pty,
    unbuffered: flags.unbuffered,
    stopsOnFailure: flags.stopOnFailure,
    labelOf: flags.tagOutput ? (rank) => `${rank}: ` : undefined,
  });
  for (const { rank, worker, problem } of exits) if (problem) note(`rank ${rank} on ${worker}: ${problem}`);
  return exits.reduce((highest, exit) => Math.max(highest, exitCodeOfRank(exit)), 0);
}

/** A caller outside the job is on another machine as a rule, so the step starts where and as the job did. */
async function runInJob(client: Client, id: string, spec: JobSpec, flags: Flags): Promise<number> {
  const job = await client.getJob(id);
  if (job.array) throw new UsageError(`job ${id} is an array; name one of its tasks, such as ${id}_1`);
  // A job's command can be here before the news of its start.
  if (job.state !== 'running' && job.state !== 'starting')
    throw new Error(`job ${id} is not running: it is ${stateOf(job)}`);
  // A terminal is wanted in one place, even in a job of many ranks.
  const placement = placementIn(job, flags.pty ? { nodes: 1, ranksPerNode: 1, ...defined(spec) } : spec);
  if (flags.job === undefined) return runStep(client, id, spec, flags, { placement, cwd: spec.cwd, env: spec.env });
  const env = { ...job.env, ...(flags.pty && defined({ TERM: process.env.TERM })), ...flags.env };
  return runStep(client, id, spec, flags, { placement, cwd: flags.cwd && spec.cwd, env });
}

function defined<Fields extends object>(fields: Fields): Partial<Fields> {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined)) as Partial<Fields>;
}

/** Tells why a job waits, each time that changes. */
function waitReporter(): (job: Job) => void {
  const quietUntil = performance.now() + quietWaitMs;
  let told: string | undefined;
  return (job) => {
    const state = stateOf(job);
    if (state !== told && performance.now() > quietUntil) note(`job ${job.id}: ${(told = state)}`);
  };
}

async function runInOwnJob({ client }: CommandContext, spec: JobSpec, flags: Flags): Promise<number> {
  const attached = await client.allocate({ ...spec, output: undefined, error: undefined, truncate: undefined });
  if (attached.notice) note(`job ${attached.id}: ${attached.notice}`);
  const finish = (exitCode: number): Promise<Job> =>
    attached.finish(exitCode).catch((error: unknown) => {
      if (error instanceof XceError && error.code === 'conflict') return client.wait(attached.id);
      throw error;
    });

  // A second signal finds no listener, and so ends this process at once.
  const signals = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;
  const stopListening = (): void => signals.forEach((signal) => process.removeAllListeners(signal));
  let isInterrupted = false;
  function giveUp(): void {
    isInterrupted = true;
    stopListening();
    client.cancel(attached.id).catch(() => process.exit(exitCodes.interrupted));
  }
  stopListening();
  for (const signal of signals) process.on(signal, giveUp);
  let job = await attached.started(flags.quiet ? undefined : waitReporter());
  if (isInterrupted) return exitCodes.interrupted;

  let code: number = exitCodes.failedWhileWaiting;
  try {
    const placement = job.workers.flatMap((worker) => new Array<string>(job.ranksPerNode).fill(worker));
    if (job.state === 'running')
      code = await runStep(client, job.id, spec, flags, { placement, onStart: stopListening });
  } finally {
    stopListening();
    job = await finish(code);
  }
  // Its ranks cannot have said that it was cancelled, or met a limit, and may even have exited with 0.
  if (job.state === 'done' || job.reason === 'exit-code') return code;
  jobLine(job).forEach(note);
  return code || exitCodes.failed;
}

export function register(program: Command): void {
  const shared = submitOptions();
  const run = program
    .command('run <command...>')
    .description('Run a command on workers, attached to this terminal: in a job, or in a new one that ends with it')
    .usage('[options] -- COMMAND [ARG...]')
    .option('--job <id>', 'run in this running job (default: XCE_JOB_ID, or else a new job)', nonEmpty)
    .option('--pty', 'give the first rank a terminal')
    .option('--tag-output', "put each rank's number before its lines")
    .option('--unbuffered', 'pass on output as it comes, and not in whole lines, even with several ranks')
    .option('--stop-on-failure', 'stop all the ranks when one fails')
    .option('-q, --quiet', 'do not say why the job waits');
  for (const option of shared) run.addOption(option);

  run.action(async (command: string[], flags: Flags) => {
    if (process.argv.at(-command.length - 1) !== '--')
      throw new UsageError('put -- before the command: xce run [options] -- COMMAND [ARG...]');
    const id = flags.job ?? (process.env.XCE_JOB_ID || undefined);
    const forJob = shared.find(
      (option) => !stepOptions.test(option.long ?? '') && run.getOptionValueSource(option.attributeName()) === 'cli',
    );
    if (id && forJob) throw new UsageError(`${forJob.long} describes a new job, and this step runs in job ${id}`);
    if (flags.pty && (flags.output ?? flags.error ?? flags.tagOutput))
      throw new UsageError(
        'with --pty the output goes to the terminal as it is: leave out --output, --error and --tag-output',
      );
    const spec = specOf(command, [], flags);
    await withCluster(
      flags,
      async (context) => {
        process.exitCode = await (id ? runInJob(context.client, id, spec, flags) : runInOwnJob(context, spec, flags));
      },
      { waits: true },
    );
  });
}
