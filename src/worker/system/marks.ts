// A mark tells whose a process is after it has left its parent, its session and its environment behind.
//
// It is the process's soft limit on file locks, which Linux has not enforced since 2.4, which every fork, exec and
// change of account keeps, and which /proc shows to all. Each data directory has a range of marks. The first is its
// keeper's, and each attempt gets one of the rest.
import { hash } from 'node:crypto';
import { statSync } from 'node:fs';
import { bootId, familiesIn, readOfProcess, scanProcesses, signalGroups } from './proc.js';

export const marksInRange = 2 ** 20;

/** Names a directory during this boot. A copy has another inode, or is on a machine with another boot id. */
export function homeOf(dataDir: string): string {
  const { dev, ino } = statSync(dataDir, { bigint: true });
  return hash('sha256', `${bootId()} ${dev} ${ino}`, 'base64url').slice(0, 16);
}

export function firstMarkOf(dataDir: string): number {
  return 2 ** 52 + Buffer.from(homeOf(dataDir), 'base64url').readUInt32LE() * marksInRange;
}

export function isMarkOf(firstMark: number, mark: number): boolean {
  return mark >= firstMark && mark < firstMark + marksInRange;
}

/** NaN for a process that has none. */
export function markOf(pid: number): number {
  return Number(/^Max file locks +(\d+)/m.exec(readOfProcess(pid, 'limits') ?? '')?.[1]);
}

/** Sends KILL to every other process with a mark in the range, and to its descendants, until no new one turns up. */
export function killMarked(firstMark: number): void {
  const killed = new Set<number>();
  for (;;) {
    const marked = familiesIn(scanProcesses(), ({ pid }) => pid !== process.pid && isMarkOf(firstMark, markOf(pid)));
    const fresh = marked.filter(({ pid }) => !killed.has(pid));
    if (fresh.length === 0) return;
    signalGroups(fresh, 'SIGKILL');
    for (const { pid } of fresh) killed.add(pid);
  }
}
