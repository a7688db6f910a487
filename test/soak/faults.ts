// The faults, and their seeded order. Each one ends healed, and each starts from a whole cluster.
import { setTimeout as sleep } from 'node:timers/promises';
import { decodeEntry } from '../../src/state/entries.js';
import { recoverLog } from '../../src/wal/recovery.js';
import { openSystemDisk } from '../../src/wal/system-disk.js';
import type { SimRandom } from '../sim/random.js';
import { controllers, workerCpus, workerGraceMs, workers, type Cluster } from './cluster.js';
import type { Outage, WorkerLoss } from './evidence.js';
import type { Load } from './load.js';

const awaitFactsMs = 300;

type Fault = (leader: string, followers: string[]) => Promise<void>;

export class Faults {
  readonly counts = new Map<string, number>();
  readonly kills = { leaders: 0, withEndsInFlight: 0, withEndsStranded: 0 };
  readonly outages: Outage[] = [];
  readonly workerLosses: WorkerLoss[] = [];

  constructor(
    private readonly cluster: Cluster,
    private readonly load: Load,
    private readonly random: SimRandom,
    private readonly say: (text: string) => void,
  ) {}

  /** Every other fault kills the leader. Each kind is dealt once before any comes again. */
  async run(untilMs: number) {
    const decks = [this.deal(this.leaderKills), this.deal(this.others)];
    for (let turn = 0; Date.now() < untilMs; turn++) {
      const leader = await this.cluster.settled();
      const [name, fault] = decks[turn % 2]!.next().value;
      this.say(`${leader} leads: ${name}`);
      this.counts.set(name, (this.counts.get(name) ?? 0) + 1);
      await fault(
        leader,
        controllers.filter((other) => other !== leader),
      );
      await this.pause(100, 500);
    }
  }

  private readonly leaderKills: Record<string, Fault> = {
    'kill the leader': async (leader) => {
      await this.killLeader(leader, (await this.cluster.status(leader)).committedLsn);
      await this.restart(leader);
    },
    'kill the leader in a burst of ends': async (leader) => {
      (await this.prepareBurst())();
      const deadline = Date.now() + awaitFactsMs;
      let status;
      do status = await this.cluster.status(leader);
      while (status.lastLsn - status.committedLsn <= status.pendingCommits && Date.now() < deadline);
      await this.killLeader(leader, status.committedLsn);
      await this.restart(leader);
    },
    'freeze the followers, end jobs, kill the leader': (leader, followers) =>
      this.strandFacts(leader, () => this.cluster.signal(followers, 'SIGSTOP')),
    'cut all peers apart, end jobs, kill the leader': (leader) => this.strandFacts(leader, () => this.cutAllPeers()),
  };

  private readonly others: Record<string, Fault> = {
    'kill a follower': async (_, followers) => {
      const follower = this.random.pick(followers);
      await this.cluster.kill(follower);
      // Long enough, at times, for the leader to compact what it lacks.
      await this.pause(500, 4000);
      this.cluster.start(follower);
    },
    'kill a worker': () =>
      this.loseWorker(async (worker) => {
        await this.cluster.kill(worker);
        await this.restart(worker);
      }),
    'freeze a worker past its grace': () =>
      this.loseWorker((worker) => this.freeze(worker, workerGraceMs + 1000, workerGraceMs + 1500)),
    'freeze the leader': (leader) => this.freeze(leader, 300, 2000),
    'freeze a follower or a worker': (_, followers) =>
      this.freeze(this.random.pick([...followers, ...workers]), 300, 1500),
    'isolate the leader': (leader, followers) => this.cutForAWhile(leader, followers),
    'cut the leader from one follower': (leader, followers) => this.cutForAWhile(leader, [this.random.pick(followers)]),
    'cut the leader from a worker': (leader) => this.cutForAWhile(leader, [this.random.pick(workers)]),
    'hold what the followers tell the leader': async (leader, followers) => {
      for (const follower of followers) this.cluster.links.cutOneWay(follower, leader, 'hold');
      await this.pause(500, 2000);
      this.heal();
    },
    'cut all peers apart, end jobs, heal': async (leader) => {
      const lastLsn = await this.endJobsWithoutMajority(leader, () => this.cutAllPeers());
      await this.pause(0, 1000);
      this.outages.push({ lastLsn, untilMs: Date.now() });
      this.heal();
    },
  };

  private *deal(faults: Record<string, Fault>): Generator<[string, Fault], never> {
    for (;;) {
      const deck = Object.entries(faults);
      while (deck.length > 0) yield deck.splice(this.random.below(deck.length), 1)[0]!;
    }
  }

  private async strandFacts(leader: string, takeMajority: () => void) {
    const lastLsn = await this.endJobsWithoutMajority(leader, takeMajority);
    const ends = await this.killLeader(leader, (await this.cluster.status(leader)).committedLsn);
    if (ends.some(({ lsn }) => lsn > lastLsn)) this.kills.withEndsStranded++;
    this.outages.push({ lastLsn, untilMs: Date.now() });
    this.heal();
    await this.restart(leader);
  }

  /** Returns the leader's last LSN just after the majority went: nothing later can commit before the heal. */
  private async endJobsWithoutMajority(leader: string, takeMajority: () => void) {
    const endJobs = await this.prepareBurst();
    takeMajority();
    const after = await this.cluster.status(leader);
    endJobs();
    await this.pause(150, 500);
    // If an election slipped in while the burst was prepared, this member's log bounds nothing.
    return after.role === 'leader' ? after.lastLsn : Infinity;
  }

  /** Returns the job-end facts on the dead leader's disk that it was not known to have committed. */
  private async killLeader(leader: string, committedLsn: number) {
    await this.cluster.kill(leader);
    const { entries, metadata } = recoverLog(openSystemDisk(this.cluster.dataDir(leader)), () => {});
    const ends = entries
      .filter(({ lsn, kind }) => kind === 'data' && lsn > Math.max(committedLsn, metadata.watermark))
      .filter(({ payload }) => decodeEntry(payload).type === 'jobFinish');
    this.kills.leaders++;
    if (ends.length > 0) this.kills.withEndsInFlight++;
    return ends;
  }

  private async loseWorker(lose: (worker: string) => Promise<void>) {
    const [worker, fromMs] = [this.random.pick(workers), Date.now()];
    await lose(worker);
    this.workerLosses.push({ worker, fromMs, untilMs: Date.now() });
  }

  private async restart(name: string) {
    await this.pause(0, 600);
    this.cluster.start(name);
  }

  private async freeze(name: string, shortestMs: number, longestMs: number) {
    this.cluster.signal([name], 'SIGSTOP');
    await this.pause(shortestMs, longestMs);
    this.heal();
  }

  private async cutForAWhile(one: string, others: string[]) {
    this.cluster.links.cut(one, others, this.random.pick(['hold', 'drop'] as const));
    await this.pause(500, 2000);
    this.heal();
  }

  private cutAllPeers() {
    for (const name of controllers) this.cluster.links.cut(name, controllers, 'hold');
  }

  private heal() {
    this.cluster.links.heal({ losesHeld: this.random.chance(0.6) });
    this.cluster.signal([...controllers, ...workers], 'SIGCONT');
  }

  private prepareBurst() {
    return this.load.prepareBurst(workers.length * workerCpus);
  }

  private pause(shortestMs: number, longestMs: number) {
    return sleep(this.random.between(shortestMs, longestMs));
  }
}
