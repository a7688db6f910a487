import { Controller } from '../../src/actors/controller.js';
import type { Settings } from '../../src/actors/settings.js';
import type { Caller, Service } from '../../src/api/contract.js';
import type { Hooks } from '../../src/api/hooks.js';
import { createService } from '../../src/api/service.js';
import type { InputOf, OperationName, OutputOf } from '../../src/protocol/operations.js';
import { succeed, type Result } from '../../src/protocol/result.js';
import type { SimCluster } from './cluster.js';
import { SimDisk } from './disk.js';
import { SimProcess } from './time.js';

export interface CallOptions {
  key?: string;
  stale?: boolean;
  owner?: string;
  /** In place of the one that `owner` stands for. */
  caller?: Caller;
}

/** A call that has been made. It keeps every reply, so that a test can see that there was only one. */
export class Pending<Value> {
  readonly replies: Result<Value>[] = [];
  onReply: ((result: Result<Value>) => void) | undefined;

  get result(): Result<Value> | undefined {
    return this.replies[0];
  }

  get error() {
    return this.result?.ok === false ? this.result.error : undefined;
  }

  get value() {
    if (!this.result?.ok) throw new Error(`the call has no value: ${this.error?.message ?? 'no reply yet'}`);
    return this.result.value;
  }

  settle(result: Result<Value>) {
    this.replies.push(result);
    this.onReply?.(result);
  }
}

/** A controller's machine. */
export class SimNode {
  readonly disk: SimDisk;
  skew = { rate: 1, offsetMs: 0 };
  hooks: Hooks | undefined;
  process: SimProcess | undefined;
  private running: { controller: Controller; service: Service } | undefined;

  constructor(
    private readonly cluster: SimCluster,
    public settings: Settings,
  ) {
    this.disk = new SimDisk(cluster.time, cluster.random.fork());
  }

  get name() {
    return this.settings.name;
  }

  get isUp() {
    return this.running !== undefined;
  }

  get controller() {
    if (!this.running) throw new Error(`${this.name} is down`);
    return this.running.controller;
  }

  get status() {
    return this.controller.status();
  }

  start() {
    const { cluster, settings, hooks } = this;
    if (this.running) throw new Error(`${this.name} is running`);
    const process = new SimProcess(this.name, cluster.time, this.skew, () => this.running && cluster.onStep?.(this));
    const ports = {
      clock: process.clock,
      random: cluster.random.fork(),
      disk: this.disk.portFor(process),
      network: cluster.network.portFor(process),
      logger: cluster.loggerFor(this.name),
    };
    const controller = new Controller({ ...settings, secret: 'secret' }, ports);
    controller.consensus.start();
    this.process = process;
    this.running = { controller, service: createService({ ...ports, controller, hooks, secret: 'secret' }) };
    cluster.network.serve(settings.address, process, (channel, connection) =>
      channel === 'peer' ? controller.consensus.acceptPeer(connection) : controller.acceptWorker(connection),
    );
    cluster.onStart?.(this);
  }

  /** kill -9: the kernel closes its sockets, and keeps its unsynced pages. */
  kill() {
    this.end(false);
  }

  powerOff() {
    this.end(true);
    this.disk.losePower();
  }

  /** SIGTERM. */
  stop() {
    const { process, controller } = this;
    process?.run(() => controller.stop(() => process === this.process && this.kill()));
  }

  restart() {
    this.kill();
    this.start();
  }

  pause() {
    if (this.process) this.process.isPaused = true;
  }

  resume() {
    this.process?.resume();
  }

  /** One try, on this node alone. */
  call<Name extends OperationName>(
    operation: Name,
    input: InputOf<Name>,
    { owner = 'admin', ...options }: CallOptions = {},
  ) {
    const pending = new Pending<OutputOf<Name>>();
    const service = this.running?.service;
    this.process?.run(() => {
      const afterCall = this.cluster.onCall?.(this);
      service?.call(
        {
          operation,
          input,
          caller: { owner, role: owner === 'admin' ? 'admin' : 'user' },
          connection: pending,
          ...options,
        },
        (result) => pending.settle(result.ok ? succeed(result.value.output as OutputOf<Name>) : result),
      );
      afterCall?.();
    });
    return pending;
  }

  tasksOf(id: string) {
    return this.call('listTasks', { id, limit: 1000 }, { stale: true }).value.jobs;
  }

  /** The jobs in its own applied state. */
  jobs() {
    const jobs = [];
    for (let after: string | null | undefined; after !== null;) {
      const page: OutputOf<'listJobs'> = this.call('listJobs', { limit: 1000, after }, { stale: true }).value;
      jobs.push(...page.jobs);
      after = page.next;
    }
    return jobs;
  }

  private end(isSilent: boolean) {
    if (!this.process) return;
    this.process.isAlive = false;
    this.cluster.network.release(this.process, isSilent);
    this.process = this.running = undefined;
  }
}
