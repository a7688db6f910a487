import type { Reaped } from '../system/libc.js';
import { treesOf, type Process } from '../system/proc.js';
import type { Children, Parent } from './children.js';

export interface FamilyOwner {
  /** Whether a process that has dropped its mark and left its session is the owner's all the same. */
  holds?(process: Process): boolean;
  onReaped(pid: number, reaped: Reaped): void;
  maybeEnd(): void;
}

/** The processes of an attempt's command, or of one step. They share a mark, and each descends from a child of the keeper. */
export class Family implements Parent {
  readonly mark: number;
  /** Its processes that are children of the keeper. */
  private readonly roots = new Set<number>();
  /** Those that the keeper has started. Each leads a session. */
  private readonly founders = new Set<number>();

  constructor(
    private readonly children: Children,
    private readonly owner: FamilyOwner,
  ) {
    this.mark = children.enrol(this);
  }

  addFounder(pid: number): void {
    this.founders.add(pid);
    this.roots.add(pid);
    this.children.assign(pid, this);
  }

  /** For a process that a failed launch reaps itself, and whose pid will be used again. */
  dropFounder(pid: number): void {
    this.founders.delete(pid);
    this.roots.delete(pid);
    this.children.unassign(pid);
  }

  hasDiedOut(): boolean {
    this.children.claimOrphans(this);
    return this.roots.size === 0;
  }

  /** As of the last claim of orphans. Until its exec a founder shares the keeper's memory, so it is shown only to be killed. */
  processes(isToKill: boolean): Process[] {
    return treesOf(this.roots).filter(({ pid, hasExeced }) => hasExeced || isToKill || !this.founders.has(pid));
  }

  dismiss(): void {
    this.children.dismiss(this);
  }

  holds(process: Process): boolean {
    return this.founders.has(process.session) || this.owner.holds?.(process) === true;
  }

  onOrphan(pid: number): void {
    this.roots.add(pid);
  }

  onReaped(pid: number, reaped: Reaped): void {
    this.roots.delete(pid);
    this.owner.onReaped(pid, reaped);
  }

  maybeEnd(): void {
    this.owner.maybeEnd();
  }
}
