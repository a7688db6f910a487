import { framesOf } from './checkers/disks.js';
import type { Report } from './checkers/report.js';
import { addressOf, type SimCluster } from './cluster.js';
import type { Pending, SimNode } from './node.js';
import type { SimRandom } from './random.js';
import { alterSnapshot, filesOf } from './tamper.js';

const clockErrorsMs = [-8 * 24, -2, 2, 8 * 24].map((hours) => hours * 3_600_000);

/** Each fault returns false if it cannot be had just now, and arranges its own end. */
export class Faults {
  /** Nodes that have had a cause for a fence. */
  readonly excused = new Set<string>();
  /** Set once a majority's clocks have stepped, after which no controller can know the true time. */
  hasLostTime = false;
  /** Nodes that have at some time run the release that knows level 2. */
  readonly upgraded = new Set<string>();
  private wrongClock: SimNode | undefined;
  private hasAskedForUpgrade = false;
  /** The incarnation that each unhealed node had when its disk was harmed. */
  private readonly injured = new Map<SimNode, string | undefined>();
  private readonly endings = new Set<() => void>();
  private readonly altered = new Set<unknown>();
  private change: Pending<unknown> | undefined;

  constructor(
    private readonly cluster: SimCluster,
    private readonly random: SimRandom,
    private readonly report: Report,
  ) {}

  readonly kinds: Record<string, (node: SimNode) => unknown> = {
    delay: () => this.while(this.cluster.network, 'latencyMs', { low: 1, high: this.random.pick([10, 60, 200]) }),
    'dropped connection': (node) => {
      const other = this.random.pick(this.hosts).name;
      this.cluster.network.closeAt(node.name, other);
      this.cluster.network.closeAt(other, node.name);
    },
    'half-closed connections': (node) =>
      this.cluster.nodes.forEach(({ name }) => this.cluster.network.closeAt(name, node.name)),
    partition: (node) => this.cut(node, (one, other) => this.cluster.cut(one, other)),
    'one-way partition': (node) => {
      const isDeaf = this.random.chance(0.5);
      this.cut(node, (one, other) =>
        isDeaf ? this.cluster.network.cut(other, one) : this.cluster.network.cut(one, other),
      );
    },
    pause: (node) => {
      node.pause();
      this.later(() => node.resume());
    },
    'clock drift': (node) => {
      node.skew.rate = this.random.between(0.8, 1.25);
      node.skew.offsetMs += this.random.between(-5000, 5000);
      node.restart();
    },
    'wrong clock': (node) => {
      // Before the log holds any time, two controllers that disagree have nothing to go by.
      const hasHistory = this.cluster.nodes.every((each) => !each.isUp || each.controller.state.workers.size > 0);
      if (this.wrongClock || node.status.members.length < 3 || !hasHistory) return false;
      const errorMs = this.random.pick(clockErrorsMs);
      this.wrongClock = node;
      node.skew.offsetMs += errorMs;
      if (this.random.chance(0.3)) node.restart();
      this.cluster.findLeader()?.call('transferLeadership', { name: node.name });
      const mend = () => {
        node.skew.offsetMs -= errorMs;
        // The others remember its last reading for a few seconds.
        this.cluster.time.after(6000, () => (this.wrongClock = undefined));
      };
      return this.random.chance(0.5) ? this.later(mend) : undefined;
    },
    'step of all clocks': () => {
      if (!this.random.chance(0.3)) return false;
      const stepMs = this.random.pick(clockErrorsMs);
      for (const { skew } of this.cluster.nodes) skew.offsetMs += stepMs;
      return (this.hasLostTime = true);
    },
    kill: (node) => this.down(node, () => node.kill()),
    'power cut': (node) => this.down(node, () => node.powerOff()),
    'power cut of all': () => this.cluster.nodes.forEach((node) => node.isUp && this.down(node, () => node.powerOff())),
    stop: (node) => this.down(node, () => node.stop()),
    'slow disk': ({ disk }) => this.while(disk, 'latencyMs', { low: 5, high: this.random.pick([20, 150]) }),
    'stalled disk': ({ disk }) => {
      disk.stall();
      this.later(() => disk.repair());
    },
    'short writes': ({ disk }) => this.while(disk, 'writesShort', true),
    'full disk': (node) => this.failDisk(node, 'isFull'),
    'full disks': () => this.cluster.nodes.forEach((node) => this.random.chance(0.7) && this.failDisk(node, 'isFull')),
    'failed sync': (node) => this.failDisk(node, 'failsNextSync'),
    'bit rot': (node) => this.destroy(node, () => this.rot(node)),
    'wiped disk': (node) => this.destroy(node, () => node.disk.wipe()),
    'altered snapshot': (node) =>
      filesOf(node, '.snap').length > 0 &&
      this.destroy(node, () => alterSnapshot(node, '"nextJobId":', '"nextJobId":1')),
    transfer: (node) => node.call('transferLeadership', {}),
    'member added': () => {
      const { nodes } = this.cluster;
      if (nodes.length === 1 || nodes.length > 5 || !this.isWhole()) return false;
      const name = `c${nodes.length + 1}`;
      this.cluster.addNode(name, { join: addressOf('c1'), knownLevel: 2 }).start();
      this.upgraded.add(name);
      return (this.change = this.cluster.client.call('addMember', { name, address: addressOf(name) }));
    },
    'member removed': (node) => {
      if (!this.isWhole() || node.status.members.length <= 3) return false;
      const remaining = node.status.members.filter(({ id }) => id !== node.name).map(({ address }) => address);
      for (const worker of this.cluster.workers) worker.maybeListAnew(remaining);
      return (this.change = this.cluster.client.call('removeMember', { name: node.name }));
    },
    'worker crash': () => this.endWorker('crash'),
    'worker crash at its next launch': () => {
      const worker = this.random.pick(this.cluster.workers);
      if (this.cluster.workers.indexOf(worker) >= 2) return false;
      worker.machine.onHandOver = () => {
        worker.machine.onHandOver = undefined;
        worker.end('crash');
        this.later(() => worker.start());
      };
      return this.endings.add(() => (worker.machine.onHandOver = undefined));
    },
    'killed keeper': () => this.random.pick(this.cluster.workers).machine.killKeeper(),
    'worker power cut': () => this.endWorker('powerOff'),
    'wiped worker': () => this.endWorker('wipe'),
    "worker's full disk": () => this.while(this.random.pick(this.cluster.workers).machine, 'isDiskFull', true),
    "worker's disk fills at its next launch": () => {
      const { machine } = this.random.pick(this.cluster.workers);
      machine.onLaunch = () => {
        machine.onLaunch = undefined;
        this.while(machine, 'isDiskFull', true);
      };
      this.endings.add(() => (machine.onLaunch = undefined));
    },
    'dropped mount': () => this.while(this.random.pick(this.cluster.workers).machine, 'isUnmounted', true),
    'copied worker': () => {
      const [original] = this.cluster.workers;
      if (this.cluster.workers.length > 2 || !original!.process) return false;
      const row = this.cluster.findLeader()?.controller.state.workers.get(original!.name);
      // Level 1 cannot tell the two apart.
      if (row?.home === undefined) return false;
      const copy = this.cluster.addWorker({ name: original!.name, cpus: row.capacity.cpus });
      copy.machine.copyDiskOf(original!.machine);
      copy.start();
      return this.later(() => copy.end('powerOff'));
    },
    'isolated worker': () =>
      this.cut({ name: this.random.pick(this.cluster.workers).host }, (one, other) => this.cluster.cut(one, other), 1),
  };

  get isChangingMembers() {
    return this.change !== undefined && !this.change.result;
  }

  inject(kind: string) {
    const running = this.cluster.nodes.filter((node) => node.isUp && !node.process?.isPaused);
    const node = (this.random.chance(0.5) && this.cluster.findLeader()) || this.random.pick(running);
    if (node && this.kinds[kind]!(node) !== false) this.report.count(`fault ${kind}`);
  }

  /** One step of a rolling upgrade by a careless operator, who asks too early and sometimes goes back. */
  upgradeSome() {
    const { nodes, client } = this.cluster;
    const old = nodes.find((node) => node.isUp && node.settings.knownLevel === 1);
    const goesBack = !this.hasAskedForUpgrade && this.random.chance(0.15);
    const node = goesBack ? this.random.pick(nodes) : this.random.chance(0.85) && old;
    if (node) {
      node.settings = { ...node.settings, knownLevel: goesBack ? 1 : 2 };
      if (!goesBack) this.upgraded.add(node.name);
      if (node.isUp) node.restart();
    } else {
      this.hasAskedForUpgrade = true;
      client.call('upgradeCluster', {}, { tries: 5 });
    }
  }

  endAll() {
    for (const end of [...this.endings]) end();
    this.cluster.heal();
    // One that went back just before the upgrade, unnoticed, can take no part until it is on the new release again.
    for (const node of this.hasAskedForUpgrade ? this.cluster.nodes : []) {
      if (node.settings.knownLevel !== 1 || !this.upgraded.has(node.name)) continue;
      node.settings = { ...node.settings, knownLevel: 2 };
      if (node.isUp) node.restart();
    }
  }

  private get hosts() {
    return [...this.cluster.nodes, ...this.cluster.workers.map(({ host }) => ({ name: host }))];
  }

  private later(task: () => void) {
    const end = () => this.endings.delete(end) && task();
    this.endings.add(end);
    this.cluster.time.after(this.random.pick([3, 30, 300, 1500, 6000]) * this.random.between(0.3, 1), end);
  }

  private while<Target, Key extends keyof Target>(target: Target, key: Key, value: Target[Key]) {
    if (this.altered.has(target)) return false;
    const usual = target[key];
    target[key] = value;
    this.altered.add(target);
    return this.later(() => {
      target[key] = usual;
      this.altered.delete(target);
    });
  }

  private cut(
    { name }: { name: string },
    sever: (one: string, other: string) => void,
    share = this.random.pick([0.4, 1, 1]),
  ) {
    const side = [name, ...(this.random.chance(0.3) ? [this.random.pick(this.hosts).name] : [])];
    for (const one of side)
      for (const other of this.hosts)
        if (!side.includes(other.name) && this.random.chance(share)) sever(one, other.name);
    this.later(() => this.cluster.network.heal((from, to) => side.includes(from) || side.includes(to)));
  }

  private down(node: SimNode, end: () => void) {
    end();
    this.later(() => node.restart());
  }

  private failDisk(node: SimNode, failure: 'isFull' | 'failsNextSync') {
    this.excused.add(node.name);
    node.disk[failure] = true;
    this.later(() => {
      node.disk.repair();
      if (node.isUp && this.random.chance(0.2)) node.restart();
    });
  }

  /** Only while every other member has its data, so that a majority's is never gone. */
  private destroy(node: SimNode, harm: () => void) {
    if (!this.isWhole() || node.status.members.length < 3) return false;
    this.excused.add(node.name);
    this.injured.set(node, node.controller.consensus.lifecycle.replica?.store.identity.incarnation);
    return this.down(node, () => {
      node.powerOff();
      harm();
    });
  }

  private rot(node: SimNode) {
    const file = this.random.pick(filesOf(node, '.wal'));
    const sealedBytes = [...framesOf(node.disk.contents(file))].at(-1)?.offset ?? 0;
    if (sealedBytes > 0) node.disk.flipByte(file, this.random.below(sealedBytes));
  }

  /** Every member is a voter, has its data, and has applied the present membership. */
  private isWhole() {
    const leader = this.cluster.findLeader()?.controller.consensus.lifecycle.replica;
    if (!leader || this.isChangingMembers) return false;
    const isCurrent = ({ name, voter, incarnation }: (typeof leader.store.members)[number]) => {
      const node = this.cluster.nodes.find((candidate) => candidate.name === name)!;
      const replica = node.isUp ? node.controller.consensus.lifecycle.replica : undefined;
      if (
        !voter ||
        !replica?.pump.isTrusted ||
        replica.store.identity.incarnation !== incarnation ||
        this.injured.get(node) === incarnation
      )
        return false;
      return (
        replica.store.membershipLsn >= leader.store.membershipLsn &&
        replica.pump.state.appliedLsn >= replica.store.membershipLsn &&
        replica.store.term === leader.store.term
      );
    };
    return leader.store.members.every(isCurrent);
  }

  private endWorker(how: 'crash' | 'powerOff' | 'wipe') {
    const worker = this.random.pick(this.cluster.workers);
    if (!worker.process) return false;
    worker.end(how);
    return this.later(() => worker.start());
  }
}
