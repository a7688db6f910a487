import { hash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { Lines, printAroundLines } from '../../protocol/lines.js';
import { defaultQueue } from '../../protocol/queues.js';
import { refuse, succeed, type Refusal, type Result } from '../../protocol/result.js';
import type { Command } from '../entries.js';
import type { Receipt, StoredSpec } from '../rows.js';
import { receiptKey, type State } from '../state.js';
import type { Change } from './change.js';
import { withoutEnvironment } from './environments.js';

const implied: StoredSpec = { queue: defaultQueue, hold: false, cpus: 1, gpus: 0, priority: 0, retries: 0 };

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

/** Stores the command's receipt. A refusal gets none, so its key stays free. A submit's key is in its job's row. */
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

/** A retry may come from another shell, so the environment, the directory and the context do not count. */
function comparedPart(spec: StoredSpec): StoredSpec {
  // Stored fingerprints cover the names `env` and `cwd`, so those stay.
  return { ...implied, ...withoutEnvironment(spec), env: undefined, cwd: undefined };
}

function differingField(first: StoredSpec, again: StoredSpec): string | undefined {
  const withLinesAsText = ({ array, ...rest }: StoredSpec): Record<string, unknown> => {
    const lines = array?.lines instanceof Lines ? array.lines.json : JSON.stringify(array?.lines);
    return { ...rest, array: array && { ...array, lines } };
  };
  const [one, other] = [withLinesAsText(comparedPart(first)), withLinesAsText(comparedPart(again))];
  return Object.keys({ ...one, ...other }).find((field) => !isDeepStrictEqual(one[field], other[field]));
}

/** A hash that tells a repeat from another command. For a submit, it covers just what `differingField` compares. */
export function fingerprint(command: Command): string {
  const sorted = (spec: StoredSpec): unknown => Object.entries(spec).sort(([a], [b]) => (a < b ? -1 : 1));
  const request =
    command.type === 'jobSubmit'
      ? printAroundLines(comparedPart(command.spec), sorted)
      : JSON.stringify({ ...command, at: undefined, minted: undefined });
  return hash('sha256', request, 'base64url').slice(0, 16);
}

function reused({ key }: Command, use: string): Refusal {
  return refuse('conflict', `the key ${JSON.stringify(key)} was used for ${use}; choose a new key`);
}
