// Whole clusters of the production actors, in one thread and in virtual time. SIM_LOG=1 prints their logs.
import { defaultSettings, type Settings } from '../../src/actors/settings.js';
import type { Logger } from '../../src/ports/logger.js';
import { hasEnded } from '../../src/protocol/job-states.js';
import type { JobSpec } from '../../src/protocol/jobs.js';
import type { InputOf, OperationName } from '../../src/protocol/operations.js';
import { SimClient } from './client.js';
import { SimDisk } from './disk.js';
import { SimNetwork } from './network.js';
import { SimNode, type CallOptions, type Pending } from './node.js';
import { SimRandom } from './random.js';
import { SimProcess, SimTime } from './time.js';
import { SimWorker } from './worker.js';

export interface ClusterOptions {
  seed?: number;
  size?: number;
  settings?: Partial<Settings>;
}

export interface Execution {
  worker: string;
  id: string;
  attempt: number;
  command: string[];
}

export const addressOf = (name: string) => `${name}:7401`;

/** A worker's machine, and the daemon on it. */
export class SimWorkerHost {
  process: SimProcess | undefined;
  readonly machine: SimWorker;
  readonly name: string;
  /** Its `--controllers`. */
  readonly controllers: string[];

  constructor(
    private readonly cluster: SimCluster,
    readonly host: string,
    { name = host, cpus = 4 } = {},
  ) {
    this.name = name;
    this.controllers = cluster.nodes.map((node) => node.settings.address);
    this.machine = new SimWorker({
      name,
      cpus,
      controllers: this.controllers,
      clock: new SimProcess(host, cluster.time).clock,
      random: cluster.random.fork(),
      logger: cluster.loggerFor(host),
      onExecute: (id, attempt, command) => void cluster.executions.push({ worker: host, id, attempt, command }),
      onRank: ({ id, attempt }, step, rank) => cluster.deliveries.push(`rank ${rank} of step ${id}.${attempt}.${step}`),
      onSignal: ({ id, attempt }, number) => cluster.deliveries.push(`signal ${number} of ${id}.${attempt} on ${host}`),
    });
  }

  start() {
    this.process = new SimProcess(this.host, this.cluster.time);
    this.machine.start({ clock: this.process.clock, network: this.cluster.network.portFor(this.process) });
    return this;
  }

  /** What its operator does before the last controller that it lists is removed. */
  maybeListAnew(remaining: string[]) {
    if (remaining.some((address) => this.controllers.includes(address))) return;
    this.controllers.push(...remaining);
    if (!this.process) return;
    this.end('crash');
    this.start();
  }

  end(how: 'crash' | 'powerOff' | 'wipe') {
    this.machine[how]();
    if (!this.process) return;
    this.process.isAlive = false;
    this.cluster.network.release(this.process, how !== 'crash');
    this.process = undefined;
  }
}

export class SimCluster {
  readonly time = new SimTime();
  readonly random: SimRandom;
  readonly network: SimNetwork;
  readonly client = new SimClient(this);
  readonly nodes: SimNode[] = [];
  readonly workers: SimWorkerHost[] = [];
  /** What the workers' machines really ran. */
  readonly executions: Execution[] = [];
  /** The ranks that they started and the signals that they delivered, each by a name that must not come twice. */
  readonly deliveries: string[] = [];
  readonly log: { host: string; level: string; message: string; fields: object }[] = [];
  onStart: ((node: SimNode) => void) | undefined;
  /** Before each call to a controller; what it returns runs just after. */
  onCall: ((node: SimNode) => () => void) | undefined;
  /** After each task that a controller runs. */
  onStep: ((node: SimNode) => void) | undefined;

  /** Nothing runs until it is started. */
  constructor(private readonly options: ClusterOptions = {}) {
    const { seed = 1, size = 3 } = options;
    this.random = new SimRandom(seed);
    this.network = new SimNetwork(this.time, this.random.fork());
    const peers = Array.from({ length: size }, (_, index) => `c${index + 1}`).map((name) => ({
      name,
      address: addressOf(name),
    }));
    for (const { name } of peers) this.addNode(name, { peers: size > 1 ? peers : [] });
  }

  /** A cluster that has formed, elected a leader and fallen quiet. */
  static formed({ workers = 0, ...options }: ClusterOptions & { workers?: number } = {}) {
    const cluster = new SimCluster(options);
    for (const node of cluster.nodes) node.start();
    for (let count = 0; count < workers; count++) cluster.addWorker().start();
    cluster.until('the workers', () => cluster.findLeader()?.controller.state.workers.size === workers);
    cluster.settle();
    return cluster;
  }

  addNode(name: string, settings: Partial<Settings> = {}) {
    const node = new SimNode(this, {
      ...defaultSettings,
      name,
      address: addressOf(name),
      vcpus: 1,
      ...this.options.settings,
      ...settings,
    });
    this.nodes.push(node);
    return node;
  }

  addWorker(options?: { name?: string; cpus?: number }) {
    const worker = new SimWorkerHost(this, `w${this.workers.length + 1}`, options);
    this.workers.push(worker);
    return worker;
  }

  newDisk() {
    return new SimDisk(this.time, this.random.fork());
  }

  loggerFor(host: string): Logger {
    const at = (level: string) => (fields: object, message: string) => {
      this.log.push({ host, level, message, fields });
      if (process.env.SIM_LOG) console.log(this.time.now.toFixed(1), host, level, message, fields);
    };
    return { info: at('info'), warn: at('warn'), error: at('error') };
  }

  logged(level: string, pattern: RegExp, host?: string) {
    return this.log.filter(
      (line) => line.level === level && pattern.test(line.message) && (host ?? line.host) === line.host,
    );
  }

  advance(ms: number) {
    for (const limit = this.time.now + ms; this.time.step(limit););
  }

  /** Steps until `probe` gives something truthy, and stops at that very step. */
  until<T>(what: string, probe: () => T, withinMs = 30_000) {
    for (const limit = this.time.now + withinMs; ;) {
      const value = probe();
      if (value) return value;
      if (!this.time.step(limit)) throw new Error(`no sign of ${what} within ${withinMs} virtual ms`);
    }
  }

  reply<Value>(pending: Pending<Value>, withinMs?: number) {
    this.until('a reply', () => pending.result, withinMs);
    return pending;
  }

  /** Through the retrying client, to the answer. */
  do<Name extends OperationName>(operation: Name, input: InputOf<Name>, options?: CallOptions) {
    return this.reply(this.client.call(operation, input, options)).value;
  }

  submit(spec: JobSpec = { command: ['true'] }, options?: CallOptions) {
    return this.do('submit', spec, options).id;
  }

  /** The job, once it has ended. */
  finished(id: string, withinMs = 120_000) {
    for (const limit = this.time.now + withinMs; this.time.now < limit;) {
      const job = this.do('awaitJob', { id, waitMs: 1000 });
      if (hasEnded(job.state)) return job;
    }
    throw new Error(`job ${id} did not end within ${withinMs} virtual ms`);
  }

  /** The ready leader of the highest term. */
  findLeader(among = this.nodes) {
    const leaders = among.filter(
      (node) => node.isUp && !node.process?.isPaused && node.controller.consensus.isLeading(),
    );
    return leaders.length > 1 ? leaders.sort((a, b) => b.status.term - a.status.term)[0] : leaders[0];
  }

  leader(among = this.nodes, withinMs?: number) {
    return this.until('a leader', () => this.findLeader(among), withinMs);
  }

  /** The leader, and then the others. */
  roles() {
    const leader = this.leader();
    return [leader, ...this.nodes.filter((node) => node !== leader)] as [SimNode, SimNode, SimNode, ...SimNode[]];
  }

  /** Runs until all of `nodes` are unfenced and have applied the whole of the leader's log to the same state. */
  settle(nodes = this.nodes.filter((node) => node.isUp), withinMs = 60_000) {
    for (const limit = this.time.now + withinMs; this.time.now < limit; this.advance(20)) {
      const leader = this.findLeader(nodes)?.status;
      const agrees = ({ status }: SimNode) =>
        status.ready &&
        status.role !== 'learner' &&
        status.appliedLsn === leader?.lastLsn &&
        status.digest === leader.digest;
      if (nodes.every(agrees)) return;
    }
    throw new Error(
      `the cluster did not settle: ${JSON.stringify(
        nodes.map((node) => node.status),
        null,
        1,
      )}`,
    );
  }

  cut(one: { name: string } | string, other: { name: string } | string) {
    const [a, b] = [one, other].map((host) => (typeof host === 'string' ? host : host.name)) as [string, string];
    this.network.cut(a, b);
    this.network.cut(b, a);
  }

  /** Cuts these hosts off from all others, though not from each other. */
  isolate(...hosts: string[]) {
    const all = [...this.nodes.map((node) => node.name), ...this.workers.map((worker) => worker.host)];
    for (const host of hosts) for (const other of all) if (!hosts.includes(other)) this.cut(host, other);
  }

  heal() {
    this.network.heal();
  }

  executionsOf(id: string) {
    return this.executions.filter((execution) => execution.id === id).map(({ attempt }) => attempt);
  }
}
