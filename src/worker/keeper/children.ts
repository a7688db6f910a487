import type { ErrandPool } from '../errands/pool.js';
import { unless } from '../system/files.js';
import {
  becomeSubreaper,
  peekAtEndedChild,
  reap,
  setSoftLimit,
  softLimitOf,
  type Exit,
  type Reaped,
} from '../system/libc.js';
import { markOf, marksInRange } from '../system/marks.js';
import {
  findProcess,
  hasProcess,
  OwnChildren,
  ownPeakBytes,
  signalGroups,
  treesOf,
  type Process,
} from '../system/proc.js';

/** The kernel's counts of resident pages are a little inexact. */
const peakSlackBytes = 4 * 1024 * 1024;

/** An attempt, as the owner of some of the keeper's children. */
export interface Parent {
  readonly mark: number;
  /** Whether a process that has dropped its mark is this attempt's all the same. */
  holds(process: Process): boolean;
  onOrphan(pid: number): void;
  onReaped(pid: number, reaped: Reaped): void;
  /** Called after it has lost a child. */
  maybeEnd(): void;
}

/**
 * The keeper's children, and whose each is. A process whose parent ends becomes the keeper's child, however it has
 * detached. So an attempt that has no child of the keeper left has no process at all.
 */
export class Children {
  private readonly byMark = new Map<number, Parent>();
  private readonly byPid = new Map<number, Parent>();
  /** Processes that work for the keeper itself, and who waits for each. */
  private readonly helpers = new Map<number, (exit: Exit) => void>();
  /** Those that have lost a child, and have not been told to look at themselves yet. */
  private readonly bereaved = new Set<Parent>();
  private readonly listed = new OwnChildren();
  private lastMark = 0;
  private ownPeakBytes = 0;

  constructor(
    private readonly ownMark: number,
    private readonly errands: ErrandPool,
    private readonly warn: (message: string) => void,
  ) {
    becomeSubreaper();
    setSoftLimit(0, 'locks', ownMark);
  }

  /** Returns the attempt's mark. */
  enrol(parent: Parent): number {
    do this.lastMark = (this.lastMark % (marksInRange - 1)) + 1;
    while (this.byMark.has(this.ownMark + this.lastMark));
    this.byMark.set(this.ownMark + this.lastMark, parent);
    return this.ownMark + this.lastMark;
  }

  dismiss(parent: Parent): void {
    this.byMark.delete(parent.mark);
  }

  assign(pid: number, parent: Parent): void {
    this.byPid.set(pid, parent);
  }

  /** For a process that a failed launch has reaped itself, and whose pid will be used again. */
  unassign(pid: number): void {
    this.byPid.delete(pid);
  }

  exitOf(helper: number): Promise<Exit> {
    // After a failed launch it may be gone before we hear of it.
    if (!hasProcess(helper)) return Promise.resolve({ exitCode: 0, signal: null });
    return new Promise((resolve) => this.helpers.set(helper, resolve));
  }

  /** The process that a thread has just started, if there is one yet. */
  newcomerOf(threadId: number): Process | undefined {
    const newest = this.listed.of(threadId).findLast((pid) => !this.isKnown(pid));
    const found = newest === undefined ? undefined : findProcess(newest);
    return found && !found.hasExeced && !found.isZombie && this.isKeepers(found.pid) ? found : undefined;
  }

  /** Call it at each SIGCHLD. It can be called again after it has thrown. */
  reapAll(): void {
    for (let pid; (pid = peekAtEndedChild()) !== undefined;) {
      const parent = this.byPid.get(pid) ?? (this.helpers.has(pid) ? undefined : this.parentOf(pid));
      // A launch that fails reaps its own process, and may be first.
      const reaped = unless(['ECHILD'], () => reap(pid));
      if (reaped) this.helpers.get(pid)?.(reaped);
      if (reaped) parent?.onReaped(pid, this.withoutKeeper(reaped));
      if (parent) this.bereaved.add(parent);
      this.helpers.delete(pid);
      this.byPid.delete(pid);
    }
    for (const parent of this.bereaved) if (this.bereaved.delete(parent)) parent.maybeEnd();
  }

  /**
   * Nothing announces an orphan, so this is called before each look at an attempt's processes. An attempt that is
   * `ending` also waits for any stray, which may be its own.
   */
  claimOrphans(ending?: Parent): void {
    const threadIds = [process.pid, ...this.errands.threadIds()];
    this.listed.forgetAllBut(threadIds);
    for (const threadId of threadIds) {
      for (const pid of this.listed.of(threadId)) {
        if (this.isKnown(pid) || (threadId !== process.pid && this.isKeepers(pid))) continue;
        const parent = this.parentOf(pid);
        if (!parent) this.killStray(pid);
        const waiter = parent ?? ending;
        if (!waiter) continue;
        this.assign(pid, waiter);
        waiter.onOrphan(pid);
      }
    }
  }

  private isKnown(pid: number): boolean {
    return this.byPid.has(pid) || this.helpers.has(pid);
  }

  /** For a child of an errand's thread. A job can have one too, by CLONE_PARENT. */
  private isKeepers(pid: number): boolean {
    return !this.byMark.has(softLimitOf(pid, 'locks') ?? markOf(pid));
  }

  private parentOf(pid: number): Parent | undefined {
    const marked = this.byMark.get(markOf(pid));
    const found = marked ? undefined : findProcess(pid);
    return found ? [...this.byMark.values()].find((parent) => parent.holds(found)) : marked;
  }

  /** It has left its parent and its session, and dropped its mark. No job could be held to account for it. */
  private killStray(pid: number): void {
    const family = treesOf([pid]).filter(({ isZombie }) => !isZombie);
    signalGroups(family, 'SIGKILL');
    if (family.length > 0) this.warn(`killed process ${pid}, which had cut every tie to its job`);
  }

  /** An exec leaves the keeper's own peak in the child's record, so only a higher one says anything of the job. */
  private withoutKeeper(reaped: Reaped): Reaped {
    const unknown = { ...reaped, maxRssBytes: 0 };
    if (reaped.maxRssBytes <= this.ownPeakBytes) return unknown;
    // The child is reaped, so throwing now would lose its exit.
    const ownPeak = unless(['EMFILE', 'ENFILE', 'ENOMEM'], ownPeakBytes);
    if (ownPeak === undefined) return unknown;
    this.ownPeakBytes = ownPeak + peakSlackBytes;
    return reaped.maxRssBytes > this.ownPeakBytes ? reaped : unknown;
  }
}
