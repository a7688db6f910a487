import { writeFileSync } from 'node:fs';
import { outlastOwnStop } from '../../cli/input/own-process.js';
import { readTextFile } from '../../cli/input/text-file.js';
import { note, print } from '../../cli/terminal/output.js';
import type { Client } from '../../client/index.js';
import { messageOf } from '../../protocol/errors.js';
import { hasEnded, jobStates } from '../../protocol/job-states.js';
import { limits } from '../../protocol/limits.js';
import {
  clusterName,
  hasCode,
  minJobAgeMs,
  noJson,
  PlainError,
  requireOwnCluster,
  slurmVersion,
  versionLine,
  writeLines,
  type Session,
  type SlurmCommand,
} from '../command.js';
import { getJobs, listFields, parseJobIds, unfold } from '../report/job-rows.js';
import { allFields, type FullJob } from '../report/job-view.js';
import { jobRecord, licenseRecord, nodeRecord, partitionRecord } from '../report/records.js';
import { hold, nameAmong, updateJob, updateNode, updatePartition, type Pair } from '../submit/updates.js';
import { compressHosts, expandHosts, sortHosts } from '../syntax/lists.js';
import { withVariables } from '../syntax/options.js';
import { formatMoment, secondMs } from '../syntax/times.js';

const table = {
  honoured: { clusters: 'M=', help: 'h', oneliner: 'o' },
  hints: {
    all: 'a',
    details: 'd',
    federation: '',
    future: 'F',
    hide: '',
    local: '',
    quiet: 'Q',
    sibling: '',
    verbose: 'v',
  },
  refused: { json: noJson, uid: ['u=', "a command acts as its token's owner"], yaml: noJson },
  variables: { SLURM_CLUSTERS: 'clusters' },
} as const;

/** Gives records, each of some lines. */
type Show = (subject: string | undefined, session: Session) => Promise<string[][]>;
type Verb = (words: readonly string[], session: Session) => Promise<number>;

function hostsIn(text: string | undefined): string[] {
  const hosts = expandHosts(text?.startsWith('/') ? readTextFile(text, 'file of hosts') : (text ?? ''));
  if (!hosts) throw new Error(`Invalid hostlist: ${text}`);
  if (hosts.length === 0) throw new Error('host list is empty');
  return hosts;
}

function named<Thing extends { name: string }>(things: Thing[], kind: string, names: string[] | undefined): Thing[] {
  return (
    names?.map((name) => {
      const thing = things.find((each) => each.name === name);
      if (!thing) throw new PlainError(`${kind} ${name} not found`);
      return thing;
    }) ?? things
  );
}

const showJobs: Show = async (subject, session) => {
  const client = await session.client();
  const jobs: FullJob[] = subject
    ? await getJobs(client, parseJobIds([subject]))
    : await listFields(client, allFields, { states: ['pending', 'starting', 'running'] });
  if (subject && jobs.length === 0) throw new PlainError('slurm_load_jobs error: Invalid job id specified');
  if (jobs.length === 0) return [['No jobs in the system']];
  return (await unfold(session, jobs, { states: jobStates, isCompact: true })).map(jobRecord);
};

const records: Readonly<Record<string, Show>> = {
  jobs: showJobs,
  jobid: showJobs,
  async nodes(subject, session) {
    const { workers } = await (await session.client()).listWorkers();
    return named(workers, 'Node', subject === undefined ? undefined : hostsIn(subject)).map(nodeRecord);
  },
  async partitions(subject, session) {
    const client = await session.client();
    const [{ queues }, { workers }] = await Promise.all([client.listQueues(), client.listWorkers()]);
    return named(queues, 'Partition', subject?.split(',')).map((queue) => partitionRecord(queue, workers));
  },
  licenses: async (subject, session) =>
    named((await (await session.client()).listPools()).pools, 'License', subject?.split(',')).map(licenseRecord),
  reservations: () => Promise.resolve([['No reservations in the system']]),
};

/** The settings that tools look for. */
async function configuration(session: Session): Promise<string[]> {
  const { members } = await (await session.client()).status();
  const settings = {
    AccountingStorageType: 'accounting_storage/slurmdbd',
    ClusterName: clusterName,
    DefMemPerNode: 'UNLIMITED',
    JobRequeue: 0,
    MaxArraySize: limits.tasks + 1,
    MaxTasksPerNode: limits.ranksPerNode,
    MinJobAge: `${minJobAgeMs / secondMs} sec`,
    MpiDefault: 'none',
    SchedulerTimeSlice: '1 sec',
    SchedulerType: 'sched/backfill',
    SelectType: 'select/cons_tres',
    SelectTypeParameters: 'CR_CPU_MEMORY',
    SLURM_VERSION: slurmVersion,
    ...Object.fromEntries(members.map(({ id, address }, place) => [`SlurmctldHost[${place}]`, `${id}(${address})`])),
  };
  const lines = Object.entries(settings).map(([name, value]) => `${name.padEnd(23)} = ${value}`);
  return [`Configuration data as of ${formatMoment(Date.now())}`, ...lines];
}

const lists: Readonly<Record<string, (subject: string | undefined, session: Session) => string[] | Promise<string[]>>> =
  {
    config: (_, session) => configuration(session),
    hostnames: (subject) => hostsIn(subject ?? process.env.SLURM_JOB_NODELIST ?? process.env.SLURM_NODELIST),
    hostlist: (subject) => [compressHosts(hostsIn(subject))],
    hostlistsorted: (subject) => [compressHosts(sortHosts(hostsIn(subject)))],
  };

function pairOf(word: string): Pair {
  const [, name = '', sign = '', value = ''] = /^([^=]*?)(?:([+-]?)=(.*))?$/s.exec(word) ?? [];
  return [name, sign + value];
}

async function show([first = '', ...rest]: readonly string[], session: Session, isOneLine: boolean): Promise<number> {
  const [typed, joined] = pairOf(first);
  const name = nameAmong([...Object.keys(records), ...Object.keys(lists)], typed) ?? '';
  const subject = joined || rest.join() || undefined;
  if (lists[name]) print(await lists[name](subject, session));
  else if (!records[name]) throw new PlainError(`invalid entity:${typed} for keyword:show`);
  else
    writeLines(
      (await records[name](subject, session)).map((lines) =>
        isOneLine ? lines.join(' ') : `${lines.join('\n   ')}\n`,
      ),
    );
  return 0;
}

/** Goes on after a job that is refused, and then exits with 1. */
async function forEachJob(
  ids: readonly string[],
  session: Session,
  act: (client: Client, id: string) => Promise<unknown>,
): Promise<number> {
  const client = await session.client();
  const failures = await Promise.all(
    ids.map((id) =>
      act(client, id).then(
        () => [],
        (error: unknown) => [
          hasCode(error, 'not_found') && /\bjob\b/.test(error.message)
            ? `Invalid job id specified for job ${id}`
            : messageOf(error),
        ],
      ),
    ),
  );
  new Set(failures.flat()).forEach((line) => note(line));
  return Number(failures.flat().length > 0);
}

/** Takes ids, `JobId=ID` and `JobName=NAME`. */
function onJobs(act: (client: Client, id: string) => Promise<unknown>): Verb {
  return async (words, session) => {
    if (words.length === 0) throw new PlainError('too few arguments: a job id is needed');
    const ids: string[] = [];
    for (const word of words) {
      const [name, value] = pairOf(word);
      if (!/^(job)?name$/i.test(name)) ids.push(...parseJobIds([value || word]));
      else {
        const query = { name: value, owner: (await session.caller()).owner };
        const jobs = await listFields(await session.client(), ['id', 'state'], query);
        ids.push(...jobs.filter(({ state }) => !hasEnded(state)).map(({ id }) => id));
      }
    }
    return forEachJob(ids, session, act);
  };
}

async function release(client: Client, id: string): Promise<void> {
  const [job, [array]] = [await client.release(id), id.split('_')];
  if (job.reason === 'held' && id !== array)
    throw new Error(`job ${id} is held with its whole array: release ${array}`);
}

async function requeue(client: Client, id: string, isHeld: boolean): Promise<unknown> {
  outlastOwnStop();
  const { state } = await client.getJob(id);
  if (state !== 'failed' && state !== 'cancelled') return client.requeue(id, { hold: isHeld || undefined });
  if (isHeld) throw new Error(`job ${id} has ended, so it can be requeued only without a hold`);
  return client.retry(id);
}

const update: Verb = async (words, session) => {
  // `job 12` says the same as `JobId=12`.
  const [first = '', second, ...others] = words;
  const pairs = (first.includes('=') ? words : [`${first}=${second}`, ...others]).map(pairOf);
  const kindOf = ([name]: Pair): string | undefined =>
    /^(job(?=id$|$)|node(?=name$|$)|partition(?=name$))/.exec(name.toLowerCase())?.[0];
  const target = pairs.find(kindOf) ?? pairs.find(([name]) => /^partition$/i.test(name));
  if (!target) throw new PlainError('No valid entity in update command: give JobId=, NodeName= or PartitionName=');
  const [subject, changes] = [target[1], pairs.filter((pair) => pair !== target)];
  if (kindOf(target) === 'job')
    return forEachJob(parseJobIds([subject]), session, (client, id) => updateJob(client, id, changes));
  const client = await session.client();
  if (kindOf(target) === 'node') for (const name of hostsIn(subject)) await updateNode(client, name, changes);
  else await updatePartition(client, subject, changes);
  return 0;
};

const writeScript: Verb = async ([kind = '', id = '', path = `slurm-${id}.sh`], session) => {
  if (!nameAmong(['batch_script'], kind)) throw new PlainError(`invalid write argument:${kind}`);
  const [job] = await getJobs(await session.client(), parseJobIds([id]));
  if (job?.script === undefined) throw new Error(`job ${id} has no script that you may read`);
  if (path === '-') process.stdout.write(job.script);
  else {
    writeFileSync(path, job.script);
    print([`batch script for job ${id} written to ${path}`]);
  }
  return 0;
};

const verbs: Readonly<Record<string, Verb>> = {
  hold: onJobs(hold),
  uhold: onJobs(hold),
  release: onJobs(release),
  requeue: onJobs((client, id) => requeue(client, id, false)),
  requeuehold: onJobs((client, id) => requeue(client, id, true)),
  update,
  write: writeScript,
  version: () => Promise.resolve((print([versionLine]), 0)),
  async ping(_, session) {
    const { leader, ready } = await (await session.client()).status();
    print([`Slurmctld(primary) at ${leader ?? clusterName} is ${ready ? 'UP' : 'DOWN'}`]);
    return Number(!ready);
  },
};

export const command: SlurmCommand<keyof typeof table.honoured> = {
  usage: `show|${Object.keys(verbs).join('|')} ...`,
  options: table,
  run(options, session) {
    requireOwnCluster(withVariables(options, table).list('clusters'));
    const [typed = '', ...words] = options.operands;
    const name = nameAmong(['show', ...Object.keys(verbs)], typed) ?? '';
    if (name === 'show') return show(words, session, options.has('oneliner'));
    if (!verbs[name]) throw new PlainError(`invalid keyword: ${typed}; xce's scontrol takes ${command.usage}`);
    return verbs[name](words, session);
  },
};
