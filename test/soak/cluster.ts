// Three controllers behind proxies, and two workers. Each logs to a file in the folder, which outlives a failed run.
import { spawn, type ChildProcess } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { reservePorts } from '../../scripts/free-ports.js';
import type { Status } from '../../src/protocol/status.js';
import { killJobs } from '../../src/worker/kill-jobs.js';
import { builtExecutable } from '../support/built.js';
import { eventually } from '../support/eventually.js';
import { Links } from './links.js';

export const controllers = ['c1', 'c2', 'c3'];
export const workers = ['w1', 'w2'];
export const workerCpus = 4;
export const workerGraceMs = 5000;
const snapshotEvery = 200;

export class Cluster {
  readonly token = randomUUID();
  readonly links = new Links();
  /** Daemons that ended without being killed. */
  readonly crashes: string[] = [];
  private readonly running = new Map<string, ChildProcess>();
  private firstPort = 0;

  constructor(readonly folder: string) {}

  async open() {
    this.firstPort = await reservePorts();
    for (const name of controllers) await this.links.proxy(name, this.proxyPort(name), this.ownPort(name));
    for (const name of [...controllers, ...workers]) this.start(name);
    await this.settled();
  }

  get addresses() {
    return controllers.map((name) => `127.0.0.1:${this.proxyPort(name)}`);
  }

  dataDir(name: string) {
    return join(this.folder, name);
  }

  /** Tethered, so that it stops even if this process is killed outright; detached, so that Ctrl-C reaches only us. */
  start(name: string) {
    const log = openSync(join(this.folder, `${name}.log`), 'a');
    const args = [builtExecutable(), ...this.commandLine(name), '--data', this.dataDir(name), '--tethered'];
    const env = { PATH: process.env.PATH, HOME: this.folder, XCE_TOKEN: this.token };
    const child = spawn(process.execPath, args, { env, stdio: ['pipe', log, log], detached: true });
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

  signal(names: string[], signal: 'SIGSTOP' | 'SIGCONT') {
    for (const name of names) this.running.get(name)?.kill(signal);
  }

  /** Synchronous, so that it can run as this process exits. */
  destroy() {
    for (const child of this.running.values()) child.kill('SIGKILL');
    this.running.clear();
    for (const name of workers) killJobs(this.dataDir(name));
  }

  /** Asks one controller, past its proxy. */
  get(name: string, path: string) {
    const headers = { authorization: `Bearer ${this.token}` };
    return fetch(`http://127.0.0.1:${this.ownPort(name)}/v1${path}`, { headers, signal: AbortSignal.timeout(10_000) });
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

  logLines() {
    const linesOf = (name: string) => readFileSync(join(this.folder, `${name}.log`), 'utf8').split('\n');
    return [...controllers, ...workers].flatMap(linesOf).filter((line) => line !== '');
  }

  private commandLine(name: string) {
    if (workers.includes(name)) {
      return ['worker', '--name', name, '--cpus', `${workerCpus}`, '--controllers', this.addresses.join()];
    }
    const peers = controllers.map((peer, index) => `${peer}=${this.addresses[index]}`).join();
    const tuning = ['--snapshot-every', `${snapshotEvery}`, '--worker-grace', `${workerGraceMs}ms`];
    return ['controller', '--id', name, '--peers', peers, '--listen', `127.0.0.1:${this.ownPort(name)}`, ...tuning];
  }

  private proxyPort(name: string) {
    return this.firstPort + controllers.indexOf(name);
  }

  private ownPort(name: string) {
    return this.proxyPort(name) + controllers.length;
  }
}
