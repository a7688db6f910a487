// Getting a job into the cluster once, and saying why not in the words that programs know.
import { XceError } from '../../client/index.js';
import { messageOf } from '../../protocol/errors.js';
import type { Session } from '../command.js';

/** How many times its usual patience a submit has, once it may have been committed. */
const roundsInDoubt = 4;

const slurmCauses: readonly (readonly [ours: RegExp, slurms: string])[] = [
  [/^cannot depend on/, 'Job dependency problem'],
  [/^(there is )?no (such )?queue|^queue: /, 'Invalid partition name specified'],
  [/queue .* is closed/, 'Required partition not available (inactive or drain)'],
  [/time limit/, 'Requested time limit is invalid (missing or exceeds some limit)'],
];

export function explainRefusal(error: unknown): string {
  const message = messageOf(error);
  const isOutage = error instanceof XceError && error.retriable;
  const cause = isOutage ? 'Unable to contact slurm controller' : slurmCauses.find(([ours]) => ours.test(message))?.[1];
  return cause ? `${cause} (${message})` : message;
}

/** The cluster did not say whether it has the job. */
export class InDoubt extends Error {}

/** Repeats `send`, which must keep to one key, until the answer is certain, so that a failure is never reported for a job that then runs. */
export async function sendOnce<Receipt>(session: Session, send: () => Promise<Receipt>): Promise<Receipt> {
  const giveUpAt = Date.now() + roundsInDoubt * session.patienceMs;
  for (let isInDoubt = false; ;) {
    try {
      return await send();
    } catch (error) {
      if (!(error instanceof XceError)) throw error;
      isInDoubt = error.outcome === 'unknown' || (isInDoubt && error.retriable);
      if (!isInDoubt) throw error;
      if (!error.retriable || Date.now() >= giveUpAt) throw new InDoubt(error.message);
    }
  }
}
