import { readFileSync, realpathSync } from 'node:fs';
import type { Usage } from '../../protocol/jobs.js';
import { requireKnownFormat } from '../../protocol/version.js';
import type { AttemptKey } from '../../protocol/worker-messages.js';
import type { EndFact } from '../core/record.js';
import { lost } from '../core/runner.js';
import { unless } from './files.js';
import { fateOf, findLeaderWritingTo, measureSessions, type ProcessIdentity, type SessionMeasure } from './proc.js';
import { parseStatus, statusVersion, type Exit } from './supervisor.js';

/** Throws on a newer file: its job may still be running, and must not be reported as lost. */
export function readStatus(path: string): ReturnType<typeof parseStatus> {
  const text = unless(['ENOENT'], () => readFileSync(path, 'utf8')) ?? '';
  requireKnownFormat(path, Number(/^xce-status (\d+)\n/.exec(text)?.[1]), statusVersion);
  return parseStatus(text);
}

/** A worker can die between starting a supervisor and noting its pid; the open status file still gives it away. */
export function findSupervisor(statusPath: string): ProcessIdentity | undefined {
  return readStatus(statusPath).identity ?? unless(['ENOENT'], () => findLeaderWritingTo(realpathSync(statusPath)));
}

export function finished(key: AttemptKey, { exitCode, signal, cpuMs }: Exit, sampled?: Usage): EndFact {
  const usage = { cpuMs: Math.max(cpuMs, sampled?.cpuMs ?? 0), maxRssBytes: sampled?.maxRssBytes ?? 0 };
  return { type: 'jobFinish', ...key, exitCode, signal, usage };
}

/** One session, whose supervisor this worker has seen alive. */
export class Run {
  usage: Usage = { cpuMs: 0, maxRssBytes: 0 };
  private lastSignal: 'SIGTERM' | 'SIGKILL' | undefined;
  private hasHadOtherGroups = false;

  constructor(
    private readonly key: AttemptKey,
    private readonly supervisor: ProcessIdentity,
    private readonly statusPath: string,
  ) {}

  get session(): number {
    return this.supervisor.pid;
  }

  observe({ cpuMs, maxRssBytes, otherGroups }: SessionMeasure): void {
    const before = this.usage;
    this.usage = { cpuMs: Math.max(before.cpuMs, cpuMs), maxRssBytes: Math.max(before.maxRssBytes, maxRssBytes) };
    this.hasHadOtherGroups ||= otherGroups.size > 0;
  }

  signal(signal: 'SIGTERM' | 'SIGKILL'): void {
    if (fateOf(this.supervisor) === 'replaced') return;
    // KILL takes the supervisor too, so this is also the last chance to count.
    signalSession(this.session, this.measure(), signal);
    if (this.lastSignal !== 'SIGKILL') this.lastSignal = signal;
  }

  /** Undefined while it still runs. */
  findEnd(): EndFact | undefined {
    const fate = fateOf(this.supervisor);
    if (fate === 'alive') return undefined;
    if (fate === 'ended') {
      // A measure reads every process on the machine, which is too much for the end of every job.
      const left = this.lastSignal || this.hasHadOtherGroups ? this.measure() : undefined;
      if (left && this.lastSignal === 'SIGTERM') return undefined;
      signalSession(this.session, left, 'SIGKILL');
    }

    const { exit } = readStatus(this.statusPath);
    if (exit) return finished(this.key, exit, this.usage);
    if (this.lastSignal) return finished(this.key, { exitCode: null, signal: this.lastSignal, cpuMs: 0 }, this.usage);
    return lost(this.key, 'its supervisor ended without a result');
  }

  /** Undefined if the session is empty. */
  private measure(): SessionMeasure | undefined {
    const measure = measureSessions(new Set([this.session])).get(this.session);
    if (measure) this.observe(measure);
    return measure;
  }
}

/** Safe after its supervisor has ended: the kernel reuses no pid while a group or session of that number has members. */
export function signalSession(session: number, measure: SessionMeasure | undefined, signal: NodeJS.Signals): void {
  // The supervisor comes first, so that it knows of a TERM before its job ends by it.
  for (const group of [session, ...(measure?.otherGroups ?? [])]) {
    unless(['ESRCH', 'EPERM'], () => process.kill(-group, signal));
  }
}
