import { defaultQueue, type QueueSettings } from '../../protocol/queues.js';
import { type Refusal, refuse } from '../../protocol/result.js';
import type { Request } from '../entries.js';
import { noSuchQueue } from '../missing.js';
import type { QueueRow } from '../rows.js';
import { newQueue } from '../state.js';
import type { Change } from './change.js';

export function createQueue(
  change: Change,
  { name, settings }: Request & { type: 'queueCreate' },
): Refusal | undefined {
  if (change.state.queues.has(name)) return refuse('conflict', `the queue ${name} exists already`);
  return putQueue(change, { ...newQueue(name), ...settings }, settings, 'queue.created');
}

export function updateQueue(
  change: Change,
  { name, settings }: Request & { type: 'queueUpdate' },
): Refusal | undefined {
  const queue = change.state.queues.get(name);
  if (!queue) return noSuchQueue(name);
  return putQueue(change, { ...queue, ...settings }, settings, 'queue.updated');
}

function putQueue(
  change: Change,
  queue: QueueRow,
  { preempts = [] }: QueueSettings,
  event: 'queue.created' | 'queue.updated',
): Refusal | undefined {
  const { state } = change;
  const { name, dedicated, require = [], defaultTimeLimitMs, maxTimeLimitMs } = queue;
  if (dedicated && require.length === 0)
    return refuse('invalid', 'a dedicated queue must require a label, which marks its workers');
  if ((defaultTimeLimitMs ?? 0) > (maxTimeLimitMs ?? Infinity))
    return refuse('invalid', 'the default time limit is above the longest');
  const beneath = new Set(preempts);
  for (const lower of beneath)
    for (const lowest of state.index.queues.get(lower)?.row.preempts ?? []) beneath.add(lowest);
  if (beneath.has(name))
    return refuse('invalid', `the queue ${name} would preempt itself, and its jobs might never end`);
  const unknown = preempts.find((other) => !state.queues.has(other));
  if (unknown !== undefined) return noSuchQueue(unknown);
  state.queues.put(queue);
  change.announce(event, name);
  return undefined;
}

export function deleteQueue(change: Change, name: string): Refusal | undefined {
  const queue = change.state.index.queues.get(name);
  if (!queue) return noSuchQueue(name);
  if (name === defaultQueue) return refuse('conflict', 'the default queue always exists; it can be closed instead');
  if (queue.unfinished + queue.running > 0) {
    return refuse('conflict', `the queue ${name} has unfinished jobs; wait for them or cancel them first`);
  }
  change.state.queues.delete(name);
  // A later queue of that name must not inherit them.
  const above = [...change.state.queues.values()].filter(({ preempts }) => preempts?.includes(name));
  for (const row of above)
    change.state.queues.put({ ...row, preempts: row.preempts?.filter((lower) => lower !== name) });
  change.announce('queue.deleted', name);
  return undefined;
}
