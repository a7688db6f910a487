import { hash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { JobSpec } from '../../protocol/jobs.js';
import { defaultQueue } from '../../protocol/queues.js';
import { refuse, succeed, type Refusal, type Result } from '../../protocol/result.js';
import type { Command } from '../entries.js';
import type { Receipt } from '../rows.js';
import { receiptKey, type State } from '../state.js';
import type { Change } from './change.js';

const implied: JobSpec = { queue: defaultQueue, hold: false, cpus: 1, gpus: 0, priority: 0, retries: 0 };

/** The answer to a command whose key has been applied before: the first one's receipt, if it is the same command. */
export function findRepeat(state: State, command: Command): Result<Receipt> | undefined {
  const jobId = state.index.jobWithKey(command.owner, command.key);
  const job = jobId === undefined ? undefined : state.jobs.get(jobId);
  if (job) {
    const difference = command.type === 'jobSubmit' ? differingField(job.spec, command.spec) : 'operation';
    if (difference !== undefined) return reused(command, `job ${job.id}, with a different ${difference}`);
    return succeed({ lsn: job.lsn, id: String(job.id) });
  }
  const receipt = state.receipts.size > 0 ? state.receipts.get(receiptKey(command)) : undefined;
  if (!receipt) return undefined;
  return receipt.request === fingerprint(command) ? succeed(receipt) : reused(command, 'a different request');
}

/** A refusal is not remembered: it had no effect, so the key is still free. A job carries its own key. */
export function remember(
  { state, lsn, at }: Change,
  command: Command,
  outcome: Refusal | string | undefined,
): Result<Receipt> {
  if (typeof outcome === 'object') return outcome;
  const { type, owner, key } = command;
  if (type !== 'jobSubmit') state.receipts.put({ owner, key, at, request: fingerprint(command), lsn, id: outcome });
  return succeed({ lsn, id: outcome });
}

/** A retry may come from another shell, so the environment and the directory do not count. */
function differingField(first: JobSpec, again: JobSpec): string | undefined {
  const [one, other] = [
    { ...implied, ...first },
    { ...implied, ...again },
  ];
  const fields = Object.keys({ ...one, ...other }) as (keyof JobSpec)[];
  return fields.find((field) => field !== 'env' && field !== 'cwd' && !isDeepStrictEqual(one[field], other[field]));
}

/** Of a submit, it covers just what `differingField` compares. */
export function fingerprint(command: Command): string {
  const spec = command.type === 'jobSubmit' && { ...implied, ...command.spec, env: undefined, cwd: undefined };
  const request = spec
    ? Object.entries(spec).sort(([a], [b]) => (a < b ? -1 : 1))
    : { ...command, at: undefined, minted: undefined };
  return hash('sha256', JSON.stringify(request), 'base64url').slice(0, 16);
}

function reused({ key }: Command, use: string): Refusal {
  return refuse('conflict', `the key ${JSON.stringify(key)} was used for ${use}; choose a new key`);
}
