import { randomUUID } from 'node:crypto';
import { copyFileSync, existsSync, mkdirSync, rmSync } from 'node:fs';
import { basename, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { reservePorts } from '../../scripts/free-ports.js';
import type * as library from '../../src/client/index.js';
import type { Status } from '../../src/protocol/status.js';
import type { Telemetry } from '../../src/protocol/telemetry.js';
import type { CommandLine } from '../isolation.js';
import type { Trial } from '../trial.js';
import { until } from '../until.js';
import { distinctText, payloadBytes, type Cluster, type Writer } from './cluster.js';
import { Daemon } from './daemon.js';
import { JsonHttp } from './json-http.js';

const founders = ['c1', 'c2', 'c3'];
const argumentLength = payloadBytes - JSON.stringify({ command: ['/bin/true', ''] }).length;

/** `payloadBytes` as JSON. */
export function newJob(): library.JobSpec {
  return { command: ['/bin/true', distinctText(argumentLength)] };
}

export interface ClientWriter extends Writer {
  readonly client: library.Client;
}

export class Controller extends Daemon {
  readonly address: string;

  constructor(
    readonly name: string,
    readonly port: number,
    private readonly http: JsonHttp,
    ...daemon: ConstructorParameters<typeof Daemon>
  ) {
    super(...daemon);
    this.address = `127.0.0.1:${port}`;
  }

  status(): Promise<Status> {
    return this.http.get(this.port, '/v1/status');
  }

  telemetry(): Promise<Telemetry> {
    return this.http.get(this.port, '/v1/telemetry');
  }

  /** Since this was last asked. */
  async longestStallMs(): Promise<number> {
    const metrics = await this.http.getText(this.port, '/metrics');
    return 1000 * Number(/^xce_event_loop_delay_seconds (\S+)/m.exec(metrics)?.[1]);
  }
}

/** Three controllers from the built bundle, with default settings but for `flags`. */
export class XceCluster implements Cluster {
  readonly token = randomUUID();
  readonly servers: readonly Controller[];
  /** All that a command or a worker needs to reach the cluster. */
  readonly env: NodeJS.ProcessEnv;
  private readonly folder: string;
  private readonly authorization = { authorization: `Bearer ${this.token}` };
  private readonly http = new JsonHttp(this.authorization);
  private readonly others: Daemon[] = [];
  private lastLeader: Controller | undefined;

  private constructor(
    private readonly trial: Trial,
    private readonly firstPort: number,
    flags: readonly string[],
  ) {
    this.folder = trial.newFolder(trial.name);
    const addresses = founders.map((_, index) => `127.0.0.1:${firstPort + index}`);
    this.env = { HOME: this.folder, XCE_TOKEN: this.token, XCE_CONTROLLERS: addresses.join() };
    const peers = founders.map((name, index) => `${name}=${addresses[index]}`).join();
    this.servers = founders.map((name, index) => this.startController(name, index, ['--peers', peers, ...flags]));
  }

  static async start(trial: Trial, flags: readonly string[] = []): Promise<XceCluster> {
    const cluster = new XceCluster(trial, await reservePorts(), flags);
    await cluster.leader();
    return cluster;
  }

  get executable(): string {
    return join(this.trial.plan.bundle, 'xce.js');
  }

  get addresses(): string[] {
    return this.servers.map(({ address }) => address);
  }

  async leader(): Promise<Controller> {
    this.lastLeader = await until('xce to agree on a leader', async () => {
      const views = await Promise.all(this.servers.map((server) => server.status()));
      const isStreaming = views.every(({ members }) =>
        members.every(({ mode }) => mode !== 'catchingUp' && mode !== 'disconnected'),
      );
      return isStreaming && this.servers.find(({ name }) => views.every((view) => view.ready && view.leader === name));
    });
    return this.lastLeader;
  }

  /** Through the built library, which gives every submit a key of its own. */
  async writer(): Promise<ClientWriter> {
    const { connect } = (await import(pathToFileURL(join(this.trial.plan.bundle, 'index.js')).href)) as typeof library;
    const client = await connect({ controllers: this.addresses, token: this.token });
    return { client, write: () => client.submit(newJob()), [Symbol.asyncDispose]: () => client.close() };
  }

  async httpWriter(): Promise<Writer> {
    const { port } = await this.leader();
    const http = new JsonHttp(this.authorization);
    return {
      write: () => http.post(port, '/v1/jobs', newJob(), { 'idempotency-key': randomUUID() }),
      [Symbol.asyncDispose]: () => Promise.resolve(http.close()),
    };
  }

  startWorker(cpus: number): void {
    const flags = ['--data', join(this.folder, 'worker'), '--name', 'worker', '--cpus', String(cpus)];
    const commandLine: CommandLine = [process.execPath, this.executable, 'worker', ...flags];
    this.others.push(new Daemon(commandLine, join(this.folder, 'worker.log'), this.env).start());
  }

  /** A fourth controller, which waits to be added. */
  startNewcomer(member: Controller): Controller {
    const place = ['--listen', `127.0.0.1:${this.firstPort + founders.length}`, '--join', member.address];
    const newcomer = this.startController('c4', founders.length, place);
    this.others.push(newcomer);
    return newcomer;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.http.close();
    // A process writes its profile only if it exits by itself.
    const signal = this.trial.plan.profile === undefined ? 'SIGKILL' : 'SIGTERM';
    await Promise.all([...this.servers, ...this.others].map((daemon) => daemon.end(signal)));
    this.keepProfiles();
    rmSync(this.folder, { recursive: true, maxRetries: 10 });
  }

  private startController(name: string, index: number, flags: readonly string[]): Controller {
    const profiling = ['--cpu-prof', `--cpu-prof-dir=${this.folder}`, `--cpu-prof-name=${name}.cpuprofile`];
    const commandLine: CommandLine = [
      process.execPath,
      ...(this.trial.plan.profile === undefined ? [] : profiling),
      ...[this.executable, 'controller', '--data', join(this.folder, name), '--id', name, ...flags],
    ];
    const log = join(this.folder, `${name}.log`);
    return new Controller(name, this.firstPort + index, this.http, commandLine, log, this.env).start();
  }

  private keepProfiles(): void {
    const { profile } = this.trial.plan;
    if (profile === undefined) return;
    mkdirSync(profile, { recursive: true });
    for (const server of this.servers) {
      const written = join(this.folder, `${server.name}.cpuprofile`);
      const role = server === this.lastLeader ? 'leader' : 'follower';
      const kept = join(profile, `${basename(this.folder)}-${server.name}-${role}.cpuprofile`);
      if (!existsSync(written)) continue;
      copyFileSync(written, kept);
      this.trial.progress(`wrote ${kept}`);
    }
  }
}
