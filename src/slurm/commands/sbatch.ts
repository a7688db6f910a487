import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { basename, resolve } from 'node:path';
import { readTextFile } from '../../cli/input/text-file.js';
import { print } from '../../cli/terminal/output.js';
import { XceError, type Client, type Job, type JobSpec } from '../../client/index.js';
import { TaskIndexes } from '../../protocol/array-range.js';
import { clusterName, type Session, type SlurmCommand } from '../command.js';
import { labelNames } from '../labels.js';
import { jobOptions, jobVariables, refusedJobVariables } from '../submit/job-options.js';
import { explainRefusal, InDoubt, sendOnce } from '../submit/sending.js';
import { memoryOptions, type Shape } from '../submit/shape.js';
import { contextOf, requestOf, requireRunnable } from '../submit/spec.js';
import {
  allocationPatterns,
  defined,
  exported,
  filePattern,
  isTruncating,
  requestVariables,
  withoutJob,
  workerPatterns,
  type Variables,
} from '../submit/variables.js';
import { directivesOf, pbsOptionsOf } from '../syntax/directives.js';
import { compressIndexes, expandIndexes } from '../syntax/lists.js';
import { BadOption, parseOptions, withVariables, type Options } from '../syntax/options.js';

const table = {
  ...jobOptions,
  honoured: {
    ...jobOptions.honoured,
    array: 'a=',
    error: 'e=',
    export: '=',
    'ignore-pbs': '',
    input: 'i=',
    key: '=',
    'no-requeue': '',
    'open-mode': '=',
    output: 'o=',
    parsable: '',
    propagate: '?',
    requeue: '',
    'test-only': '',
    wait: 'W',
    wrap: '=',
  },
  hints: { ...jobOptions.hints, 'kill-on-invalid-dep': '=' },
  refused: {
    ...jobOptions.refused,
    batch: ['=', 'use --constraint'],
    'export-file': ['=', 'use --export'],
  },
  variables: {
    ...jobVariables('SBATCH'),
    SBATCH_ARRAY_INX: 'array',
    SBATCH_ERROR: 'error',
    SBATCH_EXPORT: 'export',
    SBATCH_IGNORE_PBS: 'ignore-pbs',
    SBATCH_INPUT: 'input',
    SBATCH_NO_REQUEUE: 'no-requeue',
    SBATCH_OPEN_MODE: 'open-mode',
    SBATCH_OUTPUT: 'output',
    SBATCH_REQUEUE: 'requeue',
    SBATCH_WAIT: 'wait',
  },
  refusedVariables: { ...refusedJobVariables('SBATCH'), SBATCH_BATCH: 'batch' },
} as const;

type Given = Options<keyof typeof table.honoured>;

interface Script {
  readonly text: string;
  readonly name: string;
  readonly path?: string;
}

function scriptOf(given: Given): Script {
  const [wrapped, [path]] = [given.get('wrap'), given.operands];
  if (wrapped !== undefined && path !== undefined) throw new Error('Script arguments not permitted with --wrap option');
  if (wrapped !== undefined) return { text: `#!/bin/sh\n${wrapped}\n`, name: 'wrap' };
  if (path !== undefined && !existsSync(path)) throw new Error(`Unable to open file ${path}`);
  const text = readTextFile(path ?? '-', 'script');
  if (text.trim() === '') throw new Error('Batch script is empty!');
  if (!text.startsWith('#!'))
    throw new Error('This does not look like a batch script. Its first line must be like #!/bin/sh');
  return path === undefined ? { text, name: 'sbatch' } : { text, name: basename(path), path: resolve(path) };
}

/** The command line beats the variables, which beat the script. */
function allOptions(given: Given, script: string, session: Session): Given {
  const directives = parseOptions(table, directivesOf(script, '#SBATCH').flat());
  const [stray] = directives.operands;
  if (/^(hetjob|packjob)$/.test(stray ?? '')) throw new BadOption('hetjob is not supported by xce: submit each part');
  if (stray !== undefined) throw new BadOption(`Invalid directive found in batch script: ${stray}`);
  if ([given, directives].some((layer) => memoryOptions.filter(layer.has).length > 1))
    throw new Error('--mem, --mem-per-cpu, and --mem-per-gpu are mutually exclusive.');
  const options = withVariables(given, table).over(directives);
  if (options.has('ignore-pbs') || !script.includes('#PBS')) return options;
  return options.over(parseOptions(table, pbsOptionsOf(script, session.warn)));
}

function arrayOf(text: string): { array: JobSpec['array']; env: Variables } {
  const [, range = '', throttle] = /^([^%]*)(?:%(\d{1,9}))?$/.exec(text.replace(/[[\]]/g, '')) ?? [];
  const indexes = expandIndexes(range);
  if (!indexes) throw new Error('Batch job submission failed: Invalid job array specification');
  const [least = 0, second = least + 1] = indexes;
  const isEven = indexes.every((index, place) => index === least + place * (second - least));
  return {
    array: {
      range: typeof TaskIndexes.parse(range) === 'string' ? compressIndexes(indexes) : range,
      maxRunning: Number(throttle) || undefined,
      numbered: true,
    },
    env: defined({
      SLURM_ARRAY_TASK_COUNT: indexes.length,
      SLURM_ARRAY_TASK_MIN: least,
      SLURM_ARRAY_TASK_MAX: indexes.at(-1),
      SLURM_ARRAY_TASK_STEP: isEven ? second - least : 1,
    }),
  };
}

const inputVariable = 'SLURM_JOB_INPUT';

/** A job of xce reads nothing, so its script gets a line that opens the file. */
function withInput(script: string): string {
  const [line] = /^#!.*[ /](ba|da|k|z)?sh\b.*\n/.exec(script) ?? [];
  if (!line) throw new BadOption('--input is supported by xce only for a script of sh, bash, ksh or zsh');
  return `${line}exec <"$${inputVariable}" || exit\n${script.slice(line.length)}`;
}

const firstRank = { SLURM_PROCID: '0', SLURM_LOCALID: '0', SLURM_NODEID: '0', SLURM_GTIDS: '0' };

async function specOf(options: Given, script: Script, session: Session): Promise<[JobSpec, Shape]> {
  const input = options.read('input', (path) => (['/dev/null', 'none'].includes(path) ? '' : path));
  const { array, env } = options.read('array', arrayOf) ?? {};
  const truncate = options.read('open-mode', isTruncating) ?? true;
  const { spec, shape } = await requestOf(options, session);
  const user = (await session.caller()).name;
  const [output, error] = [options.get('output') || (array ? 'slurm-%A_%a.out' : 'slurm-%j.out'), options.get('error')];
  const file = (text: string): string => filePattern(text, { user, isArray: array !== undefined });
  const requeue = options.lastOf('requeue', 'no-requeue');
  const job: JobSpec = {
    ...spec,
    name: spec.name ?? script.name,
    script: input ? withInput(script.text) : script.text,
    args: options.operands.slice(1),
    labels: defined({ ...spec.labels, [labelNames.script]: script.path }),
    array,
    output: file(output),
    error: error && error !== output ? file(error) : undefined,
    truncate,
    requeueOn: requeue === 'requeue' ? ['worker-lost'] : undefined,
    noRequeue: requeue === 'no-requeue' || undefined,
    context: contextOf(options.list('propagate')),
    env: {
      ...withoutJob(exported(options.get('export'), session)),
      ...requestVariables(options, shape, user),
      ...firstRank,
      ENVIRONMENT: 'BATCH',
      ...env,
    },
    envPatterns: {
      ...allocationPatterns(shape),
      ...workerPatterns,
      SLURM_RESTART_COUNT: '{restarts}',
      ...(input && { [inputVariable]: file(input) }),
      ...((shape.gpus > 0 || spec.exclusive) && { SLURM_JOB_GPUS: '{gpus}' }),
      ...(array && { SLURM_ARRAY_JOB_ID: '{job}', SLURM_ARRAY_TASK_ID: '{task}' }),
    },
  };
  return [job, shape];
}

/** The job's code, 1 for any other bad end, and the highest of an array's. */
async function exitCodeAfter(client: Client, id: string): Promise<number> {
  const codeOf = ({ state, exitCode }: Job): number => (state === 'done' ? 0 : exitCode || 1);
  const job = await client.wait(id);
  let highest = codeOf(job);
  for (let after: string | undefined, hasMore = Boolean(job.tasks?.failed); hasMore;) {
    const { jobs, next } = await client.listTasks(id, { state: 'failed', after, limit: 1000 });
    highest = Math.max(highest, ...jobs.map(codeOf));
    [after, hasMore] = [next ?? undefined, next !== null];
  }
  return highest;
}

async function submit(options: Given, script: Script, session: Session): Promise<string | undefined> {
  const key = options.get('key') ?? randomBytes(16).toString('hex');
  try {
    const [[spec, shape], client] = [await specOf(options, script, session), await session.client()];
    if (options.has('test-only')) {
      await requireRunnable(spec, shape, session);
      const [{ nodes }, { cpus }] = [shape, shape.whole ?? shape];
      return void session.say(`Job would use ${nodes * cpus} processors on ${nodes} nodes; nothing was submitted`);
    }
    const { id, notice } = await sendOnce(session, () => client.submit(spec, { key }));
    // Before the id, which some tools take to be the last word of both streams.
    if (notice) session.warn(notice);
    return id;
  } catch (error) {
    if (error instanceof XceError) throw new Error(`Batch job submission failed: ${explainRefusal(error)}`);
    if (!(error instanceof InDoubt)) throw error;
    throw new Error(`the job may yet run (${error.message}). To find out safely, repeat this with --key=${key}`);
  }
}

export const command: SlurmCommand<keyof typeof table.honoured> = {
  usage: '[SCRIPT [ARG...]]',
  options: table,
  usageCode: 255,
  errorCodeVariable: 'SLURM_EXIT_ERROR',
  async run(given, session) {
    const script = scriptOf(given);
    const options = allOptions(given, script.text, session);
    const id = await submit(options, script, session);
    if (id === undefined) return 0;
    const isRouted = options.has('clusters');
    if (options.has('parsable')) print([isRouted ? `${id};${clusterName}` : id]);
    else if (!options.has('quiet')) print([`Submitted batch job ${id}${isRouted ? ` on cluster ${clusterName}` : ''}`]);
    return options.has('wait') ? exitCodeAfter(await session.client(), id) : 0;
  },
};
