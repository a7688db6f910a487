import type { JobUpdate } from '../protocol/jobs.js';
import { parseAroundLines, printAroundLines } from '../protocol/lines.js';
import type { QueueSettings } from '../protocol/queues.js';
import type { Role } from '../protocol/roles.js';
import type { Signal } from '../protocol/signals.js';
import type { Sliced } from '../protocol/sliced.js';
import type { AttemptKey, WorkerFact } from '../protocol/worker-messages.js';
import type { Capacity, Containment, Traits } from '../protocol/workers.js';
import type { StoredSpec } from './rows.js';

// The meaning of a released type never changes. New behaviour is a new type or a new optional field, of a new level.

export interface WorkerIdentity {
  readonly worker: string;
  readonly incarnation: string;
}

/** A gang's other workers are in `others`. */
export type Assignment = AttemptKey & WorkerIdentity & { readonly others?: readonly WorkerIdentity[] };

/** Claims room on `workers` for an attempt to come, and stops the `victims` there. No workers give a claim up. */
export interface Preemption extends AttemptKey {
  readonly workers: readonly string[];
  readonly victims: readonly AttemptKey[];
}

export interface Plan {
  readonly assignments: readonly Assignment[];
  readonly preemptions?: readonly Preemption[];
}

interface OnJob {
  id: string;
  isAdmin: boolean;
}

/** What a command asks for. Its requester waits for the result. */
export type Request =
  | { type: 'jobSubmit'; spec: StoredSpec }
  | ({ type: 'jobCancel' | 'jobHold' | 'jobRelease' | 'stepStart' } & OnJob)
  | ({ type: 'jobRetry'; updates?: JobUpdate } & OnJob)
  | ({ type: 'jobUpdate'; updates: JobUpdate } & OnJob)
  | ({ type: 'jobSignal'; signal: Signal } & OnJob)
  | ({ type: 'jobRequeue'; hold?: boolean } & OnJob)
  | ({ type: 'jobConclude'; exitCode: number } & OnJob)
  | { type: 'poolSet'; name: string; count: number }
  | { type: 'poolDelete'; name: string }
  | { type: 'queueCreate'; name: string; settings: QueueSettings }
  | { type: 'queueUpdate'; name: string; settings: QueueSettings & { closed?: boolean; paused?: boolean } }
  | { type: 'queueDelete'; name: string }
  | { type: 'workerDrain'; name: string; draining: boolean; reason?: string }
  | { type: 'workerRemove'; name: string }
  | { type: 'tokenCreate'; holder: string; role: Role; minted: { id: string; hash: string } }
  | { type: 'tokenRevoke'; id: string }
  | { type: 'clusterUpgrade'; level: number };

/** Idempotency keys are per owner. */
export type Command = Request & { owner: string; key: string };

/** Something that has happened, or that the leader has decided. */
export type Fact =
  // A failed launch that `moves` was not the job's fault, so the job goes back to pending and uses up no retry.
  | (WorkerFact & WorkerIdentity & { moves?: true })
  | ({ type: 'jobAssign' } & Plan)
  | ({
      type: 'workerJoin';
      capacity: Capacity;
      level?: number;
      home?: string;
      containment?: Containment;
    } & Traits &
      WorkerIdentity)
  | ({ type: 'workerLost' } & WorkerIdentity)
  | { type: 'upkeep'; due: readonly string[] }
  | { type: 'purge'; jobs: readonly number[]; receipts: readonly string[]; workers?: readonly string[] }
  | { type: 'clockStep'; byMs: number }
  | { type: 'clusterRestore'; idGap: number };

/** `at` is the cluster's time, as the leader had it. */
export type Entry = (Command | Fact) & { at: number };

/** WAIT entries get a registration and a reply. RETAIN entries get neither, and stay until they commit. */
export const entryModes = {
  jobSubmit: 'WAIT',
  jobCancel: 'WAIT',
  jobHold: 'WAIT',
  jobRelease: 'WAIT',
  jobRetry: 'WAIT',
  jobUpdate: 'WAIT',
  jobSignal: 'WAIT',
  jobRequeue: 'WAIT',
  jobConclude: 'WAIT',
  stepStart: 'WAIT',
  poolSet: 'WAIT',
  poolDelete: 'WAIT',
  queueCreate: 'WAIT',
  queueUpdate: 'WAIT',
  queueDelete: 'WAIT',
  workerDrain: 'WAIT',
  workerRemove: 'WAIT',
  tokenCreate: 'WAIT',
  tokenRevoke: 'WAIT',
  clusterUpgrade: 'WAIT',
  jobAssign: 'RETAIN',
  jobStart: 'RETAIN',
  jobUsage: 'RETAIN',
  jobFinish: 'RETAIN',
  jobFail: 'RETAIN',
  workerJoin: 'RETAIN',
  workerLost: 'RETAIN',
  upkeep: 'RETAIN',
  purge: 'RETAIN',
  clockStep: 'RETAIN',
  clusterRestore: 'RETAIN',
} as const satisfies Record<Command['type'], 'WAIT'> & Record<Fact['type'], 'RETAIN'>;

export function isCommand(entry: Entry): entry is Command & Entry {
  return entryModes[entry.type] === 'WAIT';
}

export function encodeEntry(entry: Command | Fact, at: number): string {
  if (entry.type === 'jobSubmit' && entry.spec.array)
    return printAroundLines(entry.spec, (spec) => ({ at, ...entry, spec }));
  return `{"at":${at},${JSON.stringify(entry).slice(1)}`;
}

export function* decodeEntry(payload: string): Sliced<Entry> {
  const entry = (yield* parseAroundLines(payload)) as Entry;
  if (!Object.hasOwn(entryModes, entry.type)) throw new Error(`its type, ${entry.type}, is unknown to this version`);
  return entry;
}
