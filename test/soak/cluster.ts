// Three controllers and two workers. Each logs to a file in the folder, which outlives a failed run.
import { spawn, type ChildProcess } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { closeSync, openSync } from 'node:fs';
import { join } from 'node:path';
import type { Status } from '../../src/protocol/status.js';
import { killJobs } from '../../src/worker/kill-jobs.js';
import { linesOf } from '../process/witness.js';
import { builtExecutable } from '../support/built.js';
import { eventually } from '../support/eventually.js';
import type { Hosts } from './hosts.js';
import { controllers, daemons, workers, type Network } from './network.js';
import { Proxies } from './proxies.js';

export const workerCpus = 4;
export const workerGraceMs = 5000;
const snapshotEvery = 200;

export class Cluster {
  readonly token = randomUUID();
  readonly network: Network;
  /** Daemons that ended without being killed. */
  readonly crashes: string[] = [];
  private readonly running = new Map<string, ChildProcess>();

  /** Without `hosts`, the daemons share this machine's network, disk and clock. */
  constructor(
    readonly folder: string,
    readonly hosts: Hosts | undefined,
  ) {
    this.network = hosts ?? new Proxies();
  }

  async open() {
    await this.network.open();
    for (const name of daemons) this.start(name);
    await this.settled();
  }

  get addresses() {
    return controllers.map((name) => this.network.advertised(name));
  }

  get env() {
    return { PATH: process.env.PATH, HOME: this.folder, XCE_TOKEN: this.token };
  }

  dataDir(name: string) {
    return join(this.folder, name, 'data');
  }

  /** Tethered, so that it stops even if this process is killed outright; detached, so that Ctrl-C reaches only us. */
  start(name: string) {
    const log = openSync(join(this.folder, `${name}.log`), 'a');
    const args = [builtExecutable(), ...this.commandLine(name), '--data', this.dataDir(name), '--tethered'];
    const [program, ...before] = this.hosts?.nodeOn(name) ?? [process.execPath];
    const child = spawn(program!, [...before, ...args], { env: this.env, stdio: ['pipe', log, log], detached: true });
    closeSync(log);
    this.running.set(name, child);
    child.on('exit', (code, signal) => {
      if (this.running.get(name) !== child) return;
      this.running.delete(name);
      this.crashes.push(`${name} ended by itself (${signal ?? code})`);
    });
  }

  async kill(name: string) {
    const child = this.running.get(name);
    this.running.delete(name);
    if (child?.kill('SIGKILL')) await once(child, 'exit');
  }

  signal(names: string[], signal: NodeJS.Signals) {
    for (const name of names) this.running.get(name)?.kill(signal);
  }

  /** Synchronous, so that it can run as this process exits. */
  destroy() {
    for (const child of this.running.values()) child.kill('SIGKILL');
    this.running.clear();
    for (const name of workers) killJobs(this.dataDir(name));
  }

  /** Asks one controller, past any proxy. */
  get(name: string, path: string) {
    const headers = { authorization: `Bearer ${this.token}` };
    return fetch(`http://${this.network.listening(name)}/v1${path}`, { headers, signal: AbortSignal.timeout(10_000) });
  }

  async status(name: string) {
    const response = await this.get(name, '/status');
    if (!response.ok) throw new Error(`${name} answered ${await response.text()}`);
    return (await response.json()) as Status;
  }

  /** The leader's name, once both followers stream from it. */
  settled() {
    return eventually('a leader with two streaming followers', async () => {
      const views = await Promise.all(controllers.map((name) => this.status(name)));
      const leader = views.find(({ role, ready }) => role === 'leader' && ready);
      const isWhole = leader?.members.every(({ mode }) => mode === 'leader' || mode === 'streaming');
      return isWhole && views.every(({ term }) => term === leader?.term) ? leader!.id : '';
    });
  }

  logLines(name: string) {
    return linesOf(join(this.folder, `${name}.log`));
  }

  private commandLine(name: string) {
    if (workers.includes(name)) {
      return ['worker', '--name', name, '--cpus', `${workerCpus}`, '--controllers', this.addresses.join()];
    }
    const peers = controllers.map((peer, index) => `${peer}=${this.addresses[index]}`).join();
    const tuning = ['--snapshot-every', `${snapshotEvery}`, '--worker-grace', `${workerGraceMs}ms`];
    return [
      'controller',
      '--id',
      name,
      '--peers',
      peers,
      '--listen',
      this.network.listening(name),
      '--insecure',
      ...tuning,
    ];
  }
}
