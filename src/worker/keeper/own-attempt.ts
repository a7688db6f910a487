import { closeSync, openSync } from 'node:fs';
import { dirname } from 'node:path';
import { messageOf } from '../../protocol/errors.js';
import { resourceLimits } from '../../protocol/job-context.js';
import type { Launch } from '../../protocol/worker-messages.js';
import { attemptName, launchFailed, type EndFact } from '../core/runner.js';
import type { LaunchNotice } from '../errands/launch.js';
import type { Errand } from '../errands/pool.js';
import { Cgroup, type CgroupLimits } from '../system/cgroup.js';
import { unless } from '../system/files.js';
import { pinToCpus, setSoftLimit, type Exit, type Reaped } from '../system/libc.js';
import { bootId, hasProcess, treesOf, type Process } from '../system/proc.js';
import { Attempt, type Keep } from './attempt.js';
import type { Children, Parent } from './children.js';
import { LogRelay } from './log-relay.js';
import type { Start } from './messages.js';
import type { SpareFiles } from './spare-files.js';
import { writeBeginning } from './status-file.js';

/** Long enough for an automounter. */
const launchTimeoutMs = 120_000;
/** A timer takes a millisecond at least, so the wait for a new process begins with shorter sleeps. */
const [napMs, maxNaps] = [0.05, 10];
const neverWoken = new Int32Array(new SharedArrayBuffer(4));
const nap = (): undefined => void Atomics.wait(neverWoken, 0, 0, napMs);
/** How long the end waits for the last output to reach a file of the owner's choice. The copy goes on after that. */
const copyTimeoutMs = 10_000;
const shortages = ['EAGAIN', 'ENOMEM', 'EMFILE', 'ENFILE'];

export interface Launcher extends Keep {
  readonly children: Children;
  readonly spares: SpareFiles;
  /** For a job that brings none. */
  readonly umask: number;
  /** Resolves once the worker has been told whether any process can be started. */
  probe(): Promise<void>;
}

/** Launches that would touch the same paths, and so would hang together. */
export function subjectOf({ owner, cwd, output, error, command, context, env }: Launch): string {
  return JSON.stringify([owner, cwd, output, error, command?.[0], dirname(context?.scriptPath ?? ''), env?.PATH]);
}

/** An attempt that this keeper starts. Each of its processes is a child of the keeper, or a descendant of one. */
export class OwnAttempt extends Attempt implements Parent {
  readonly mark: number;
  /** Its first process, which leads its session. */
  pid: number | undefined;
  /** Its processes that are children of the keeper. */
  private readonly roots = new Set<number>();
  private readonly limits: CgroupLimits;
  private errand: Errand<void> | undefined;
  /** Once it has passed the gate, it may have run. */
  private hasPassedGate = false;
  private isAtGate = false;
  private gate: number | undefined;
  private hasUmaskTurn = false;
  private exit: Exit | undefined;
  private relay: LogRelay | undefined;
  private readonly copiers: Promise<Exit>[] = [];

  constructor(
    start: Start,
    protected override readonly keep: Launcher,
    readonly pinnedTo: readonly number[] | undefined,
  ) {
    const { launch } = start;
    super({ id: launch.id, attempt: launch.attempt }, keep);
    this.memoryBytes = launch.memoryBytes;
    this.mayHaveNotes = (launch.script ?? launch.output ?? launch.error) !== undefined;
    this.limits = { memoryBytes: launch.memoryBytes, cpus: launch.cpus, pinnedTo };
    this.mark = keep.children.enrol(this);
    this.limitTime(launch.timeLimitMs ?? null);
    void this.launch(start);
  }

  override stop(): void {
    if (this.hasPassedGate) super.stop();
    else this.errand?.giveUp('it was stopped before it started');
  }

  /** A restart of the worker's service takes the limits off its cgroup. */
  renewLimits(): void {
    if (!this.isEnding) this.tolerate('limit', () => this.cgroup?.limit(this.limits));
  }

  holds(process: Process): boolean {
    return process.session === this.pid || this.cgroup?.holds(process.pid) === true;
  }

  onOrphan(pid: number): void {
    this.roots.add(pid);
  }

  onReaped(pid: number, reaped: Reaped): void {
    this.roots.delete(pid);
    this.meter.countEnded(this.cgroup ? { ...reaped, maxRssBytes: 0 } : reaped);
    if (pid === this.pid) this.exit ??= reaped;
  }

  maybeEnd(): void {
    const { exit } = this;
    if (!exit || this.startedAt === undefined || this.isEnding) return;
    this.keep.children.claimOrphans(this);
    this.readCgroup();
    if (this.roots.size === 0 && !this.cgroup?.isPopulated) void this.conclude(() => this.outcome(exit));
    // The rest are owed a grace only after a TERM.
    else if (this.stopping.sent !== 'SIGTERM') this.stopping.kill();
  }

  protected processes(): Process[] {
    this.keep.children.claimOrphans();
    // Until its exec, the first process shares the keeper's memory.
    return treesOf(this.roots).filter(({ pid, hasExeced }) => hasExeced || pid !== this.pid || this.stopping.sent);
  }

  protected override async conclude(outcome: () => Promise<EndFact> | EndFact): Promise<void> {
    this.keep.children.dismiss(this);
    await super.conclude(outcome);
  }

  private async launch(start: Start): Promise<void> {
    const { launch } = start;
    if (start.login) this.tolerate('find a file for', () => this.keep.spares.supply(this.paths.login));
    const umask = launch.context?.umask ?? this.keep.umask;
    this.errand = this.keep.errands.run(
      'launch',
      { start, dataDir: this.keep.dataDir, umask },
      {
        subject: subjectOf(launch),
        timeoutMs: launchTimeoutMs,
        onNotice: (notice, threadId) => this.onNotice(notice, threadId, launch),
        onReturn: () => this.leaveGate(),
      },
    );
    const failure = await this.errand.result.then(
      (): NodeJS.ErrnoException | undefined =>
        this.hasPassedGate ? undefined : new Error('its process was killed before it could start'),
      (error: NodeJS.ErrnoException) => error,
    );
    this.errand = undefined;
    // An exec that has outlasted the timeout may yet succeed.
    if (!failure || (this.hasPassedGate && failure.code === 'ETIMEDOUT')) {
      this.begin();
      this.tolerate('check on', () => this.maybeEnd());
      return;
    }
    this.refuseAtGate();
    if (this.pid !== undefined) this.keep.children.unassign(this.pid);
    await this.conclude(async () => {
      await this.relay?.finish();
      // So that it does not read as pruned.
      this.tolerate('make a log for', () => closeSync(openSync(this.paths.log, 'a', 0o600)));
      if (shortages.includes(failure.code ?? '')) await this.keep.probe();
      return launchFailed(this.key, failure.message, failure.code === 'E2BIG');
    });
  }

  private onNotice(notice: LaunchNotice, threadId: number, launch: Launch): void {
    if (notice.type === 'copier') this.copiers.push(this.keep.children.exitOf(notice.pid));
    else if (notice.type === 'gate') {
      this.isAtGate = this.hasUmaskTurn = true;
      this.tendGate(notice.path, threadId, launch);
    } else {
      this.relay = new LogRelay(notice.pipe, notice.log, this.keep.clock);
      if (this.isEnding) void this.relay.finish();
    }
  }

  /** Nothing announces the new process, but it takes only microseconds to come. */
  private tendGate(path: string, threadId: number, launch: Launch): void {
    if (!this.isAtGate) return;
    try {
      let newcomer = this.keep.children.newcomerOf(threadId);
      for (let naps = 0; !newcomer && naps < maxNaps; naps++)
        newcomer = nap() ?? this.keep.children.newcomerOf(threadId);
      if (newcomer) this.receive(newcomer, launch);
      if (newcomer && !this.isEnding) {
        // Opening a FIFO both ways never blocks, and lets a reader through for as long as it stays open.
        this.gate = openSync(path, 'r+');
        this.hasPassedGate = true;
        return;
      }
    } catch (error) {
      this.errand?.giveUp(`cannot take charge of its process: ${messageOf(error)}`);
    }
    if (this.pid === undefined) this.keep.clock.after(1, () => this.tendGate(path, threadId, launch));
    else this.refuseAtGate();
  }

  private receive({ pid, startTicks }: Process, { context }: Launch): void {
    const { children, settings } = this.keep;
    this.roots.add((this.pid = pid));
    children.assign(pid, this);
    this.endUmaskTurn();
    if (this.isEnding) return;
    if (settings.cgroupTree) this.cgroup = new Cgroup(`${settings.cgroupTree}/job-${attemptName(this.key)}`);
    this.keep.spares.supply(this.paths.status);
    writeBeginning(this.paths.status, {
      pid,
      startTicks,
      bootId: bootId(),
      mark: this.mark,
      cgroup: this.cgroup?.path,
    });
    setSoftLimit(pid, 'locks', this.mark);
    this.cgroup?.create(this.limits, pid);
    // The CPUs may have been taken from the worker since.
    if (this.pinnedTo) unless(['EINVAL'], () => pinToCpus(pid, this.pinnedTo ?? []));
    for (const resource of resourceLimits) {
      const wanted = context?.limits?.[resource];
      if (wanted !== undefined) setSoftLimit(pid, resource, wanted);
    }
  }

  private refuseAtGate(): void {
    const { pid } = this;
    if (pid !== undefined && this.isAtGate && this.roots.has(pid))
      unless(['ESRCH'], () => process.kill(pid, 'SIGKILL'));
  }

  private leaveGate(): void {
    this.isAtGate = false;
    if (this.gate !== undefined) closeSync(this.gate);
    this.gate = undefined;
    this.endUmaskTurn();
    const { pid, startedAt, exit } = this;
    if (pid === undefined || startedAt === undefined || exit || hasProcess(pid)) return;
    // The exec failed after its timeout, when the attempt already counted as started.
    this.keep.children.unassign(pid);
    this.onReaped(pid, { exitCode: 127, signal: null, cpuMs: 0, maxRssBytes: 0 });
  }

  private endUmaskTurn(): void {
    if (this.hasUmaskTurn) this.keep.errands.umaskTurn.end();
    this.hasUmaskTurn = false;
  }

  private async outcome(exit: Exit): Promise<EndFact> {
    const failure = await this.relay?.finish();
    const loss = failure ? `its log could not be written: ${failure.message}` : await this.awaitCopiers();
    return this.finished(exit, loss && `some of its output may be missing, since ${loss}`);
  }

  private awaitCopiers(): Promise<string | undefined> | undefined {
    if (this.copiers.length === 0) return undefined;
    return new Promise((resolve) => {
      const cancel = this.keep.clock.after(copyTimeoutMs, () => resolve('its file was still being written'));
      void Promise.all(this.copiers).then((exits) => {
        cancel();
        resolve(exits.every(({ exitCode }) => exitCode === 0) ? undefined : 'its file could not be written');
      });
    });
  }
}
