// The faults, and their seeded order. Each starts from a whole cluster, and all but a wrong clock end healed.
import { setTimeout as sleep } from 'node:timers/promises';
import { allAtOnce } from '../../src/protocol/sliced.js';
import { decodeEntry } from '../../src/state/entries.js';
import { recoverLog } from '../../src/wal/recovery.js';
import { openSystemDisk } from '../../src/wal/system-disk.js';
import type { SimRandom } from '../sim/random.js';
import { workerCpus, workerGraceMs, type Cluster } from './cluster.js';
import type { Outage, Spell } from './evidence.js';
import type { Hosts } from './hosts.js';
import type { Load } from './load.js';
import { bothWays, controllers, daemons, workers, type Direction } from './network.js';

const awaitFactsMs = 300;
const dayMs = 86_400_000;

type Fault = (leader: string, followers: string[]) => Promise<void>;

function among(names: string[]) {
  return names.flatMap((from) => names.map((to): Direction => [from, to]));
}

export class Faults {
  readonly counts = new Map<string, number>();
  readonly kills = { leaders: 0, withEndsInFlight: 0, withEndsStranded: 0 };
  readonly outages: Outage[] = [];
  readonly workerLosses: Spell[] = [];
  readonly fullDisks: Spell[] = [];

  constructor(
    private readonly cluster: Cluster,
    private readonly load: Load,
    private readonly random: SimRandom,
    private readonly say: (text: string) => void,
  ) {}

  /** At least every other fault kills the leader. Each kind is dealt once before any comes again. */
  async run(untilMs: number) {
    const { hosts } = this.cluster;
    const kills = this.deal({ ...this.leaderKills, ...(hosts && this.leaderKillsOn(hosts)) });
    const others = this.deal({ ...this.others, ...(hosts && this.othersOn(hosts)) });
    const decks = hosts ? [kills, others, kills] : [kills, others];
    for (let turn = 0; Date.now() < untilMs; turn++) {
      const leader = await this.cluster.settled();
      const [name, fault] = decks[turn % decks.length]!.next().value;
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
      await this.killLeader(leader);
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
      this.cluster.network.cut(
        followers.map((follower) => [follower, leader]),
        'hold',
      );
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

  private leaderKillsOn(hosts: Hosts): Record<string, Fault> {
    return {
      'lose packets everywhere, kill the leader': (leader) =>
        this.during(this.workerLosses, workers, async () => {
          hosts.losePackets(among(daemons), this.random.between(0.02, 0.1));
          await this.pause(300, 1000);
          await this.killLeader(leader);
          await this.restart(leader);
          await this.pause(300, 1000);
          this.heal();
        }),
      'cut the power of the leader': async (leader) => {
        this.cluster.network.cut(bothWays(leader, daemons), 'hold');
        await this.killLeader(leader);
        await this.pause(500, 1500);
        this.heal();
        this.cluster.start(leader);
      },
      'fill the disk of a follower, kill the leader': (leader, followers) =>
        this.withFullDisks(hosts, [this.random.pick(followers)], async () => {
          await this.pause(200, 800);
          await this.killLeader(leader);
          await this.restart(leader);
        }),
    };
  }

  private othersOn(hosts: Hosts): Record<string, Fault> {
    const fillForAWhile = (names: string[]) => this.withFullDisks(hosts, names, () => this.pause(500, 2500));
    return {
      'lose what the leader tells the followers': async (leader, followers) => {
        hosts.cut(
          followers.map((follower) => [leader, follower]),
          'hold',
        );
        await this.pause(500, 2000);
        this.heal();
      },
      "lose many of the leader's packets": (leader) =>
        this.during(this.workerLosses, workers, async () => {
          hosts.losePackets(bothWays(leader, daemons), this.random.between(0.1, 0.3));
          await this.pause(1000, 2500);
          this.heal();
        }),
      'cut a worker off past its grace': () =>
        this.loseWorker(async (worker) => {
          hosts.cut(bothWays(worker, controllers), 'hold');
          await this.pause(workerGraceMs + 1000, workerGraceMs + 1500);
          this.heal();
        }),
      "fill the leader's disk": (leader) => fillForAWhile([leader]),
      'fill the disks of a majority': (leader, followers) => fillForAWhile([leader, this.random.pick(followers)]),
      "fill a worker's disk": () => fillForAWhile([this.random.pick(workers)]),
      "set the leader's clock days off": (leader) => this.skewOnly(hosts, leader),
      "set a follower's clock days off": (_, followers) => this.skewOnly(hosts, this.random.pick(followers)),
    };
  }

  private *deal(faults: Record<string, Fault>): Generator<[string, Fault], never> {
    for (;;) {
      const deck = Object.entries(faults);
      while (deck.length > 0) yield deck.splice(this.random.below(deck.length), 1)[0]!;
    }
  }

  private async strandFacts(leader: string, takeMajority: () => void) {
    const lastLsn = await this.endJobsWithoutMajority(leader, takeMajority);
    const ends = await this.killLeader(leader);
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
  private async killLeader(leader: string, knownLsn?: number) {
    const committedLsn = knownLsn ?? (await this.cluster.status(leader)).committedLsn;
    await this.cluster.kill(leader);
    const { entries, metadata } = recoverLog(openSystemDisk(this.cluster.dataDir(leader)), () => {});
    const ends = entries
      .filter(({ lsn, kind }) => kind === 'data' && lsn > Math.max(committedLsn, metadata.watermark))
      .filter(({ payload }) => allAtOnce(decodeEntry(payload)).type === 'jobFinish');
    this.kills.leaders++;
    if (ends.length > 0) this.kills.withEndsInFlight++;
    return ends;
  }

  private async during(spells: Spell[], names: string[], fault: () => Promise<unknown>) {
    const fromMs = Date.now();
    await fault();
    spells.push(...names.map((name) => ({ name, fromMs, untilMs: Date.now() })));
  }

  private loseWorker(lose: (worker: string) => Promise<void>) {
    const worker = this.random.pick(workers);
    return this.during(this.workerLosses, [worker], () => lose(worker));
  }

  private withFullDisks(hosts: Hosts, names: string[], meanwhile: () => Promise<unknown>) {
    return this.during(this.fullDisks, names, async () => {
      for (const name of names) hosts.fillDisk(name);
      await meanwhile();
      for (const name of names) hosts.freeDisk(name);
    });
  }

  /** It stays off through the faults that follow, until another's turn comes. */
  private async skewOnly(hosts: Hosts, victim: string) {
    const byMs = Math.round(this.random.pick([-1, 1]) * this.random.between(1, 30) * dayMs);
    for (const name of controllers) hosts.shiftClock(name, name === victim ? byMs : 0);
    this.cluster.signal(controllers, 'SIGUSR2');
    await this.pause(200, 1000);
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
    this.cluster.network.cut(bothWays(one, others), this.random.pick(['hold', 'drop'] as const));
    await this.pause(500, 2000);
    this.heal();
  }

  private cutAllPeers() {
    this.cluster.network.cut(among(controllers), 'hold');
  }

  private heal() {
    this.cluster.network.heal(this.random.chance(0.6));
    this.cluster.signal(daemons, 'SIGCONT');
  }

  private prepareBurst() {
    return this.load.prepareBurst(workers.length * workerCpus);
  }

  private pause(shortestMs: number, longestMs: number) {
    return sleep(this.random.between(shortestMs, longestMs));
  }
}
