// From Slurm's options to a job.
import { resolve } from 'node:path';
import { ownSoftLimits, ownUmask, refuseGarbledDirectory } from '../../cli/input/own-process.js';
import type { JobSpec, Queue, Worker } from '../../client/index.js';
import type { JobContext, Warning } from '../../protocol/jobs.js';
import { parseSignal } from '../../protocol/signals.js';
import { requireOwnCluster, type Session } from '../command.js';
import { defaultPartition, labelNames, noteOptions } from '../labels.js';
import { parseCounted, parseMemory } from '../syntax/amounts.js';
import { parseBinding } from '../syntax/gpu-bind.js';
import { BadOption } from '../syntax/options.js';
import { minuteMs, parseMoment, parseTimeLimit, secondMs } from '../syntax/times.js';
import type { JobOptions } from './job-options.js';
import { chooseShape, fits, hostsOf, memoryOptions, type Shape } from './shape.js';

type Warn = (text: string) => void;
type Dependencies = Pick<JobSpec, 'afterOk' | 'afterFail' | 'afterAny' | 'afterStart' | 'singleton'>;
type MailEvent = NonNullable<NonNullable<JobSpec['mail']>['on']>[number];

export const dependencyKinds = new Map<string, Exclude<keyof Dependencies, 'singleton'>>([
  ['afterok', 'afterOk'],
  ['afternotok', 'afterFail'],
  ['afterany', 'afterAny'],
  ['after', 'afterStart'],
]);

export function parseDependencies(text: string, warn: Warn): Dependencies {
  const found: Dependencies = {};
  if (text.includes('?')) throw new BadOption('--dependency with ? is not supported by xce: all must be met');
  if (text.includes('+')) throw new BadOption('--dependency with a delay is not supported by xce: sleep in the job');
  for (const item of text.split(',').filter((some) => some !== '' && some !== '0')) {
    const [word = '', ...ids] = (/^\d/.test(item) ? `afterany:${item}` : item).toLowerCase().split(':');
    if (word === 'aftercorr') warn('aftercorr waits for the whole array, as afterok does');
    const kind = dependencyKinds.get(word === 'aftercorr' ? 'afterok' : word);
    if (word === 'singleton' && ids.length === 0) found.singleton = true;
    else if (kind && ids.length > 0 && ids.every((id) => /^\d+(_(\d+|\*))?$/.test(id)))
      found[kind] = [...(found[kind] ?? []), ...ids.map((id) => id.replace('_*', ''))];
    else throw new Error(`Job dependency problem: cannot read ${item}`);
  }
  return found;
}

/** `a&b`, `a,b`, `a|b` and `a&(b|c)`. A count, as in `a*2`, asks for the feature on every worker. */
export function parseConstraint(text: string): string[] | undefined {
  const terms = text.split(/[&,]/).map((term) => term.trim().replace(/\*\d+/g, ''));
  // Without brackets, Slurm reads `a&b|c` from the left, which a list of requirements cannot say.
  const isAmbiguous = terms.length > 1 && terms.some((term) => term.includes('|') && !/^\[?[([].*[)\]]\]?$/.test(term));
  // A label has no colon.
  const labels = terms.map((term) => term.replace(/[[\]()\s]/g, '').replaceAll(':', '='));
  if (text.trim() === '') return [];
  return !isAmbiguous && labels.every((label) => /^\w[\w.@=-]*(\|\w[\w.@=-]*)*$/.test(label)) ? labels : undefined;
}

/** `[B:]SIGNAL[@SECONDS]`. */
export function parseWarning(text: string): Warning | undefined {
  const [, flags = '', name = '', seconds = 60] = /^(?:([BR]{1,2}):)?(\w+)(?:@(\d{1,5}))?$/i.exec(text) ?? [];
  const signal = parseSignal(name);
  return signal && { signal, to: /b/i.test(flags) ? 'command' : 'ranks', beforeMs: Number(seconds) * secondMs };
}

const mailEvents = new Map<string, MailEvent[]>([
  ['ALL', ['start', 'end', 'fail', 'requeue']],
  ['BEGIN', ['start']],
  ['END', ['end']],
  ['FAIL', ['fail']],
  ['INVALID_DEPEND', ['fail']],
  ['REQUEUE', ['requeue']],
  ['TIME_LIMIT', ['fail']],
  ...['ARRAY_TASKS', 'NONE', 'STAGE_OUT', 'TIME_LIMIT_50', 'TIME_LIMIT_80', 'TIME_LIMIT_90'].map(
    (type): [string, MailEvent[]] => [type, []],
  ),
]);

function mailOf(options: JobOptions, user: string, warn: Warn): JobSpec['mail'] {
  const types = options.list('mail-type')?.map((type) => type.toUpperCase()) ?? [];
  const unknown = types.filter((type) => !mailEvents.has(type));
  if (unknown.length > 0 && unknown.length === types.length)
    throw new BadOption(`Invalid --mail-type specification: ${types.join()}`);
  for (const type of unknown) warn(`--mail-type has no ${type}`);
  const on = [...new Set(types.flatMap((type) => mailEvents.get(type) ?? []))];
  const to = options.get('mail-user') || user;
  if (on.length === 0) return undefined;
  if (/^\w[\w.%+=@'-]*(,\w[\w.%+=@'-]*)*$/.test(to)) return { to, on };
  // Templates are full of placeholders such as <your address>, and Slurm runs them.
  warn(`no mail will be sent, since --mail-user is not an address: ${to}`);
  return undefined;
}

const topPriority = 1_000_000;

function priorityOf(options: JobOptions): number | undefined {
  const nice = options.read('nice', (text) => (/^([+-]?\d{1,10})?$/.test(text) ? Number(text || 100) : undefined));
  if (options.get('priority')?.toUpperCase() === 'TOP') return topPriority;
  return options.count('priority', 0) ?? (nice ? -Math.min(nice, topPriority) : undefined);
}

/** Licences, and generic resources other than GPUs. */
function resourcesOf(options: JobOptions): JobSpec['resources'] {
  const counted = [...(options.read('gres', parseCounted) ?? []), ...(options.read('licenses', parseCounted) ?? [])];
  const others = counted.filter(({ name, count }) => name !== 'gpu' && count > 0);
  const entries = others.map(({ name, type, count }) => [type ? `${name}.${type}` : name, count] as const);
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

function labelsOf(options: JobOptions, { tasks, nodes }: Shape): Record<string, string> {
  const isPerCpu = options.lastOf(...memoryOptions) === 'mem-per-cpu';
  const entries = [
    ...noteOptions.map((name) => [name, options.get(name)]),
    [labelNames.tasks, tasks % nodes !== 0 && tasks],
    [labelNames.cpusPerTask, options.count('cpus-per-task')],
    [labelNames.memoryPerCpu, isPerCpu && options.read('mem-per-cpu', parseMemory)],
  ];
  return Object.fromEntries(entries.flatMap(([name, value]) => (value ? [[name, String(value)]] : [])));
}

/** `propagate` is ALL, NONE, or some names of limits. */
export function contextOf(propagate: readonly string[] = ['ALL']): JobContext {
  const wanted = propagate.map((name) => name.toLowerCase());
  const limits = Object.entries(ownSoftLimits() ?? {}).filter(
    ([name]) => wanted.includes('all') || wanted.includes(name),
  );
  const { SLURM_UMASK: umask } = process.env;
  if (umask && !/^0*[0-7]{1,3}$/.test(umask)) throw new BadOption(`SLURM_UMASK must be octal, such as 022: ${umask}`);
  return { umask: umask ? parseInt(umask, 8) : ownUmask(), limits: Object.fromEntries(limits) };
}

function queueOf(options: JobOptions, warn: Warn): string | undefined {
  const [queue, ...others] = options.get('partition')?.split(',') ?? [];
  if (others.length > 0) warn(`a job waits in one partition, so this one goes to ${queue}`);
  return queue || undefined;
}

async function findQueue(name = defaultPartition, session: Session): Promise<Queue | undefined> {
  return (await (await session.client()).listQueues()).queues.find((queue) => queue.name === name);
}

/** A job that names no limit gets its queue's default, so where there is one, this stands for none. */
const yearMs = 365 * 24 * 60 * minuteMs;

async function timeLimitOf(
  options: JobOptions,
  name: string | undefined,
  session: Session,
): Promise<number | undefined> {
  const limitMs = options.read('time', parseTimeLimit);
  if (limitMs !== null) return limitMs;
  const queue = await findQueue(name, session);
  return queue?.maxTimeLimitMs ?? (queue?.defaultTimeLimitMs ? Math.max(yearMs, queue.defaultTimeLimitMs) : undefined);
}

async function eligibleWorkers(
  { queue = defaultPartition, on, notOn, require = [] }: JobSpec,
  session: Session,
): Promise<Worker[]> {
  return (await (await session.client()).listWorkers()).workers.filter(
    ({ name, state, queues, labels }) =>
      state !== 'lost' &&
      queues.includes(queue) &&
      (on?.includes(name) ?? true) &&
      !notOn?.includes(name) &&
      require.every((either) => either.split('|').some((label) => labels.includes(label))),
  );
}

/** Throws if the cluster, as it is now, could never start the job. */
export async function requireRunnable(spec: JobSpec, shape: Shape, session: Session): Promise<void> {
  const queue = await findQueue(spec.queue, session);
  if (!queue) throw new Error(`Invalid partition name specified: ${spec.queue}`);
  if (queue.closed) throw new Error(`Required partition not available (inactive or drain): ${queue.name}`);
  if ((spec.timeLimitMs ?? 0) > (queue.maxTimeLimitMs ?? Infinity))
    throw new Error('Requested time limit is invalid (missing or exceeds some limit)');
  const { pools } = await (await session.client()).listPools();
  const hasResources = ({ resources }: Worker): boolean =>
    Object.entries(spec.resources ?? {}).every(
      ([name, count]) => count <= (pools.find((pool) => pool.name === name)?.count ?? resources[name] ?? 0),
    );
  const hosts = (await eligibleWorkers(spec, session)).filter((worker) => fits(shape, worker) && hasResources(worker));
  if (hosts.length < shape.nodes)
    throw new Error(
      `Requested node configuration is not available: it needs ${shape.nodes} of the nodes, and ${hosts.length} could run it`,
    );
}

/** All of a job but what it runs, its files and its variables. */
export async function requestOf(options: JobOptions, session: Session): Promise<{ spec: JobSpec; shape: Shape }> {
  requireOwnCluster(options.list('clusters'));
  refuseGarbledDirectory();
  const beginAt = options.read('begin', (text) => parseMoment(text, 'future'));
  const queue = queueOf(options, session.warn);
  // Only steps bind, but a mistake is better found now.
  options.read('gpu-bind', parseBinding);
  const spec: JobSpec = {
    name: options.get('job-name') || undefined,
    queue,
    cwd: resolve(options.get('chdir') ?? '.'),
    hold: options.has('hold') || undefined,
    exclusive: options.has('exclusive') || undefined,
    resources: resourcesOf(options),
    priority: priorityOf(options),
    timeLimitMs: await timeLimitOf(options, queue, session),
    beginAt: beginAt === undefined ? undefined : new Date(beginAt).toISOString(),
    require: options.read('constraint', parseConstraint),
    on: hostsOf(options, 'nodelist'),
    notOn: hostsOf(options, 'exclude'),
    warning: options.read('signal', parseWarning),
    ...parseDependencies(options.get('dependency') ?? '', session.warn),
  };
  const shape = await chooseShape(options, () => eligibleWorkers(spec, session), session.warn);
  const { nodes, tasks, cpus, gpus, gpuType, memoryBytes } = shape;
  const mail = mailOf(options, (await session.caller()).name, session.warn);
  const size = { nodes, ranksPerNode: Math.ceil(tasks / nodes), cpus, gpus: gpus || undefined, gpuType, memoryBytes };
  return { spec: { ...spec, ...size, mail, labels: labelsOf(options, shape) }, shape };
}
