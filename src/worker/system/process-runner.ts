import type { ChildProcess } from 'node:child_process';
import { closeSync, mkdirSync, openSync, readdirSync, writeSync } from 'node:fs';
import { join, parse } from 'node:path';
import type { Cancel, Clock } from '../../ports/clock.js';
import type { Logger } from '../../ports/logger.js';
import { limits } from '../../protocol/limits.js';
import type { OutputChunk } from '../../protocol/output.js';
import type { AttemptKey, Launch } from '../../protocol/worker-messages.js';
import { attemptName } from '../core/record.js';
import { launchFailed, lost, type RunEvents, type Runner, type Usage } from '../core/runner.js';
import { ownerAccount, workerAccount } from './account.js';
import { readPart, unless } from './files.js';
import { describeErrno, prepareInvocation } from './invocation.js';
import { fateOf, identify, measureGroups, type ProcessIdentity } from './proc.js';
import { findSupervisor, finished, readStatus, Run } from './run.js';
import { removeRunFile, storeScript } from './script-file.js';
import { identityLine, spawnSupervisor, statusHeader } from './supervisor.js';

/** For ends that no event announces: an adopted job's, or that of a group which outlasts its supervisor. */
const pollEveryMs = 100;
const sampleEveryMs = 1000;
/** A TERM that lands between the supervisor's trap and the job's exec never reaches the job, so an early one waits. */
const settleMs = 100;

interface Followed {
  readonly run: Run;
  readonly events: RunEvents;
  readonly since: number;
  cancelPoll?: Cancel;
}

/** Runs attempts as real processes, each under a supervisor. */
export class ProcessRunner implements Runner {
  private readonly followed = new Map<string, Followed>();
  private readonly account = workerAccount();
  private cancelSample: Cancel | undefined;

  constructor(
    private readonly dataDir: string,
    private readonly clock: Clock,
    private readonly logger: Logger,
  ) {
    for (const folder of ['output', 'run']) mkdirSync(join(dataDir, folder), { recursive: true, mode: 0o700 });
    this.scheduleSample();
  }

  start(launch: Launch, events: RunEvents): void {
    const key = { id: launch.id, attempt: launch.attempt };
    const fail = (error: unknown): void => events.onEnd(launchFailed(key, describeFailure(launch, error)));
    try {
      const { child, identity } = this.spawn(launch);
      // With no process to identify, the cause follows as an event.
      if (!identity) return void child.once('error', fail);
      child.once('exit', () => this.check(key)).unref();
      this.follow(key, identity, events);
    } catch (error) {
      fail(error);
    }
  }

  adopt(key: AttemptKey, events: RunEvents): void {
    const path = this.runFile(key, 'status');
    const identity = findSupervisor(path);
    if (identity && fateOf(identity) === 'alive') {
      this.follow(key, identity, events);
      return this.check(key);
    }
    // Read again: only now is it certain that nothing more will be written.
    const { exit } = readStatus(path);
    if (identity || exit) events.onStart();
    events.onEnd(exit ? finished(key, exit) : lost(key, 'the worker restarted and found no process and no result'));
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
    const part = unless(['ENOENT'], () => readPart(this.outputFile(key), offset, limits.outputChunkBytes));
    return part && { data: part.bytes.toString('base64'), size: part.size };
  }

  discard(key: AttemptKey): void {
    this.remove(this.runFile(key, 'status'));
    this.remove(this.runFile(key, 'script'));
  }

  /** Removes what a crash left of attempts that are no longer on record. */
  sweep(onRecord: ReadonlyMap<string, unknown>): void {
    for (const file of readdirSync(join(this.dataDir, 'run'))) {
      if (!onRecord.has(parse(file).name)) this.remove(join(this.dataDir, 'run', file));
    }
  }

  /** Stops following the jobs, and leaves them running. */
  stop(): void {
    this.cancelSample?.();
    for (const { cancelPoll } of this.followed.values()) cancelPoll?.();
    this.followed.clear();
  }

  private spawn(launch: Launch): { child: ChildProcess; identity?: ProcessIdentity } {
    const opened: number[] = [];
    const open = (path: string, flags: string): number => {
      const descriptor = openSync(path, flags, 0o600);
      opened.push(descriptor);
      return descriptor;
    };
    try {
      const created = open(this.outputFile(launch), 'ax');
      const owner = ownerAccount(launch.owner);
      const account = owner ?? this.account;
      account.own(created);
      // The account cannot enter the data directory, so it reaches its file through the descriptor.
      const output = account.act(() => open(`/proc/self/fd/${created}`, 'a'));
      const script = launch.script && storeScript(launch.script, this.runFile(launch, 'script'), owner);
      const invocation = prepareInvocation(launch, account, script);
      const status = open(this.runFile(launch, 'status'), 'ax');
      writeSync(status, statusHeader);
      const child = spawnSupervisor(invocation, output, status);
      // The spawn has just freed descriptors, and Node has not reaped the child, so this lookup works.
      const identity = child.pid === undefined ? undefined : identify(child.pid);
      if (identity) this.tolerate('note a pid', () => writeSync(status, identityLine(identity)));
      return { child, identity };
    } finally {
      for (const descriptor of opened) closeSync(descriptor);
    }
  }

  private follow(key: AttemptKey, identity: ProcessIdentity, events: RunEvents): void {
    const run = new Run(key, identity, this.runFile(key, 'status'));
    this.followed.set(attemptName(key), { run, events, since: this.clock.monotonic() });
    events.onStart();
  }

  private check(key: AttemptKey): void {
    const followed = this.followed.get(attemptName(key));
    if (!followed) return;
    this.tolerate('check on a job', () => {
      const end = followed.run.findEnd();
      if (!end) return;
      this.followed.delete(attemptName(key));
      followed.events.onEnd(end);
    });
    if (this.followed.has(attemptName(key))) followed.cancelPoll = this.clock.after(pollEveryMs, () => this.check(key));
  }

  private scheduleSample(): void {
    this.cancelSample = this.clock.after(sampleEveryMs, () => {
      this.scheduleSample();
      const runs = new Map([...this.followed.values()].map(({ run }) => [run.group, run]));
      if (runs.size === 0) return;
      this.tolerate('measure jobs', () => {
        for (const [group, usage] of measureGroups(new Set(runs.keys()))) runs.get(group)?.observe(usage);
      });
    });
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

  private outputFile(key: AttemptKey): string {
    return `${this.dataDir}/output/${attemptName(key)}.log`;
  }

  private runFile(key: AttemptKey, kind: 'status' | 'script'): string {
    return `${this.dataDir}/run/${attemptName(key)}.${kind}`;
  }
}

function describeFailure(launch: Launch, error: unknown): string {
  const { syscall, code, message } = error as NodeJS.ErrnoException;
  if (!code || !syscall?.startsWith('spawn')) return message;
  return `cannot run ${launch.command?.[0] ?? 'the script'}: ${describeErrno(code)}`;
}
