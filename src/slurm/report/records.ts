// What `scontrol show` prints: lines of `Name=value` pairs.
import type { Pool, Queue, Worker } from '../../client/index.js';
import { pairsLine, slurmVersion } from '../command.js';
import { labelNames } from '../labels.js';
import { formatMemory } from '../syntax/amounts.js';
import { compressHosts, sortHosts } from '../syntax/lists.js';
import { formatMoment, longDuration } from '../syntax/times.js';
import * as jobs from './job-view.js';
import * as nodes from './node-view.js';
import { priorityOf } from './queue-fields.js';

const none = '(null)';
const linesOf = (...lines: Parameters<typeof pairsLine>[0][]): string[] => lines.map(pairsLine).filter(Boolean);
const durationOr = (absent: string, durationMs: number | null): string =>
  durationMs === null ? absent : longDuration(durationMs);

export function jobRecord(job: jobs.FullJob): string[] {
  const [array, tasks] = jobs.arrayPartsOf(job);
  const { uid, gid, group } = jobs.unixIdsOf(job);
  const memoryName = labelNames.memoryPerCpu in job.labels ? 'MinMemoryCPU' : 'MinMemoryNode';
  const hosts = jobs.hostsOf(job);
  return linesOf(
    {
      JobId: job.number,
      ArrayJobId: tasks && array,
      ArrayTaskId: tasks,
      ArrayTaskThrottle: tasks?.split('%')[1],
      JobName: job.name,
    },
    { UserId: `${job.owner}(${uid})`, GroupId: `${group}(${gid})`, MCS_label: 'N/A' },
    { Priority: priorityOf(job), Nice: -job.priority, Account: jobs.accountOf(job), QOS: jobs.qosOf(job) },
    { JobState: jobs.queueStateOf(job), Reason: jobs.reasonOf(job), Dependency: jobs.dependencyOf(job) || none },
    {
      Requeue: jobs.requeueFlagOf(job),
      Restarts: job.attempt - 1,
      BatchFlag: Number(!job.attached),
      Reboot: 0,
      ExitCode: jobs.jobExitOf(job).join(':'),
    },
    {
      RunTime: longDuration(jobs.elapsedMsOf(job)),
      TimeLimit: durationOr('UNLIMITED', job.timeLimitMs),
      TimeMin: 'N/A',
    },
    { SubmitTime: formatMoment(job.submittedAt), EligibleTime: formatMoment(job.beginAt ?? job.submittedAt) },
    {
      StartTime: jobs.momentOr('Unknown', jobs.expectedStartOf(job)),
      EndTime: jobs.momentOr('Unknown', jobs.expectedEndOf(job)),
      Deadline: 'N/A',
    },
    { SuspendTime: 'None', SecsPreSuspend: 0 },
    { Partition: job.queue },
    { ReqNodeList: compressHosts(job.on) || none, ExcNodeList: compressHosts(job.notOn) || none },
    { NodeList: compressHosts(hosts) },
    { BatchHost: hosts[0] },
    {
      NumNodes: job.nodes,
      NumCPUs: jobs.cpusOf(job),
      NumTasks: jobs.tasksOf(job),
      'CPUs/Task': jobs.cpusPerTaskOf(job),
    },
    { TRES: jobs.tresOf(job).join() },
    { 'Socks/Node': '*', 'NtasksPerN:B:S:C': `${job.ranksPerNode}:0:*:*`, CoreSpec: '*' },
    { MinCPUsNode: jobs.cpusPerTaskOf(job), [memoryName]: formatMemory(jobs.leastMemoryOf(job)), MinTmpDiskNode: 0 },
    { Features: job.require.join('&') || none },
    { OverSubscribe: job.exclusive ? 'NO' : 'OK', Contiguous: 0, Licenses: jobs.licensesOf(job) || none },
    { Command: jobs.commandOf(job) ?? none },
    { WorkDir: job.cwd ?? none },
    { Comment: job.labels.comment },
    { StdErr: jobs.fileOf(job, 'error') },
    { StdIn: job.attached ? undefined : '/dev/null' },
    { StdOut: jobs.fileOf(job, 'output') },
    { TresPerNode: jobs.gresOf(job) },
  );
}

function tres(cpus: number, memoryBytes: number, gpus: number, count = 0): string {
  const memory = memoryBytes > 0 && `mem=${formatMemory(nodes.inMebibytes(memoryBytes))}`;
  return [cpus > 0 && `cpu=${cpus}`, memory, count > 0 && `node=${count}`, gpus > 0 && `gres/gpu=${gpus}`]
    .filter(Boolean)
    .join();
}

export function nodeRecord(worker: Worker): string[] {
  const { name, cpus, usedCpus, memoryBytes, usedMemoryBytes } = worker;
  const features = worker.labels.join() || none;
  const state = [
    worker.state === 'lost' ? 'DOWN' : nodes.loadOf(worker).toUpperCase(),
    ...(worker.draining || worker.fault !== null ? ['DRAIN'] : []),
    ...(nodes.isResponding(worker) ? [] : ['NOT_RESPONDING']),
  ];
  return linesOf(
    { NodeName: name, CoresPerSocket: 1 },
    { CPUAlloc: usedCpus, CPUEfctv: cpus, CPUTot: cpus, CPULoad: 'N/A' },
    { AvailableFeatures: features },
    { ActiveFeatures: features },
    { Gres: nodes.nodeGresOf(worker) },
    { NodeAddr: name, NodeHostName: name, Version: slurmVersion },
    {
      RealMemory: nodes.inMebibytes(memoryBytes),
      AllocMem: nodes.inMebibytes(usedMemoryBytes),
      FreeMem: nodes.inMebibytes(memoryBytes - usedMemoryBytes),
      Sockets: cpus,
      Boards: 1,
    },
    { State: state.join('+'), ThreadsPerCore: 1, TmpDisk: 0, Weight: 1 },
    { Partitions: worker.queues.join() },
    { CfgTRES: tres(cpus, memoryBytes, worker.gpus) },
    { AllocTRES: tres(usedCpus, usedMemoryBytes, worker.usedGpus) },
    { Reason: nodes.outageOf(worker) },
  );
}

export function partitionRecord(queue: Queue, all: readonly Worker[]): string[] {
  const workers = nodes.workersIn(queue, all);
  const total = (field: 'cpus' | 'memoryBytes' | 'gpus'): number =>
    workers.reduce((sum, worker) => sum + worker[field], 0);
  return linesOf(
    { PartitionName: queue.name },
    { AllowGroups: 'ALL', AllowAccounts: 'ALL', AllowQos: 'ALL' },
    { AllocNodes: 'ALL', Default: nodes.isDefault(queue) ? 'YES' : 'NO', QoS: 'N/A' },
    { DefaultTime: durationOr('NONE', queue.defaultTimeLimitMs), Hidden: 'NO' },
    {
      MaxNodes: 'UNLIMITED',
      MaxTime: durationOr('UNLIMITED', queue.maxTimeLimitMs),
      MinNodes: 0,
      MaxCPUsPerNode: 'UNLIMITED',
    },
    { Nodes: compressHosts(sortHosts(workers.map(({ name }) => name))) || none },
    { PriorityTier: queue.priority, RootOnly: 'NO', OverSubscribe: 'NO' },
    { State: nodes.partitionStateOf(queue).toUpperCase(), TotalCPUs: total('cpus'), TotalNodes: workers.length },
    { DefMemPerNode: 'UNLIMITED', MaxMemPerNode: 'UNLIMITED' },
    { TRES: tres(total('cpus'), total('memoryBytes'), total('gpus'), workers.length) },
  );
}

export function licenseRecord({ name, count, used }: Pool): string[] {
  return linesOf({ LicenseName: name }, { Total: count, Used: used, Free: Math.max(0, count - used), Remote: 'no' });
}
