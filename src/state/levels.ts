// An older member stores a field that it does not know and acts as if it were not there. So nothing may be appended
// that is newer than the cluster's level, and the leader asks here before every append.
import { isPlainPattern } from '../protocol/job-context.js';
import type { JobUpdate } from '../protocol/jobs.js';
import { noPolicy } from '../protocol/later-fields.js';
import { type Refusal, refuse } from '../protocol/result.js';
import { secretOwner } from '../protocol/roles.js';
import type { Command, Fact } from './entries.js';
import type { JobRow, StoredSpec } from './rows.js';

type Proposal = Command | Fact;
type Additions = { readonly [Type in Proposal['type']]?: readonly (keyof (Proposal & { type: Type }))[] } & {
  readonly spec?: readonly (keyof StoredSpec)[];
  readonly updates?: readonly (keyof JobUpdate)[];
  readonly settings?: readonly string[];
  /** Names a value that is new in a field that is not. */
  inSpec?(spec: StoredSpec): string | undefined;
};

/** What each level has added, by entry and to the parts of one. The field `type` stands for a whole new entry. */
const additions: ReadonlyMap<number, Additions> = new Map([
  [
    2,
    {
      spec: [
        'args',
        'error',
        'context',
        'truncate',
        'envPatterns',
        'labels',
        'nodes',
        'ranksPerNode',
        'attached',
        'gpuType',
        'exclusive',
        'require',
        'on',
        'notOn',
        'beginAt',
        'graceMs',
        'warning',
        'requeueOn',
        'noRequeue',
        'mail',
        'afterStart',
        'singleton',
      ],
      inSpec({ array, output, afterOk, afterFail, afterAny }) {
        if (array?.numbered !== undefined) return 'array.numbered';
        if (!isPlainPattern(output)) return 'this output pattern';
        const isOnTask = [afterOk, afterFail, afterAny].some((ids) => ids?.some((id) => id.includes('_')));
        return isOnTask ? 'a dependency on a task' : undefined;
      },
      updates: ['name', 'labels', 'cpus', 'memoryBytes', 'gpus', 'gpuType', 'queue', 'beginAt'],
      settings: Object.keys(noPolicy),
      jobRetry: ['updates'],
      jobSignal: ['type'],
      jobRequeue: ['type'],
      jobConclude: ['type'],
      stepStart: ['type'],
      poolSet: ['type'],
      poolDelete: ['type'],
      workerDrain: ['reason'],
      workerJoin: ['level', 'home', 'containment', 'labels', 'gpuTypes'],
      jobAssign: ['preemptions'],
      jobUsage: ['exceeded'],
      jobFinish: ['message', 'wasStopped'],
      jobFail: ['moves'],
      clockStep: ['type'],
    },
  ],
]);

export interface Novelty {
  readonly field: string;
  readonly level: number;
}

function firstIn(holder: object, fields: readonly string[] | undefined): string | undefined {
  return fields?.find((name) => Reflect.get(holder, name) !== undefined);
}

function firstAdded(entry: Proposal, added: Additions): string | undefined {
  if (entry.type === 'jobSubmit') return firstIn(entry.spec, added.spec) ?? added.inSpec?.(entry.spec);
  if (entry.type === 'jobUpdate') return firstIn(entry.updates, added.updates);
  if ('settings' in entry) return firstIn(entry.settings, added.settings);
  return firstIn(entry, added[entry.type]);
}

/** The first thing in `entry` that `level` does not have. An upgrade passes: it is checked against the members. */
export function noveltyIn(entry: Proposal, level: number): Novelty | undefined {
  for (const [addedAt, added] of additions) {
    const field = addedAt > level ? firstAdded(entry, added) : undefined;
    if (field !== undefined) return { field: field === 'type' ? entry.type : field, level: addedAt };
  }
  return undefined;
}

/** A worker tells more than an older level records. This leaves the rest out. */
export function withinLevel<Told extends Fact>(fact: Told, level: number): Told {
  const novelty = noveltyIn(fact, level);
  return novelty ? withinLevel({ ...fact, [novelty.field]: undefined }, level) : fact;
}

export function tooNew({ field, level }: Novelty, clusterLevel: number): Refusal {
  return refuse(
    'conflict',
    `${field} needs level ${level}, and this cluster is at level ${clusterLevel}; \`xce cluster upgrade\` raises it`,
  );
}

/** The level that a worker must know to run such a job. It may ignore `context`, which the submitter did not ask for. */
export function workerLevelFor({ spec, hasPatterns }: Pick<JobRow, 'spec' | 'hasPatterns'>): number {
  const { args, error, graceMs, warning, nodes = 1, attached, truncate, output } = spec;
  const isNew = (args ?? error ?? graceMs ?? warning) !== undefined || nodes > 1 || attached || truncate || hasPatterns;
  return isNew || (output !== undefined && !isPlainPattern(output)) ? 2 : 1;
}

export function upgradeTo(level: number): Command {
  return { type: 'clusterUpgrade', level, owner: secretOwner, key: `level ${level}` };
}
