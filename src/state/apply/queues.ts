import { defaultQueue } from '../../protocol/queues.js';
import { refuse, type Refusal } from '../../protocol/result.js';
import type { Request } from '../entries.js';
import { noSuchQueue } from '../missing.js';
import { newQueue } from '../state.js';
import type { Change } from './change.js';

export function createQueue(
  change: Change,
  { name, settings }: Request & { type: 'queueCreate' },
): Refusal | undefined {
  if (change.state.queues.has(name)) return refuse('conflict', `the queue ${name} exists already`);
  change.state.queues.put({ ...newQueue(name), ...settings });
  change.announce('queue.created', name);
  return undefined;
}

export function updateQueue(
  change: Change,
  { name, settings }: Request & { type: 'queueUpdate' },
): Refusal | undefined {
  const queue = change.state.queues.get(name);
  if (!queue) return noSuchQueue(name);
  change.state.queues.put({ ...queue, ...settings });
  change.announce('queue.updated', name);
  return undefined;
}

export function deleteQueue(change: Change, name: string): Refusal | undefined {
  const queue = change.state.index.queues.get(name);
  if (!queue) return noSuchQueue(name);
  if (name === defaultQueue) return refuse('conflict', 'the default queue always exists; it can be closed instead');
  if (queue.unfinished > 0) {
    return refuse('conflict', `the queue ${name} has unfinished jobs; wait for them or cancel them first`);
  }
  change.state.queues.delete(name);
  change.announce('queue.deleted', name);
  return undefined;
}
