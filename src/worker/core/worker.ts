import type { Cancel } from '../../ports/clock.js';
import { newestLevel, wireVersions } from '../../protocol/version.js';
import {
  attemptKeySchema,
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
import { keyOf, shortened } from './runner.js';
import type { WorkerPorts, WorkerSettings } from './settings.js';

const tickMs = 1000;

/** Runs a worker over the given ports, from whatever its record holds. Stopping it leaves its jobs running. */
export function startWorker(settings: WorkerSettings, ports: WorkerPorts): { stop(): void } {
  const { memory } = ports.record;
  const startedAt = ports.clock.now();
  const outbox = new Outbox(ports.clock);
  const attempts = new Attempts(settings, ports, outbox);
  /** The leader says what to keep, and bounds it. */
  const texts = new Map<number, JobText>();
  let leaderVersion = 0;
  let connections = 0;
  let cancelTick: Cancel = ports.clock.after(tickMs, tick);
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
      connections++;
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
      containment: settings.containment,
      fault: health.fault,
      ...settings.traits,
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
        return ports.runner.check(
          order.launch,
          whileConnected((problem) =>
            link.send({ type: 'checked', request: order.request, problem: problem && shortened(problem) }),
          ),
        );
      case 'kill':
        return attempts.kill(order, order.warns);
      case 'signal':
        return ports.runner.signal(keyOf(order), order.number, { signal: order.signal, to: order.to });
      case 'callStep':
        return ports.runner.callStep(
          keyOf(order),
          order.call,
          whileConnected((answer) => link.send({ type: 'stepAnswer', request: order.request, answer })),
        );
      case 'timeLimit':
        return attempts.changeTimeLimit(order, order.timeLimitMs);
      case 'applied':
        return attempts.forgetEnded(outbox.settle());
      case 'readOutput':
        return readOutput(order);
    }
  }

  function completed({ launch, textOf }: Extract<Order, { type: 'launch' }>): Launch {
    if (textOf === undefined) return launch;
    if (!texts.has(textOf)) throw new Error(`the text of job ${textOf} was never sent`);
    return { ...launch, ...texts.get(textOf) };
  }

  function readOutput({ request, offset, id, attempt, stream }: Extract<Order, { type: 'readOutput' }>): void {
    const refuse = (reason: string): void => link.send({ type: 'noOutput', request, reason: shortened(reason) });
    // The key becomes part of a path.
    const key = attemptKeySchema.safeParse({ id, attempt }).data;
    if (!key) return refuse('that is not the id of an attempt');
    ports.runner.readOutput(
      { ...key, offset, stream },
      whileConnected((result) => {
        if (!result.ok) return refuse(result.error.message);
        const chunk = result.value ?? (attempts.isOnRecord(key) ? { data: '', size: 0 } : undefined);
        if (chunk) return link.send({ type: 'output', request, chunk });
        const absent = `${settings.name} has no output of job ${id}, attempt ${attempt}`;
        refuse(`${absent}. If it ran, its log has been pruned: see --keep-output`);
      }),
    );
  }

  /** Each leader numbers its own questions, so a late answer must not reach the next one. */
  function whileConnected<Answer>(answer: (value: Answer) => void): (value: Answer) => void {
    const asker = connections;
    return (value) => void (asker === connections && answer(value));
  }

  /** The leader sends only so many launches that are not answered, and one on a hung mount may not be for long. */
  function tellLaunching(): void {
    const launching = attempts.launching();
    if (launching.length > 0 && leaderVersion >= 2) link.send({ type: 'launching', attempts: launching });
  }

  function tick(): void {
    tellLaunching();
    if (leaderVersion > 0) ports.runner.countSilence(tickMs);
    cancelTick = ports.clock.after(tickMs, tick);
  }

  return {
    stop() {
      link.stop();
      cancelTick();
      health.stop();
      attempts.stop();
    },
  };
}
