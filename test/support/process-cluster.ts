// Real `xce` processes on loopback, for tests, soaks and benchmarks. Everything ends with the context, jobs included.
import { spawn, type ChildProcessWithoutNullStreams } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { join } from 'node:path';
import { reservePorts } from '../../scripts/free-ports.js';
import { connect } from '../../src/client/index.js';
import type { Status } from '../../src/protocol/status.js';
import { killJobs } from '../../src/worker/kill-jobs.js';
import { builtExecutable } from './built.js';
import { eventually } from './eventually.js';
import type { TestContext } from './suite.js';
import { temporaryFolder } from './temporary.js';

type Environment = Record<string, string | undefined>;

/** How one `xce` process differs from the usual. */
export interface Launcher {
  /** Another build. */
  executable?: string;
  /** A command that ends by becoming the process, such as `nsenter`. */
  wrapper?: string[];
  env?: Environment;
}

/** A process, with what it has printed so far. */
export class Run {
  stdout = '';
  stderr = '';
  /** Undefined while it runs; null if a signal ended it. */
  code: number | null | undefined;
  readonly child: ChildProcessWithoutNullStreams;
  readonly ended: Promise<this>;

  constructor([program, ...args]: string[], options: { env: Environment; cwd: string }) {
    this.child = spawn(program!, args, options);
    this.child.stdout.setEncoding('utf8').on('data', (text) => (this.stdout += text));
    this.child.stderr.setEncoding('utf8').on('data', (text) => (this.stderr += text));
    this.ended = once(this.child, 'close').then(([code]) => Object.assign(this, { code }));
  }

  get logLines() {
    const complete = this.stdout.split('\n').slice(0, -1);
    return complete.map((line) => JSON.parse(line));
  }

  printed(pattern: RegExp) {
    return eventually(`${pattern}`, () => {
      const text = this.stdout + this.stderr;
      return pattern.exec(text) ?? Promise.reject(new Error(`so far: ${text.slice(-2000)}`));
    });
  }

  end(signal: NodeJS.Signals) {
    this.child.kill(signal);
    return this.ended;
  }
}

/** A folder and an environment in which `xce` sees nothing of the user's own. */
export class Sandbox {
  readonly folder: string;
  readonly env: Environment;
  private readonly running = new Set<Run>();

  constructor(protected readonly context: TestContext) {
    this.folder = temporaryFolder(context);
    this.env = { PATH: process.env.PATH, HOME: this.folder, XDG_STATE_HOME: join(this.folder, 'state') };
    context.defer(() => this.cleanUp());
  }

  spawn(commandLine: string[], env: Environment = {}, cwd = this.folder) {
    const run = new Run(commandLine, { env: { ...this.env, ...env }, cwd });
    this.running.add(run);
    void run.ended.then(() => this.running.delete(run));
    return run;
  }

  startXce(args: string[], env?: Environment) {
    return this.startWith(args, { env });
  }

  startWith(args: string[], { executable = builtExecutable(), wrapper = [], env }: Launcher) {
    return this.spawn([...wrapper, process.execPath, executable, ...args], env);
  }

  xce(args: string[], env?: Environment) {
    return this.startXce(args, env).ended;
  }

  protected async cleanUp() {
    await Promise.all([...this.running].map((run) => run.end('SIGKILL')));
  }
}

export interface ClusterOptions {
  size?: number;
  workers?: number;
  controllerFlags?: string[];
  workerFlags?: string[];
  env?: Environment;
  /** By the name of a daemon. */
  launchers?: Record<string, Launcher>;
}

/** Controllers are named c1, c2, … and workers w1, w2, … */
export class ProcessCluster extends Sandbox {
  readonly token = randomUUID();
  readonly controllers: string[];
  readonly workers: string[];
  /** A change holds from that daemon's next start. */
  readonly launchers: Record<string, Launcher>;
  private readonly runs = new Map<string, Run[]>();

  private constructor(
    context: TestContext,
    private readonly firstPort: number,
    private readonly options: ClusterOptions,
  ) {
    super(context);
    const names = (prefix: string, length: number) => Array.from({ length }, (_, index) => `${prefix}${index + 1}`);
    this.controllers = names('c', options.size ?? 3);
    this.workers = names('w', options.workers ?? 1);
    this.launchers = { ...options.launchers };
    Object.assign(this.env, { XCE_TOKEN: this.token, XCE_CONTROLLERS: this.addresses.join() }, options.env);
  }

  /** With nothing running yet. */
  static async prepare(context: TestContext, options: ClusterOptions = {}) {
    return new ProcessCluster(context, await reservePorts(), options);
  }

  static async start(context: TestContext, options: ClusterOptions = {}) {
    return (await ProcessCluster.prepare(context, options)).startAll();
  }

  /** Resolves once every controller can serve and every worker has joined. */
  async startAll() {
    this.start(...this.controllers, ...this.workers);
    await this.ready();
    await eventually('the workers to join', async () => {
      const { body } = await this.http('c1', 'GET /v1/workers');
      return body.workers.length === this.workers.length;
    });
    return this;
  }

  get addresses() {
    return this.controllers.map((name) => this.address(name));
  }

  address(name: string) {
    return `127.0.0.1:${this.firstPort + Number(name.slice(1)) - 1}`;
  }

  dataDir(name: string) {
    return join(this.folder, name);
  }

  commandLine(name: string) {
    const { controllerFlags = [], workerFlags = [] } = this.options;
    const data = ['--data', this.dataDir(name)];
    if (name.startsWith('w')) return ['worker', ...data, '--name', name, '--cpus', '4', ...workerFlags];
    const peers = this.controllers.map((peer) => `${peer}=${this.address(peer)}`).join();
    return ['controller', ...data, '--id', name, '--peers', peers, ...controllerFlags];
  }

  /** For a controller that founds nothing, and waits to be added to the cluster of `member`. */
  joinCommandLine(name: string, member: string) {
    const { controllerFlags = [] } = this.options;
    const place = ['--listen', this.address(name), '--join', this.address(member)];
    return ['controller', '--data', this.dataDir(name), '--id', name, ...place, ...controllerFlags];
  }

  /** Starts or restarts daemons, without waiting for them. `commandLine` overrides the usual one. */
  startAs(name: string, commandLine: string[]) {
    this.runs.set(name, [...(this.runs.get(name) ?? []), this.startWith(commandLine, this.launchers[name] ?? {})]);
  }

  start(...names: string[]) {
    for (const name of names) this.startAs(name, this.commandLine(name));
  }

  /** The latest process of that name. */
  process(name: string) {
    return this.runs.get(name)!.at(-1)!;
  }

  kill(...names: string[]) {
    return Promise.all(names.map((name) => this.process(name).end('SIGKILL')));
  }

  terminate(name: string) {
    return this.process(name).end('SIGTERM');
  }

  freeze(...names: string[]) {
    for (const name of names) this.process(name).child.kill('SIGSTOP');
  }

  thaw(...names: string[]) {
    for (const name of names) this.process(name).child.kill('SIGCONT');
  }

  /** Of every process that has had that name. */
  logLines(name: string) {
    return this.runs.get(name)!.flatMap((run) => run.logLines);
  }

  /** `request` is a method and a path. A string `body` is sent as it is. */
  async http(name: string, request: string, options: { body?: unknown; key?: string; token?: string } = {}) {
    const { body, key, token = this.token } = options;
    const [method, path] = request.split(' ');
    const response = await fetch(`http://${this.address(name)}${path}`, {
      method,
      headers: {
        authorization: `Bearer ${token}`,
        ...(key === undefined ? {} : { 'idempotency-key': key }),
        ...(body === undefined ? {} : { 'content-type': 'application/json' }),
      },
      body: typeof body === 'string' ? body : JSON.stringify(body),
      signal: AbortSignal.timeout(15_000),
    });
    const { status, headers } = response;
    const text = await response.text();
    return { status, headers, body: headers.get('content-type')?.includes('json') ? JSON.parse(text) : text };
  }

  async status(name: string): Promise<Status> {
    return (await this.http(name, 'GET /v1/status')).body;
  }

  async metrics(name: string): Promise<string> {
    return (await this.http(name, 'GET /metrics')).body;
  }

  async ready(names = this.controllers) {
    for (const name of names) {
      await eventually(`${name} to be ready`, async () => {
        const { code, stderr } = this.process(name);
        if (code !== undefined) throw new Error(`it has exited: ${stderr}`);
        return (await this.status(name)).ready;
      });
    }
  }

  /** The name of a leader that can serve. Dead and frozen controllers do not delay the answer. */
  leader(among = this.controllers) {
    const leads = async (name: string) => {
      const { role, ready } = await this.status(name);
      return role === 'leader' && ready ? name : Promise.reject(new Error(`${name} does not lead`));
    };
    const giveUp = () => once(AbortSignal.timeout(500), 'abort').then(() => undefined);
    return eventually('a leader', () => Promise.race([Promise.any(among.map(leads)), giveUp()]));
  }

  /** Makes that controller the leader. */
  async lead(name: string) {
    await eventually(`${name} to lead`, async () => {
      if ((await this.leader()) === name) return true;
      const { code, stderr } = await this.xce(['cluster', 'transfer', name]);
      if (code !== 0) throw new Error(stderr);
      return false;
    });
  }

  /** What a command prints, which must succeed. */
  async output(...args: string[]) {
    const { code, stdout, stderr } = await this.xce(args);
    if (code !== 0) throw new Error(`xce ${args.join(' ')} exited with ${code}: ${stdout}${stderr}`);
    return stdout;
  }

  async followers() {
    const leader = await this.leader();
    return this.controllers.filter((name) => name !== leader);
  }

  /** Waits until the controllers have applied the same entries, to the same effect. */
  converged(names = this.controllers) {
    return eventually('equal digests', async () => {
      const views = await Promise.all(names.map((name) => this.status(name)));
      const states = new Set(views.map(({ appliedLsn, digest }) => `${appliedLsn} ${digest}`));
      return states.size === 1 && views.every(({ ready }) => ready);
    });
  }

  async client(options: Parameters<typeof connect>[0] = {}, context = this.context) {
    const client = await connect({ controllers: this.addresses, token: this.token, ...options });
    context.defer(() => client.close());
    return client;
  }

  protected override async cleanUp() {
    await super.cleanUp();
    for (const name of this.runs.keys()) if (name.startsWith('w')) await killJobs(this.dataDir(name));
  }
}
