import { closeSync, openSync } from 'node:fs';
import { resourceLimits } from '../../protocol/job-context.js';
import type { SignalTarget } from '../../protocol/signals.js';
import type { StepSpec } from '../../protocol/steps.js';
import { attemptName, isHolder, launchFailed, type EndFact } from '../core/runner.js';
import type { RankEvents, Ranks } from '../core/step.js';
import type { StopSignal } from '../core/stopping.js';
import { runsAsWorker } from '../errands/account.js';
import type { StreamNotice } from '../errands/streams.js';
import { Cgroup, type CgroupLimits } from '../system/cgroup.js';
import { unless } from '../system/files.js';
import { pinToCpus, setSoftLimit, type Exit, type Reaped } from '../system/libc.js';
import { bootId, signalGroups, type Process } from '../system/proc.js';
import { Attempt } from './attempt.js';
import { Family } from './family.js';
import { FirstProcess, type Launcher } from './first-process.js';
import { LogRelay } from './log-relay.js';
import type { Start } from './messages.js';
import { findLogin } from './paths.js';
import { writeBeginning } from './status-file.js';
import { StepRanks, type StepSetting } from './step-ranks.js';
import { StepSocket } from './step-socket.js';

const shortages = ['EAGAIN', 'ENOMEM', 'EMFILE', 'ENFILE'];

/** An attempt that this keeper starts. Its processes are the family of its command, and that of each of its steps. */
export class OwnAttempt extends Attempt {
  private readonly family: Family;
  private readonly first: FirstProcess;
  /** Those that still have a process. */
  private readonly steps = new Set<StepRanks>();
  private readonly limits: CgroupLimits;
  private relay: LogRelay | undefined;
  private stepSocket: StepSocket | undefined;
  private wasStopped = false;

  constructor(
    private readonly start: Start,
    protected override readonly keep: Launcher,
    readonly pinnedTo: readonly number[] | undefined,
    /** Its start and its first output are passed on at once, and do not wait to see whether it is a tiny job. */
    private readonly isPrompt: boolean,
  ) {
    const { launch } = start;
    super({ id: launch.id, attempt: launch.attempt }, keep, launch);
    this.memoryBytes = launch.memoryBytes;
    this.mayHaveMoreFiles =
      (launch.script ?? launch.output ?? launch.error) !== undefined || !runsAsWorker(launch.owner);
    this.limits = { memoryBytes: launch.memoryBytes, cpus: launch.cpus, pinnedTo };
    this.limitTime(launch.timeLimitMs ?? null);
    this.family = new Family(keep.children, {
      holds: ({ pid }) => this.cgroup?.holds(pid) === true,
      onReaped: (pid, reaped) => this.onReaped(pid, reaped),
      maybeEnd: () => this.maybeEnd(),
    });
    if (start.login && runsAsWorker(launch.owner))
      this.tolerate('find a file for', () => keep.spares.supply(this.paths.login));
    this.first = new FirstProcess({ start }, keep, this.family, {
      contain: (process) => this.receive(process),
      onStream: (notice) => this.onLog(notice),
    });
    void this.first.launched.then((failure) => (failure ? this.fail(failure) : this.onStarted()));
  }

  get takesSteps(): boolean {
    return this.startedAt !== undefined && !this.first.exit && this.stopping.sent !== 'SIGKILL';
  }

  startRanks(number: number, spec: StepSpec, events: RankEvents): Ranks {
    const setting: StepSetting = {
      start: this.start,
      graceMs: this.graceMs,
      contain: (pid, mark) => this.contain(pid, mark),
      countEnded: (reaped) => this.countEnded(reaped),
      tolerate: (what, action) => this.tolerate(what, action),
      onGone: () => {
        this.steps.delete(step);
        this.tolerate('check on', () => this.maybeEnd());
      },
    };
    if (this.start.login) this.tolerate('open a socket for the steps of', () => this.openStepSocket());
    const step = new StepRanks(number, spec, events, setting, this.keep);
    this.steps.add(step);
    return step;
  }

  /** The caller of an attached job shows life to its first worker. */
  onSilence(): void {
    const { attached, nodeRank = 0 } = this.start.launch;
    if (attached && nodeRank === 0) this.stopping.terminate(this.graceMs, 'caller-gone');
  }

  override stop(warns?: boolean): void {
    if (this.first.hasPassedGate) super.stop(warns);
    else this.first.cancel();
  }

  /** A restart of the worker's service takes the limits off its cgroup. */
  renewLimits(): void {
    if (!this.isEnding) this.tolerate('limit', () => this.cgroup?.limit(this.limits));
  }

  protected maybeEnd(): void {
    for (const step of this.steps) step.maybeEnd();
    const { exit } = this.first;
    if (!exit || this.startedAt === undefined || this.isEnding) return;
    const hasDiedOut = this.family.hasDiedOut() && this.steps.size === 0;
    this.readCgroup();
    if (hasDiedOut && !this.cgroup?.isPopulated) void this.conclude(() => this.outcome(exit));
    // The rest are owed a grace only after a TERM.
    else if (this.stopping.sent !== 'SIGTERM') this.stopping.kill();
  }

  protected processes(): Process[] {
    return this.processesWith([...this.steps]);
  }

  protected targets(to: SignalTarget): Process[] {
    const all = this.processes().filter(({ pid }) => pid !== this.holderPid);
    if (to === 'job') return all;
    const firsts = to === 'command' ? [this.first.pid] : [...this.steps].flatMap((step) => step.firstPids());
    return all.filter(({ pid }) => firsts.includes(pid));
  }

  protected override sendStop(signal: StopSignal): void {
    const steps = [...this.steps];
    for (const step of steps) step.onAttemptStopping();
    if (signal === 'SIGKILL') return super.sendStop(signal);
    const reached = this.processesWith(steps.filter(({ isStopping }) => !isStopping));
    if (this.warnsInPlaceOfTerm) super.sendStop(signal);
    // A warning spares the holder, which has no reason to outlast the ranks.
    signalGroups(this.warnsInPlaceOfTerm ? reached.filter(({ pid }) => pid === this.holderPid) : reached, signal);
  }

  protected override async conclude(outcome: () => Promise<EndFact> | EndFact): Promise<void> {
    this.family.dismiss();
    this.stepSocket?.close();
    await super.conclude(outcome);
  }

  private get holderPid(): number | undefined {
    return isHolder(this.start.launch) && !this.first.exit ? this.first.pid : undefined;
  }

  private openStepSocket(): void {
    this.mayHaveMoreFiles = true;
    const { workers = [], nodeRank = 0 } = this.start.launch;
    const place = { ...this.key, worker: workers[nodeRank] ?? '' };
    this.stepSocket ??= new StepSocket(findLogin(this.paths), place, (call, reply) =>
      this.keep.steps.call(this.key, call, reply),
    );
  }

  private processesWith(steps: readonly StepRanks[]): Process[] {
    this.keep.children.claimOrphans();
    return [...this.family.processes(this.stopping.sent !== undefined), ...steps.flatMap((step) => step.processes())];
  }

  private onStarted(): void {
    this.begin();
    if (this.isPrompt) this.announce();
    this.tolerate('check on', () => this.maybeEnd());
  }

  private fail(failure: NodeJS.ErrnoException): Promise<void> {
    return this.conclude(async () => {
      await this.relay?.finish();
      // So that it does not read as pruned.
      this.tolerate('make a log for', () => closeSync(openSync(this.paths.log, 'a', 0o600)));
      if (shortages.includes(failure.code ?? '')) await this.keep.probe();
      return launchFailed(this.key, failure.message, failure.code === 'E2BIG');
    });
  }

  private onLog(notice: StreamNotice): void {
    if (notice.type !== 'log') return;
    this.relay = new LogRelay(notice.descriptor, notice.log, this.keep.clock, this.isPrompt);
    if (this.isEnding) void this.relay.finish();
  }

  private receive({ pid, startTicks }: Process): void {
    const { cgroupTree } = this.keep.settings;
    const { mark } = this.family;
    if (cgroupTree) this.cgroup = new Cgroup(`${cgroupTree}/job-${attemptName(this.key)}`);
    this.keep.spares.supply(this.paths.status);
    writeBeginning(this.paths.status, { pid, startTicks, bootId: bootId(), mark, cgroup: this.cgroup?.path });
    this.cgroup?.create(this.limits);
    this.contain(pid, mark);
  }

  private contain(pid: number, mark: number): void {
    setSoftLimit(pid, 'locks', mark);
    this.cgroup?.admit(pid);
    // The CPUs may have been taken from the worker since.
    if (this.pinnedTo) unless(['EINVAL'], () => pinToCpus(pid, this.pinnedTo ?? []));
    for (const resource of resourceLimits) {
      const wanted = this.start.launch.context?.limits?.[resource];
      if (wanted !== undefined) setSoftLimit(pid, resource, wanted);
    }
  }

  private onReaped(pid: number, reaped: Reaped): void {
    this.countEnded(reaped);
    if (pid !== this.first.pid || this.first.exit) return;
    this.first.exit = reaped;
    this.wasStopped = this.stopping.sent !== undefined;
  }

  private countEnded(reaped: Reaped): void {
    this.meter.countEnded(this.cgroup ? { ...reaped, maxRssBytes: 0 } : reaped);
  }

  private async outcome(exit: Exit): Promise<EndFact> {
    const failure = await this.relay?.finish();
    const loss = failure ? `its log could not be written: ${failure.message}` : await this.first.awaitCopiers();
    return this.finished(exit, this.wasStopped, loss && `some of its output may be missing, since ${loss}`);
  }
}
