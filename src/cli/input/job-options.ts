import type { Command } from 'commander';
import type { JobSpec, Warning } from '../../protocol/jobs.js';
import { limits } from '../../protocol/limits.js';
import { gpuRequest, warning } from './job-values.js';
import { futureMoment } from './moment.js';
import {
  cpuCount,
  duration,
  integer,
  lifted,
  names,
  orNone,
  positiveDuration,
  positiveSize,
  priority,
  resourceCounts,
  variables,
} from './values.js';

// The flags that say what a job takes and where it may run, which `xce submit` and `xce run` share.

type Verbatim =
  'name' | 'queue' | 'priority' | 'cpus' | 'nodes' | 'ranksPerNode' | 'exclusive' | 'require' | 'on' | 'notOn';

export interface PlacementFlags extends Pick<JobSpec, Verbatim> {
  readonly memory?: number;
  readonly gpus?: ReturnType<typeof gpuRequest>;
  readonly resource?: Record<string, number>;
  readonly timeLimit?: number | 'none';
  readonly begin?: string;
  readonly grace?: number;
  readonly signal?: Warning;
  readonly label?: Record<string, string>;
}

export function withPlacementOptions(command: Command): Command {
  return command
    .option('--name <name>', 'a name to show in lists')
    .option('--queue <queue>', 'the queue to wait in (default: default)')
    .option('--priority <n>', 'a higher one starts first (default: 0)', priority)
    .option('--begin <when>', 'do not start before this, such as now+1h, 18:00 or "2026-03-31 14:00"', (text) =>
      futureMoment(text),
    )
    .option('--label <name=value>', 'a note to keep with the job; may be repeated', variables)
    .optionsGroup('Resources, on each worker of the job or task:')
    .option('--cpus <n>', 'CPUs to reserve and run on (default: 1)', cpuCount)
    .option('--memory <size>', 'memory to reserve, such as 4G; using more ends it', positiveSize)
    .option('--gpus <n>', 'GPUs to reserve, as N or TYPE:N, named in CUDA_VISIBLE_DEVICES', gpuRequest)
    .option('--resource <name=count>', 'some of a pool, or of what workers offer; may be repeated', resourceCounts)
    .option('--exclusive', 'take all the CPUs and GPUs of each worker')
    .optionsGroup('Workers:')
    .option('--nodes <n>', 'how many workers it starts on, all at once (default: 1)', integer(1, limits.nodes))
    .option(
      '--ranks-per-node <n>',
      'processes that a step starts on each (default: 1)',
      integer(1, limits.ranksPerNode),
    )
    .option('--require <label>', 'only workers with this label; a|b takes either; may be repeated', names)
    .option('--on <workers>', 'only these workers', names)
    .option('--not-on <workers>', 'none of these workers', names)
    .optionsGroup('Stopping:')
    .option('--time-limit <duration>', 'for each attempt, such as 90s, 1h30m or 01:30:00', orNone(positiveDuration))
    .option('--grace <duration>', 'from SIGTERM to SIGKILL (default: 10s)', duration)
    .option(
      '--signal <signal@duration>',
      'a warning before the time limit and at a preemption, such as USR1@90s',
      warning,
    );
}

export function placementOf(flags: PlacementFlags): Partial<JobSpec> {
  const { name, queue, priority, cpus, nodes, ranksPerNode, exclusive, require, on, notOn } = flags;
  return {
    name,
    queue,
    priority,
    cpus,
    nodes,
    ranksPerNode,
    exclusive,
    require,
    on,
    notOn,
    ...flags.gpus,
    memoryBytes: flags.memory,
    resources: flags.resource,
    timeLimitMs: lifted(flags.timeLimit) ?? undefined,
    beginAt: flags.begin,
    graceMs: flags.grace,
    warning: flags.signal,
    labels: flags.label,
  };
}
