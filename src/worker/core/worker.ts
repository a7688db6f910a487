import { messageOf } from '../../protocol/errors.js';
import { newestLevel, wireVersions } from '../../protocol/version.js';
import {
  attemptKeySchema,
  maxMessageLength,
  type FromWorker,
  type JobText,
  type Launch,
  type WorkerFact,
  type WorkerHello,
} from '../../protocol/worker-messages.js';
import { Attempts } from './attempts.js';
import { Health } from './health.js';
import type { Order } from './leader-connection.js';
import { LeaderLink } from './link.js';
import { Outbox } from './outbox.js';
import { shortened } from './runner.js';
import type { WorkerPorts, WorkerSettings } from './settings.js';

/** Runs a worker over the given ports, from whatever its record holds. Stopping it leaves its jobs running. */
export function startWorker(settings: WorkerSettings, ports: WorkerPorts): { stop(): void } {
  const { memory } = ports.record;
  const startedAt = ports.clock.now();
  const outbox = new Outbox(ports.clock);
  const attempts = new Attempts(settings, ports, outbox);
  /** The leader says what to keep, and bounds it. */
  const texts = new Map<number, JobText>();
  let leaderVersion = 0;
  const health = new Health(ports, tellHealth);
  health.probe();
  const link: LeaderLink = new LeaderLink(settings.controllers, ports, {
    hello,
    onJoin: (version) => {
      leaderVersion = version;
      // It may have changed since the hello.
      tellHealth();
      outbox.open(report);
    },
    onOrder: obey,
    onLeave: () => {
      leaderVersion = 0;
      texts.clear();
      outbox.close();
    },
  });

  function tellHealth(): void {
    if (leaderVersion >= 2) link.send({ type: 'health', fault: health.fault });
  }

  function report(facts: WorkerFact[]): void {
    const hasFailedLaunch = facts.some((fact) => fact.type === 'jobFail' && fact.reason === 'launch-failed');
    if (hasFailedLaunch && health.fault === null) health.probe();
    link.send({ type: 'report', facts });
  }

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
      level: newestLevel,
      home: settings.home,
      fault: health.fault,
    };
  }

  function obey(order: Order): void {
    switch (order.type) {
      case 'jobText':
        for (const job of order.forget) texts.delete(job);
        return void texts.set(order.job, order.text);
      case 'launch':
        return attempts.launch(completed(order));
      case 'check':
        return link.send({ type: 'checked', request: order.request, problem: problemWith(order.launch) });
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

  function completed({ launch, textOf }: Extract<Order, { type: 'launch' }>): Launch {
    if (textOf === undefined) return launch;
    if (!texts.has(textOf)) throw new Error(`the text of job ${textOf} was never sent`);
    return { ...launch, ...texts.get(textOf) };
  }

  function problemWith(launch: Launch): string | null {
    try {
      ports.runner.check(launch);
      return null;
    } catch (error) {
      return shortened(messageOf(error));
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
      health.stop();
      attempts.stop();
    },
  };
}
