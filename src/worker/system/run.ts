import { readFileSync, realpathSync } from 'node:fs';
import type { AttemptKey } from '../../protocol/worker-messages.js';
import type { EndFact } from '../core/record.js';
import { lost, type Usage } from '../core/runner.js';
import { unless } from './files.js';
import { fateOf, findLeaderWritingTo, measureGroups, type ProcessIdentity } from './proc.js';
import { parseStatus, type Exit } from './supervisor.js';

export function readStatus(path: string): ReturnType<typeof parseStatus> {
  return parseStatus(unless(['ENOENT'], () => readFileSync(path, 'utf8')) ?? '');
}

/** A worker can die between starting a supervisor and noting its pid; the open status file still gives it away. */
export function findSupervisor(statusPath: string): ProcessIdentity | undefined {
  return readStatus(statusPath).identity ?? unless(['ENOENT'], () => findLeaderWritingTo(realpathSync(statusPath)));
}

export function finished(key: AttemptKey, { exitCode, signal, cpuMs }: Exit, sampled?: Usage): EndFact {
  const usage = { cpuMs: Math.max(cpuMs, sampled?.cpuMs ?? 0), maxRssBytes: sampled?.maxRssBytes ?? 0 };
  return { type: 'jobFinish', ...key, exitCode, signal, usage };
}

/** One process group, whose supervisor this worker has seen alive. */
export class Run {
  usage: Usage = { cpuMs: 0, maxRssBytes: 0 };
  private lastSignal: 'SIGTERM' | 'SIGKILL' | undefined;

  constructor(
    private readonly key: AttemptKey,
    private readonly supervisor: ProcessIdentity,
    private readonly statusPath: string,
  ) {}

  get group(): number {
    return this.supervisor.pid;
  }

  observe({ cpuMs, maxRssBytes }: Usage): void {
    const before = this.usage;
    this.usage = { cpuMs: Math.max(before.cpuMs, cpuMs), maxRssBytes: Math.max(before.maxRssBytes, maxRssBytes) };
  }

  signal(signal: 'SIGTERM' | 'SIGKILL'): void {
    // KILL takes the supervisor too, so this is the last chance to count.
    if (signal === 'SIGKILL') this.measure();
    if (this.lastSignal !== 'SIGKILL') this.lastSignal = signal;
    this.signalGroup(signal);
  }

  /** Undefined while it still runs. */
  findEnd(): EndFact | undefined {
    const fate = fateOf(this.supervisor);
    if (fate === 'alive') return undefined;
    const isInGrace = fate === 'ended' && this.lastSignal === 'SIGTERM';
    if (isInGrace && this.measure()) return undefined;
    this.signalGroup('SIGKILL');

    const { exit } = readStatus(this.statusPath);
    if (exit) return finished(this.key, exit, this.usage);
    if (this.lastSignal) return finished(this.key, { exitCode: null, signal: this.lastSignal, cpuMs: 0 }, this.usage);
    return lost(this.key, 'its supervisor ended without a result');
  }

  /** False if the group is empty. */
  private measure(): boolean {
    const usage = measureGroups(new Set([this.group])).get(this.group);
    if (usage) this.observe(usage);
    return usage !== undefined;
  }

  private signalGroup(signal: NodeJS.Signals): void {
    // The kernel does not reuse a pid while a group of that number has members.
    if (fateOf(this.supervisor) !== 'replaced') unless(['ESRCH', 'EPERM'], () => process.kill(-this.group, signal));
  }
}
