import { spawnSync, type ChildProcess } from 'node:child_process';
import { closeSync, mkdirSync, openSync, readdirSync, writeFileSync, writeSync } from 'node:fs';
import { join, parse } from 'node:path';
import type { Cancel, Clock } from '../../ports/clock.js';
import type { Logger } from '../../ports/logger.js';
import { messageOf } from '../../protocol/errors.js';
import type { Usage } from '../../protocol/jobs.js';
import type { OutputChunk } from '../../protocol/output.js';
import type { AttemptKey, Launch } from '../../protocol/worker-messages.js';
import { attemptName, type EndFact } from '../core/record.js';
import { launchFailed, lost, type RunEvents, type Runner } from '../core/runner.js';
import { Accounts } from './account.js';
import { checkChosenOutput } from './chosen-output.js';
import { describeErrno, explaining } from './errno.js';
import { prepareInvocation, type Invocation } from './invocation.js';
import { OutputStore, type LogBounds } from './output-store.js';
import { ageMsOf, fateOf, identify, type ProcessIdentity } from './proc.js';
import { findSupervisor, finished, readStatus, Run, signalSession } from './run.js';
import { Sampler, type Sampled } from './sampler.js';
import { removeRunFile, storeScript } from './script-file.js';
import { identityLine, spawnSupervisor, statusHeader } from './supervisor.js';

/** For ends that no event announces: an adopted job's, or that of a session which outlasts its supervisor. */
const pollEveryMs = 100;
/** A TERM that lands between the supervisor's trap and the job's exec never reaches the job, so an early one waits. */
const settleMs = 100;
/** More than the last block of a file could still take on a full disk. */
const probeBytes = 64 * 1024;

interface RunnerSettings {
  readonly dataDir: string;
  readonly hasGpus: boolean;
  readonly keptLogs: LogBounds;
}

interface Followed extends Sampled {
  readonly events: RunEvents;
  readonly since: number;
  cancelPoll?: Cancel;
}

/** Runs attempts as real processes, each under a supervisor. */
export class ProcessRunner implements Runner {
  private readonly followed = new Map<string, Followed>();
  private readonly runFolder: string;
  private readonly accounts: Accounts;
  private readonly outputs: OutputStore;
  private readonly sampler: Sampler;

  constructor(
    private readonly settings: RunnerSettings,
    private readonly clock: Clock,
    private readonly logger: Logger,
  ) {
    this.runFolder = join(settings.dataDir, 'run');
    mkdirSync(this.runFolder, { recursive: true, mode: 0o700 });
    this.accounts = new Accounts(clock);
    this.outputs = new OutputStore(join(settings.dataDir, 'output'), this.accounts, settings.keptLogs);
    this.sampler = new Sampler(() => [...this.followed.values()], clock, logger);
  }

  start(launch: Launch, events: RunEvents): void {
    const key = { id: launch.id, attempt: launch.attempt };
    const fail = (error: unknown): void => {
      this.tolerate('make a log', () => this.outputs.leaveEmpty(key));
      this.end(
        launchFailed(key, describeFailure(launch, error), (error as NodeJS.ErrnoException).code === 'E2BIG'),
        events,
      );
    };
    try {
      const { child, identity } = this.spawn(launch);
      // With no process to identify, the cause follows as an event.
      if (!identity) return void child.once('error', fail);
      child.once('exit', () => this.poll(key)).unref();
      this.follow(key, identity, events, launch.memoryBytes, 0);
    } catch (error) {
      if (error instanceof Unfollowed) this.end(lost(key, error.message), events);
      else fail(error);
    }
  }

  check(launch: Launch): void {
    const scriptPath = `${this.runFolder}/check.script`;
    try {
      const { account, cwd } = this.prepare(launch, scriptPath);
      if (launch.output !== undefined) checkChosenOutput(launch, launch.output, cwd, account);
    } finally {
      this.remove(scriptPath);
    }
  }

  probe(): void {
    for (const folder of [this.runFolder, this.outputs.folder]) {
      const path = `${folder}/probe`;
      try {
        explaining(`write in ${folder}`, () => writeFileSync(path, Buffer.alloc(probeBytes), { mode: 0o600 }));
      } finally {
        this.remove(path);
      }
    }
    const { error } = spawnSync('/bin/sh', ['-c', ':'], { stdio: 'ignore', env: {} });
    if (error) throw new Error(`cannot start a process: ${describeErrno((error as NodeJS.ErrnoException).code ?? '')}`);
  }

  adopt(key: AttemptKey, events: RunEvents, memoryBytes?: number): void {
    const path = this.runFile(key, 'status');
    const identity = findSupervisor(path);
    if (identity && fateOf(identity) === 'alive') {
      this.follow(key, identity, events, memoryBytes, ageMsOf(identity));
      return this.poll(key);
    }
    // Read again: only now is it certain that nothing more will be written.
    const { exit } = readStatus(path);
    if (identity || exit) events.onStart();
    this.end(exit ? finished(key, exit) : lost(key, 'the worker restarted and found no process and no result'), events);
  }

  signal(key: AttemptKey, signal: 'SIGTERM' | 'SIGKILL'): void {
    const followed = this.followed.get(attemptName(key));
    if (!followed) return;
    const isEarly = signal === 'SIGTERM' && this.clock.monotonic() - followed.since < settleMs;
    if (isEarly || !this.tolerate('signal a job', () => followed.run.signal(signal))) {
      this.clock.after(pollEveryMs, () => this.signal(key, signal));
    }
  }

  usage(key: AttemptKey): Usage | undefined {
    return this.followed.get(attemptName(key))?.run.usage;
  }

  readOutput(key: AttemptKey, offset: number): OutputChunk | undefined {
    return this.outputs.read(key, offset);
  }

  discard(key: AttemptKey): void {
    this.remove(this.runFile(key, 'status'));
    this.remove(this.runFile(key, 'script'));
    this.tolerate('prune old logs', () => this.outputs.retire(key));
  }

  /** Removes what a crash left of attempts that are no longer on record, and prunes their logs. */
  sweep(onRecord: ReadonlyMap<string, unknown>): void {
    for (const file of readdirSync(this.runFolder)) {
      if (!onRecord.has(parse(file).name)) this.remove(join(this.runFolder, file));
    }
    this.tolerate('prune old logs', () => this.outputs.retireAllBut(onRecord));
  }

  /** Stops following the jobs, and leaves them running. */
  stop(): void {
    this.sampler.stop();
    for (const { cancelPoll } of this.followed.values()) cancelPoll?.();
    this.followed.clear();
  }

  private prepare(launch: Launch, scriptPath: string): Invocation {
    const account = this.accounts.of(launch.owner);
    const owner = account === this.accounts.worker ? undefined : account;
    const script = launch.script && storeScript(launch.script, scriptPath, owner);
    return prepareInvocation(launch, account, script, this.settings.hasGpus);
  }

  private spawn(launch: Launch): { child: ChildProcess; identity?: ProcessIdentity } {
    const opened: number[] = [];
    const closing = (descriptor: number): number => {
      opened.push(descriptor);
      return descriptor;
    };
    try {
      const invocation = this.prepare(launch, this.runFile(launch, 'script'));
      const output = closing(this.outputs.open(launch, invocation.account, invocation.cwd));
      const status = closing(openSync(this.runFile(launch, 'status'), 'ax', 0o600));
      writeSync(status, statusHeader);
      const child = spawnSupervisor(invocation, output, status);
      const identity = child.pid === undefined ? undefined : identifyOrKill(child.pid);
      if (identity) this.tolerate('note a pid', () => writeSync(status, identityLine(identity)));
      return { child, identity };
    } finally {
      for (const descriptor of opened) closeSync(descriptor);
    }
  }

  private follow(
    key: AttemptKey,
    identity: ProcessIdentity,
    events: RunEvents,
    memoryBytes: number | undefined,
    ageMs: number,
  ): void {
    const run = new Run(key, identity, this.runFile(key, 'status'));
    this.followed.set(attemptName(key), { run, events, memoryBytes, since: this.clock.monotonic() - ageMs });
    events.onStart(ageMs);
  }

  private end(fact: EndFact, events: RunEvents): void {
    this.tolerate('note where output ends', () => this.outputs.seal(fact));
    events.onEnd(fact);
  }

  private poll(key: AttemptKey): void {
    const followed = this.followed.get(attemptName(key));
    if (!followed) return;
    this.tolerate('check on a job', () => {
      const end = followed.run.findEnd();
      if (!end) return;
      this.followed.delete(attemptName(key));
      this.end(end, followed.events);
    });
    if (this.followed.has(attemptName(key))) followed.cancelPoll = this.clock.after(pollEveryMs, () => this.poll(key));
  }

  private remove(path: string): void {
    this.tolerate('remove a file', () => removeRunFile(path));
  }

  /** A passing shortage, such as of file descriptors, must neither stop the worker nor decide a job's fate. */
  private tolerate(what: string, action: () => void): boolean {
    try {
      action();
      return true;
    } catch (error) {
      this.logger.warn({ err: error }, `could not ${what}`);
      return false;
    }
  }

  private runFile(key: AttemptKey, kind: 'status' | 'script'): string {
    return `${this.runFolder}/${attemptName(key)}.${kind}`;
  }
}

/** A process was started, so this must not pass for a failed launch. */
class Unfollowed extends Error {}

/** The spawn has just freed descriptors, and Node has not reaped the child, so this lookup hardly ever fails. */
function identifyOrKill(pid: number): ProcessIdentity {
  try {
    const identity = identify(pid);
    if (!identity) throw new Error(`there is no process ${pid}`);
    return identity;
  } catch (error) {
    signalSession(pid, undefined, 'SIGKILL');
    throw new Unfollowed(`the worker could not follow it, and killed it: ${messageOf(error)}`);
  }
}

function describeFailure(launch: Launch, error: unknown): string {
  const { syscall, code, message } = error as NodeJS.ErrnoException;
  if (!code || !syscall?.startsWith('spawn')) return message;
  const problem = `cannot run ${launch.command?.[0] ?? 'the script'}: ${describeErrno(code)}`;
  return code === 'E2BIG' ? `${problem}; ${describeLongest(launch)}` : problem;
}

function describeLongest({ command = [], env, taskLine = '' }: Launch): string {
  const texts = [
    ...command.map((text, index) => [`argument ${index}`, text] as const),
    ...Object.entries({ ...env, XCE_TASK_LINE: taskLine }),
  ];
  const sizes = texts.map(([name, text]) => ({ name, bytes: Buffer.byteLength(text) }));
  const { name, bytes } = sizes.reduce((longest, next) => (next.bytes > longest.bytes ? next : longest));
  return `the longest part is ${name}, of ${bytes} bytes. Pass it in a file`;
}
