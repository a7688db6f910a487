import { pino } from 'pino';
import { createActor, fromCallback } from 'xstate';
import { CommitEngine } from '../../src/actors/consensus/commit-engine.js';
import type { Ports } from '../../src/actors/consensus/contract.js';
import type { LogStore } from '../../src/actors/consensus/log-store.js';
import { Meters } from '../../src/actors/consensus/meters.js';
import { Scope } from '../../src/actors/consensus/scope.js';
import { defaultSettings } from '../../src/actors/settings.js';
import { Supervisor } from '../../src/actors/supervision/supervisor.js';
import { keepHeapTight } from '../../src/cli/daemon/heap.js';
import { systemClock } from '../../src/cli/daemon/system-ports.js';
import { Log, origin } from '../../src/raft/log.js';
import type { Applied } from '../../src/state/apply.js';
import { timeLoad, warmUp } from '../load/closed-loop.js';
import { atMost, type Row } from '../report/result.js';
import { rounded } from '../report/statistics.js';
import { XceCluster } from '../systems/xce.js';
import type { Measure, Trial } from '../trial.js';

const vcpus = 8;
const [few, many] = [64, 8192];
const sampleEveryMs = 100;

/** With as much around it as a registration touches between its start and its reply. */
function bareEngine(): CommitEngine {
  const settings = { ...defaultSettings, name: 'c1', address: '', vcpus };
  const ports = { clock: systemClock, logger: pino({ level: 'silent' }), disk: {} } as unknown as Ports;
  const scope = new Scope(settings, ports, { onFailure: console.error, onDivergence: console.error });
  const supervisor = new Supervisor(createActor(fromCallback(() => {})).start(), 'replica');
  const store = { log: new Log(origin) } as LogStore;
  return new CommitEngine(scope, supervisor, store, new Meters(), () => {});
}

/** Commits the oldest registration and adds a new one, over and over, so that exactly `pending` are waiting. */
function engineCost(trial: Trial, pending: number): number {
  const commits = trial.size(50_000, 20_000);
  const engine = bareEngine();
  const ignoreReply = (): void => {};
  for (let lsn = 1; lsn <= pending; lsn++) engine.register(lsn, ignoreReply);
  const before = process.cpuUsage();
  for (let lsn = 1; lsn <= commits; lsn++) {
    engine.advanceTo(lsn);
    engine.deliver({ lsn } as Applied);
    engine.register(lsn + pending, ignoreReply);
  }
  const { user, system } = process.cpuUsage(before);
  if (engine.pendingCount !== pending) throw new Error(`${engine.pendingCount} were pending instead of ${pending}`);
  engine.stop();
  return (user + system) / commits;
}

/** A leader admits calls a slice at a time, so fewer are registered than are in flight. */
async function clusterCost(trial: Trial, inFlight: number, pendingSeen: number[]): Promise<number> {
  await using cluster = await XceCluster.start(trial, ['--vcpus', String(vcpus)]);
  await using writer = await cluster.writer();
  const leader = await cluster.leader();
  await warmUp(trial, writer, inFlight);
  const sampling = setInterval(() => {
    leader.status().then(
      ({ pendingCommits }) => pendingSeen.push(pendingCommits),
      () => {},
    );
  }, sampleEveryMs);
  const load = await timeLoad(trial, cluster, writer, inFlight).finally(() => clearInterval(sampling));
  return load.cpuMicroseconds;
}

async function compare(trial: Trial, title: string, cost: (count: number) => Promise<number> | number): Promise<Row> {
  const [withFew, withMany]: [number[], number[]] = [[], []];
  for (const round of trial.rounds()) {
    const [low, high] = [await cost(few), await cost(many)];
    withFew.push(low);
    withMany.push(high);
    trial.progress(`round ${round}, ${title}: ${rounded(high)} µs, and ${rounded(low)} µs with ${few}`);
  }
  return {
    title,
    unit: ' µs',
    samples: withMany,
    against: { label: `with ${few}`, samples: withFew },
    target: atMost(1.5),
  };
}

export const pending: Measure = {
  name: 'pending',
  async run(trial) {
    const shown = rounded(many);
    keepHeapTight();
    // As a warm-up.
    engineCost(trial, few);
    const alone = await compare(trial, `Commit engine CPU a commit, ${shown} pending`, (count) =>
      engineCost(trial, count),
    );
    const seen: number[] = [];
    const whole = await compare(trial, `Server CPU a submit, ${shown} in flight`, (count) =>
      clusterCost(trial, count, seen),
    );
    const note = `the most registrations seen pending was ${rounded(Math.max(0, ...seen))}`;
    return [alone, { ...whole, notes: [note] }];
  },
};
