import { randomUUID } from 'node:crypto';
import { pino } from 'pino';
import { systemClock } from '../../src/cli/daemon/system-ports.js';
import { succeed } from '../../src/protocol/result.js';
import type { AttemptKey } from '../../src/protocol/worker-messages.js';
import { createNetwork } from '../../src/transport/network.js';
import { Memory, type DurableRecord } from '../../src/worker/core/record.js';
import type { RunEvents, Runner } from '../../src/worker/core/runner.js';
import { startWorker } from '../../src/worker/core/worker.js';
import { until } from '../until.js';
import { nth } from './cluster.js';
import type { XceCluster } from './xce.js';

export const cpusPerWorker = 8;

const logger = pino({ level: 'silent' });
const usage = { cpuMs: 1, maxRssBytes: 1 << 20 };

function recordInMemory(): DurableRecord {
  const memory = new Memory(randomUUID());
  return {
    memory,
    append: (change) => memory.apply(change),
    sync: (done) => void setImmediate(done, null),
    syncNow() {},
  };
}

interface Member {
  readonly record: DurableRecord;
  running: { stop(): void };
  start(): { stop(): void };
}

/** The production worker core, many times over in this process, on real sockets. Its jobs succeed without a process. */
export class Fleet implements AsyncDisposable {
  private readonly members: Member[];
  /** While this is set, jobs go on running, and here is how to end each. */
  private held: (() => void)[] | undefined;
  private restarts = 0;

  private constructor(cluster: XceCluster, size: number, cpus: number) {
    const network = createNetwork({ token: cluster.token });
    const runner: Runner = {
      start: (launch, events) => this.run(launch, events),
      adopt: (key, events) => (this.run(key, events), true),
      check: (_launch, answer) => answer(null),
      probe() {},
      stop() {},
      signal: () => {},
      callStep: (_key, _call, answer) => answer(undefined),
      countSilence: () => {},
      changeTimeLimit() {},
      usage: () => usage,
      readOutput: (_request, reply) => reply(succeed(undefined)),
      discard() {},
    };
    this.members = Array.from({ length: size }, (_, index) => {
      const record = recordInMemory();
      const settings = {
        name: `w${index}`,
        capacity: { cpus },
        home: 'here',
        containment: 'process-tree' as const,
        controllers: cluster.addresses,
      };
      const start: Member['start'] = () =>
        startWorker(settings, { clock: systemClock, network, logger, record, runner });
      return { record, start, running: start() };
    });
  }

  static async start(cluster: XceCluster, size: number, cpus = cpusPerWorker): Promise<Fleet> {
    const fleet = new Fleet(cluster, size, cpus);
    await until('the workers to join', () => fleet.joinedAfter(0) === size);
    return fleet;
  }

  get size(): number {
    return this.members.length;
  }

  get heldJobs(): number {
    return this.held?.length ?? 0;
  }

  /** How many workers the leader of a later term has welcomed. */
  joinedAfter(term: number): number {
    return this.members.filter(({ record }) => (record.memory.cluster?.term ?? 0) > term).length;
  }

  holdJobs(): void {
    this.held = [];
  }

  releaseJobs(): void {
    const held = this.held ?? [];
    this.held = undefined;
    for (const end of held) end();
  }

  /** Restarts the workers in turn, one a call. Each keeps its record, as it would on disk. */
  restartNext(): void {
    const member = nth(this.members, this.restarts++ % this.members.length);
    member.running.stop();
    member.running = member.start();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return Promise.resolve(this.members.forEach(({ running }) => running.stop()));
  }

  private run({ id, attempt }: AttemptKey, events: RunEvents): void {
    events.onStart();
    const end = (): void => events.onEnd({ type: 'jobFinish', id, attempt, exitCode: 0, signal: null, usage });
    if (this.held) this.held.push(end);
    else end();
  }
}
