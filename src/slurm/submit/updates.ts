// `scontrol update`, from `Name=value` pairs to calls.
import type { Client, Job, JobUpdate, QueueSettings } from '../../client/index.js';
import { note } from '../../cli/terminal/output.js';
import { hasEnded } from '../../protocol/job-states.js';
import { hasCode, PlainError } from '../command.js';
import { labelNames, noteOptions } from '../labels.js';
import { mebibyte, parseCounted, parseMemory } from '../syntax/amounts.js';
import { parseMoment, parseTimeLimit } from '../syntax/times.js';

export type Pair = readonly [name: string, value: string];

/** Each gives undefined for a value that it cannot read. */
type Readers<Subject, Change> = Readonly<Record<string, (value: string, subject: Subject) => Change | undefined>>;

/** Names may be in any case, and cut short. */
export function nameAmong(names: readonly string[], typed: string): string | undefined {
  const wanted = typed.toLowerCase();
  return names.find((name) => name === wanted) ?? names.find((name) => wanted !== '' && name.startsWith(wanted));
}

function changeOf<Subject, Change>(readers: Readers<Subject, Change>, [name, value]: Pair, subject: Subject): Change {
  const read = readers[nameAmong(Object.keys(readers), name) ?? ''];
  if (!read) throw new PlainError(`Update of this parameter is not supported: ${name}=${value}`);
  const change = read(value, subject);
  if (change === undefined) throw new Error(`Invalid ${name} value: ${value}`);
  return change;
}

function changesOf<Change>(readers: Readers<undefined, Change>, pairs: readonly Pair[]): Partial<Change> {
  return Object.assign({}, ...pairs.map((pair) => changeOf(readers, pair, undefined))) as Partial<Change>;
}

function given<Value, Change>(value: Value | undefined, make: (value: Value) => Change): Change | undefined {
  return value === undefined ? undefined : make(value);
}

const integer = (text: string): number | undefined => (/^[+-]?\d{1,9}$/.test(text) ? Number(text) : undefined);

function timeLimitOf(value: string, { timeLimitMs }: Job): JobUpdate | undefined {
  const sign = /^[+-]/.exec(value)?.[0];
  const limitMs = parseTimeLimit(sign ? value.slice(1) : value);
  if (!sign) return given(limitMs, () => ({ timeLimitMs: limitMs }));
  return limitMs && timeLimitMs ? { timeLimitMs: timeLimitMs + Number(`${sign}1`) * limitMs } : undefined;
}

function relabelled({ labels }: Job, name: string, value: string): JobUpdate {
  return { labels: Object.fromEntries(Object.entries({ ...labels, [name]: value }).filter(([, text]) => text !== '')) };
}

function gpusOf(value: string): JobUpdate | undefined {
  const [gpus, ...others] = parseCounted(value) ?? [];
  return gpus?.name === 'gpu' && others.length === 0 ? { gpus: gpus.count, gpuType: gpus.type ?? null } : undefined;
}

const beginOf = (value: string): JobUpdate | undefined =>
  given(parseMoment(value, 'future'), (time) => ({ beginAt: new Date(time).toISOString() }));

const jobReaders: Readers<Job, JobUpdate> = {
  timelimit: timeLimitOf,
  jobname: (name) => ({ name }),
  name: (name) => ({ name }),
  partition: (queue) => ({ queue }),
  priority: (value) => given(integer(value), (priority) => ({ priority })),
  nice: (value) => given(integer(value || '100'), (nice) => ({ priority: -nice })),
  arraytaskthrottle: (value) => given(integer(value), (count) => ({ maxRunning: count || null })),
  starttime: beginOf,
  eligibletime: beginOf,
  numcpus: (value, { nodes }) => given(integer(value), (cpus) => ({ cpus: Math.ceil(cpus / nodes) })),
  mincpusnode: (value) => given(integer(value), (cpus) => ({ cpus })),
  cpuspertask: (value, job) =>
    given(integer(value), (cpus) => ({
      cpus: cpus * job.ranksPerNode,
      ...relabelled(job, labelNames.cpusPerTask, value),
    })),
  minmemorynode: (value, job) =>
    given(parseMemory(value), (size) => ({
      memoryBytes: size * mebibyte || null,
      ...relabelled(job, labelNames.memoryPerCpu, ''),
    })),
  minmemorycpu: (value, job) =>
    given(parseMemory(value), (size) => ({
      memoryBytes: size * mebibyte * job.cpus || null,
      ...relabelled(job, labelNames.memoryPerCpu, String(size)),
    })),
  gres: gpusOf,
  trespernode: gpusOf,
  ...Object.fromEntries(noteOptions.map((name) => [name, (value: string, job: Job) => relabelled(job, name, value)])),
};

/** Scripts hold all that squeue lists, so a job that runs is no error. */
export async function hold(client: Client, id: string): Promise<void> {
  await client.hold(id).catch(async (error: unknown) => {
    if (!hasCode(error, 'conflict') || hasEnded((await client.getJob(id)).state)) throw error;
    note(`scontrol: warning: ${error.message}`);
  });
}

/** The pairs are one change, which happens whole or not at all. `Priority=0` holds, and another priority releases. */
export async function updateJob(client: Client, id: string, pairs: readonly Pair[]): Promise<void> {
  const job = await client.getJob(id);
  const changes: JobUpdate = {};
  let isHeld: boolean | undefined;
  for (const pair of pairs) {
    const change = changeOf(jobReaders, pair, { ...job, ...changes } as Job);
    const isPriority = nameAmong(Object.keys(jobReaders), pair[0]) === 'priority';
    if (isPriority) isHeld = change.priority === 0;
    if (!isPriority || !isHeld) Object.assign(changes, change);
  }
  const [hasChanges, [array]] = [Object.keys(changes).length > 0, job.id.split('_')];
  if (hasChanges && array !== job.id)
    throw new Error(`job ${job.id} is a task, and xce updates only its whole array: JobId=${array}`);
  // First, since a change may let the job start.
  if (isHeld) await hold(client, job.id);
  if (hasChanges) await client.update(job.id, changes);
  if (isHeld === false && job.reason === 'held') await client.release(job.id);
}

const nodeReaders: Readers<undefined, { state?: string; reason?: string }> = {
  state: (value) => given(nameAmong(['drain', 'resume', 'undrain', 'idle'], value), (state) => ({ state })),
  reason: (reason) => ({ reason }),
};

export async function updateNode(client: Client, name: string, pairs: readonly Pair[]): Promise<void> {
  const { state, reason } = changesOf(nodeReaders, pairs);
  if (state === undefined) throw new Error('State=DRAIN or State=RESUME is needed');
  await (state === 'drain' ? client.drainWorker(name, { reason }) : client.resumeWorker(name));
}

const partitionReaders: Readers<undefined, QueueSettings & { state?: string }> = {
  state: (value) => given(nameAmong(['up', 'down', 'drain', 'inactive'], value), (state) => ({ state })),
  maxtime: (value) => given(parseTimeLimit(value), (maxTimeLimitMs) => ({ maxTimeLimitMs })),
  defaulttime: (value) => given(parseTimeLimit(value), (defaultTimeLimitMs) => ({ defaultTimeLimitMs })),
  prioritytier: (value) => given(integer(value), (priority) => ({ priority })),
};

export async function updatePartition(client: Client, name: string, pairs: readonly Pair[]): Promise<void> {
  const { state, ...settings } = changesOf(partitionReaders, pairs);
  if (Object.keys(settings).length > 0) await client.updateQueue(name, settings);
  if (state === undefined) return;
  await (state === 'drain' || state === 'inactive' ? client.closeQueue(name) : client.openQueue(name));
  await (state === 'down' || state === 'inactive' ? client.pauseQueue(name) : client.resumeQueue(name));
}
