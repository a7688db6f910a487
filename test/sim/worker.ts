// A worker's machine for the simulator: the production core over a fake disk and fake processes.
import type { Cancel, Clock } from '../../src/ports/clock.js';
import type { Done } from '../../src/ports/disk.js';
import type { Logger } from '../../src/ports/logger.js';
import type { Network } from '../../src/ports/network.js';
import type { Random } from '../../src/ports/random.js';
import { succeed } from '../../src/protocol/result.js';
import type { Signal } from '../../src/protocol/signals.js';
import type { StepSpec } from '../../src/protocol/steps.js';
import type { AttemptKey, Launch } from '../../src/protocol/worker-messages.js';
import { Memory, type DurableRecord, type JournalEntry } from '../../src/worker/core/record.js';
import {
  attemptName,
  isHolder,
  launchFailed,
  lost,
  type EndFact,
  type RunEvents,
  type Runner,
} from '../../src/worker/core/runner.js';
import type { RankEvents, Ranks } from '../../src/worker/core/step.js';
import { Steps } from '../../src/worker/core/steps.js';
import { Stopping } from '../../src/worker/core/stopping.js';
import { startWorker } from '../../src/worker/core/worker.js';

const longestSyncMs = 4;
const graceMs = 10_000;
const noSpace = () => new Error('ENOSPC: no space left on device');

/** `sleep MS [EXIT_CODE]` takes that long; anything else ends at once with 0. */
function courseOf(command: readonly string[]) {
  const [durationMs = 0, exitCode = 0] = command[0] === 'sleep' ? command.slice(1).map(Number) : [];
  return { durationMs, exitCode };
}

export interface SimWorkerOptions {
  name: string;
  cpus: number;
  controllers: string[];
  /** The machine's, which lives through crashes. */
  clock: Clock;
  random: Random;
  logger: Logger;
  /** Called each time a fake process really starts. */
  onExecute(id: string, attempt: number, command: string[]): void;
  /** The same for a rank, and for a signal that is delivered. */
  onRank?(key: AttemptKey, step: number, rank: number): void;
  onSignal?(key: AttemptKey, number: number, signal: Signal): void;
}

interface FakeProcess {
  key: AttemptKey;
  startedAt: number;
  cancel: Cancel;
  stopping: Stopping;
  lastSignal: number;
  /** Each ends the ranks of a step. */
  stepEnders: Set<(signal: string) => void>;
  /** Absent while no daemon follows it. */
  events?: RunEvents;
}

export class SimWorker {
  isDiskFull = false;
  /** No job can enter a directory under /shared. */
  isUnmounted = false;
  /** Called when a launch arrives, before it is recorded. */
  onLaunch: (() => void) | undefined;
  /** Called when a recorded launch is on its way to the keeper. */
  onHandOver: (() => void) | undefined;
  /** Since it lost power or was copied, it may not know whether an attempt on its record has started. */
  mayBeUnsure = false;
  private home: string;
  private notedHome: string | undefined;
  private incarnation: string | undefined;
  private durable: JournalEntry[] = [];
  private readonly results = new Map<string, EndFact>();
  private readonly outputs = new Map<string, string>();
  private readonly processes = new Map<string, FakeProcess>();
  private steps: Steps;
  private daemon: { isAlive: boolean } | undefined;

  constructor(private readonly options: SimWorkerOptions) {
    this.home = options.random.id();
    this.steps = new Steps(options.clock);
  }

  /** Runs the daemon on the ports of a process, which the caller silences when it crashes. */
  start({ clock, network }: { clock: Clock; network: Network }) {
    const { name, cpus, controllers, logger } = this.options;
    if (this.daemon?.isAlive) throw new Error(`${name} is already running`);
    this.daemon = { isAlive: true };
    const record = this.openRecord(clock, this.daemon);
    startWorker(
      { name, capacity: { cpus, gpus: 2 }, home: this.home, containment: 'process-tree', controllers },
      { clock, network, logger, record, runner: this.runner(clock) },
    );
    if (this.isDiskFull) return void (this.mayBeUnsure ||= this.notedHome !== this.home);
    record.syncNow();
    this.notedHome = this.home;
  }

  /** The daemon dies and its unsynced records are lost. Jobs run on, and leave results. */
  crash() {
    if (this.daemon) this.daemon.isAlive = false;
    for (const process of this.processes.values()) process.events = undefined;
  }

  /** A crash in which the jobs die too, with no result. */
  powerOff() {
    this.crash();
    this.home = this.options.random.id();
    this.mayBeUnsure = true;
    for (const process of this.processes.values()) {
      process.cancel();
      process.stopping.release();
    }
    this.processes.clear();
    this.steps = new Steps(this.options.clock);
  }

  /** The next keeper kills what this one ran. */
  killKeeper() {
    for (const process of [...this.processes.values()]) this.end(process, lost(process.key, 'its keeper died'));
    this.steps = new Steps(this.options.clock);
  }

  /** A power cut, and an empty disk. */
  wipe() {
    this.powerOff();
    this.incarnation = undefined;
    this.durable = [];
    this.results.clear();
    this.outputs.clear();
  }

  /** As when a machine is made from an image of another. */
  copyDiskOf(original: SimWorker) {
    this.incarnation = original.incarnation;
    this.durable = [...original.durable];
    this.mayBeUnsure = true;
  }

  running(): { id: string; attempt: number }[] {
    return [...this.processes.values()].map(({ key }) => ({ ...key }));
  }

  private openRecord(clock: Clock, daemon: { isAlive: boolean }): DurableRecord {
    const { random } = this.options;
    const memory = new Memory((this.incarnation ??= random.id()));
    for (const change of this.durable) memory.apply(change);
    const unsynced: JournalEntry[] = [];
    const waiting: Done[] = [];
    const syncNow = () => {
      if (this.isDiskFull) throw noSpace();
      if (daemon.isAlive) this.durable.push(...unsynced.splice(0));
    };
    return {
      memory,
      syncNow,
      append: (change) => {
        if (change.type === 'accepted') this.onLaunch?.();
        memory.apply(change);
        unsynced.push(change);
      },
      sync: (done) => {
        if (waiting.push(done) > 1) return;
        clock.after(1 + Math.floor(random.fraction() * longestSyncMs), () => {
          const failure = this.isDiskFull ? noSpace() : null;
          if (!failure) syncNow();
          if (daemon.isAlive) for (const answer of waiting.splice(0)) answer(failure);
        });
      },
    };
  }

  private runner(clock: Clock): Runner {
    const isSameHome = this.notedHome === this.home;
    /** Orders reach the keeper a moment later and in order, unless the daemon dies first. */
    const tellKeeper = (order: () => void) => void clock.after(1, order);
    const about = (key: AttemptKey, order: (process: FakeProcess) => void) =>
      tellKeeper(() => {
        const process = this.processes.get(attemptName(key));
        if (process) order(process);
      });
    return {
      start: (launch, events) => {
        tellKeeper(() => {
          const problem = this.problemWith(launch);
          if (problem) events.onEnd(launchFailed(launch, problem));
          else this.execute(launch, events);
        });
        this.onHandOver?.();
      },
      check: (launch, answer) => tellKeeper(() => answer(this.problemWith(launch))),
      probe: () => {
        if (this.isDiskFull) throw noSpace();
      },
      adopt: (key, events) => {
        const process = this.processes.get(attemptName(key));
        const result = this.results.get(attemptName(key));
        if (!process && !result && isSameHome) return false;
        if (process || result) events.onStart();
        if (process) process.events = events;
        else events.onEnd(result ?? lost(key, 'the worker restarted and found no process and no result'));
        return true;
      },
      stop: (key) => about(key, ({ stopping }) => stopping.terminate(graceMs)),
      signal: (key, number, signal) =>
        about(key, (process) => {
          if (number <= process.lastSignal) return;
          process.lastSignal = number;
          this.options.onSignal?.(key, number, signal);
        }),
      callStep: (key, call, answer) =>
        tellKeeper(() => this.steps.call(key, call, (given) => tellKeeper(() => answer(given)))),
      countSilence: (elapsedMs) => this.steps.countSilence(elapsedMs),
      changeTimeLimit: (key, timeLimitMs) =>
        about(key, ({ stopping, startedAt }) => stopping.limitTo(startedAt + (timeLimitMs ?? Infinity), graceMs)),
      usage: (key) => {
        const process = this.processes.get(attemptName(key));
        return process && this.usageOf(process);
      },
      readOutput: ({ offset, ...key }, reply) => {
        const output = this.outputs.get(attemptName(key));
        const bytes = output === undefined ? undefined : Buffer.from(output);
        reply(succeed(bytes && { data: bytes.subarray(offset).toString('base64'), size: bytes.length }));
      },
      discard: (key) => void this.results.delete(attemptName(key)),
    };
  }

  private problemWith({ cwd = '/' }: Launch) {
    const isMissing = cwd.startsWith('/nowhere') || (this.isUnmounted && cwd.startsWith('/shared'));
    return isMissing ? `cannot enter ${cwd}: ENOENT` : null;
  }

  private execute(launch: Launch, events: RunEvents) {
    const { id, attempt, command = [], timeLimitMs = Infinity, attached, nodeRank = 0 } = launch;
    const { clock, onExecute } = this.options;
    const { durationMs, exitCode } = courseOf(command);
    const process: FakeProcess = {
      key: { id, attempt },
      startedAt: clock.monotonic(),
      lastSignal: 0,
      stepEnders: new Set(),
      cancel: isHolder(launch) ? () => {} : clock.after(durationMs, () => this.finish(process, exitCode, null)),
      events,
      stopping: new Stopping(clock, (signal) => {
        if (process.stopping.exceeded) process.events?.onExceeded(process.stopping.exceeded);
        process.cancel();
        process.cancel = clock.after(0, () => this.finish(process, null, signal));
      }),
    };
    process.stopping.limitTo(process.startedAt + timeLimitMs, graceMs);
    this.processes.set(attemptName(process.key), process);
    this.outputs.set(attemptName(process.key), `job ${id}, attempt ${attempt}\n`);
    this.steps.open(process.key, {
      takesSteps: true,
      startRanks: (step, spec, rankEvents) => this.startRanks(process, step, spec, rankEvents),
      onSilence: () => attached && nodeRank === 0 && process.stopping.terminate(graceMs, 'caller-gone'),
    });
    if (!isHolder(launch)) onExecute(id, attempt, command);
    events.onStart();
  }

  /** Each rank prints `rank N` and a line break, and reads nothing. */
  private startRanks({ key, stepEnders }: FakeProcess, step: number, spec: StepSpec, events: RankEvents): Ranks {
    const { clock, onRank } = this.options;
    const { durationMs, exitCode } = courseOf(spec.command);
    const end = (signal: string | null) =>
      clock.defer(() => {
        if (!stepEnders.delete(end)) return;
        for (const rank of spec.ranks) events.onEvent({ rank, exitCode: signal ? null : exitCode, signal });
        events.onOver();
      });
    stepEnders.add(end);
    for (const rank of spec.ranks) onRank?.(key, step, rank);
    clock.defer(() => {
      for (const rank of spec.ranks) events.onEvent({ rank, stream: 'stdout', data: btoa(`rank ${rank}\n`) });
      events.onLaunched();
    });
    clock.after(durationMs, () => end(null));
    const ignore = () => {};
    return {
      unreadBytes: null,
      write: ignore,
      resumeOutput: ignore,
      resize: ignore,
      signal: end,
      stop: () => end('SIGTERM'),
    };
  }

  private finish(process: FakeProcess, exitCode: number | null, signal: string | null) {
    const {
      key,
      stopping: { exceeded, sent },
    } = process;
    const cause = { exceeded, wasStopped: sent && (true as const) };
    this.end(process, { type: 'jobFinish', ...key, exitCode, signal, ...cause, usage: this.usageOf(process) });
  }

  private end(process: FakeProcess, fact: EndFact) {
    process.cancel();
    process.stopping.release();
    for (const endRanks of process.stepEnders) endRanks('SIGKILL');
    this.steps.close(process.key);
    this.processes.delete(attemptName(process.key));
    this.results.set(attemptName(process.key), fact);
    process.events?.onEnd(fact);
  }

  private usageOf({ startedAt }: FakeProcess) {
    return { cpuMs: 1 + Math.floor((this.options.clock.monotonic() - startedAt) / 2), maxRssBytes: 1024 * 1024 };
  }
}
