import { messageOf } from '../../protocol/errors.js';
import { wireVersions } from '../../protocol/version.js';
import {
  attemptKeySchema,
  maxMessageLength,
  type FromWorker,
  type WorkerHello,
} from '../../protocol/worker-messages.js';
import { Attempts } from './attempts.js';
import { LeaderLink } from './link.js';
import { Outbox } from './outbox.js';
import type { Order } from './session.js';
import type { WorkerPorts, WorkerSettings } from './settings.js';

/** Runs a worker over the given ports, from whatever its record holds. Stopping it leaves its jobs running. */
export function startWorker(settings: WorkerSettings, ports: WorkerPorts): { stop(): void } {
  const { memory } = ports.record;
  const startedAt = ports.clock.now();
  const outbox = new Outbox(ports.clock);
  const attempts = new Attempts(settings, ports, outbox);
  const link: LeaderLink = new LeaderLink(settings.controllers, ports, {
    hello,
    onJoin: () => outbox.open((facts) => link.send({ type: 'report', facts })),
    onOrder: obey,
    onLeave: () => outbox.close(),
  });

  function hello(): WorkerHello {
    return {
      type: 'hello',
      versions: wireVersions,
      name: settings.name,
      incarnation: memory.incarnation,
      startedAt,
      clusterId: memory.cluster?.clusterId ?? null,
      capacity: settings.capacity,
      attempts: [...memory.attempts.values()].map(({ key }) => key),
    };
  }

  function obey(order: Order): void {
    switch (order.type) {
      case 'launch':
        return attempts.launch(order.launch);
      case 'kill':
        return attempts.kill(order);
      case 'timeLimit':
        return attempts.changeTimeLimit(order, order.timeLimitMs);
      case 'applied':
        return attempts.forgetEnded(outbox.settle());
      case 'readOutput':
        return link.send(readOutput(order));
    }
  }

  function readOutput({ request, offset, id, attempt }: Extract<Order, { type: 'readOutput' }>): FromWorker {
    // The key becomes part of a path.
    const key = attemptKeySchema.safeParse({ id, attempt }).data;
    if (!key) return { type: 'noOutput', request, reason: 'that is not the id of an attempt' };
    try {
      const chunk = ports.runner.readOutput(key, offset);
      if (chunk || attempts.isOnRecord(key)) return { type: 'output', request, chunk: chunk ?? { data: '', size: 0 } };
      const absent = `${settings.name} has no output of job ${id}, attempt ${attempt}`;
      return { type: 'noOutput', request, reason: `${absent}. If it ran, its log has been pruned: see --keep-output` };
    } catch (error) {
      return { type: 'noOutput', request, reason: messageOf(error).slice(0, maxMessageLength) };
    }
  }

  return {
    stop() {
      link.stop();
      attempts.stop();
    },
  };
}
