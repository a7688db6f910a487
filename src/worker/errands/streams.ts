// The input and output of a new process. It writes into pipes, since `> /dev/stderr` would truncate a file.
import { closeSync, constants, fchmodSync, openSync } from 'node:fs';
import { chosenFile, expandPattern } from '../../protocol/job-context.js';
import type { OutputStream } from '../../protocol/output.js';
import type { TerminalSize } from '../../protocol/steps.js';
import type { Start } from '../keeper/messages.js';
import type { AttemptPaths } from '../keeper/paths.js';
import { explaining } from '../system/errno.js';
import { within } from '../system/files.js';
import { duplicate, makePipe, makeTerminal, spawnProcess, stopBlocking, type SpawnStep } from '../system/libc.js';
import { openChosenOutput, writePlace } from './chosen-output.js';
import type { Setting } from './invocation.js';

/** Its descriptors are the main thread's from then on. */
export type StreamNotice = { readonly descriptor: number } & (
  | { readonly type: 'log'; readonly log: number }
  | { readonly type: 'output'; readonly stream: OutputStream; readonly isTerminal: boolean }
  | { readonly type: 'input'; readonly isTerminal: boolean }
  | { readonly type: 'terminal' }
);

export interface CopierNotice {
  readonly type: 'copier';
  readonly pid: number;
}

export interface RankStreams {
  readonly terminal: TerminalSize | undefined;
  readonly hasInput: boolean;
  /** It shares its worker with rank 0. */
  readonly isOnFirstWorker: boolean;
}

const noInput = { read: '/dev/null', to: 0 };

export function chosenPaths(launch: Start['launch'], cwd: string): Partial<Record<OutputStream, string>> {
  const pathOf = (pattern?: string): string | undefined => pattern && within(cwd, expandPattern(pattern, launch));
  return { stdout: pathOf(chosenFile(launch.output)), stderr: pathOf(chosenFile(launch.error)) };
}

/** Of the ranks for which a pattern names one file, only the first may empty it. */
function isFirstToWrite(pattern: string, localRank: number, isOnFirstWorker: boolean): boolean {
  const names = (fields: string): boolean => new RegExp(`\\{(${fields})\\d*\\}`).test(pattern);
  return names('rank') || ((localRank === 0 || names('localRank')) && (isOnFirstWorker || names('worker|nodeRank')));
}

export class Streams {
  /** The new process's ends. */
  private readonly toClose: number[] = [];
  private firstFile: { readonly path: string; readonly writeEnd: number } | undefined;

  constructor(
    private readonly launch: Start['launch'],
    private readonly setting: Setting,
    private readonly umask: number,
    private readonly notify: (notice: StreamNotice | CopierNotice) => void,
  ) {}

  ofAttempt({ log, places }: AttemptPaths): SpawnStep[] {
    const { truncate = false } = this.launch;
    const chosen = chosenPaths(this.launch, this.setting.cwd);
    const stdout = chosen.stdout ? this.toFile(chosen.stdout, truncate, places.stdout) : this.toLog(log);
    const stderr = chosen.stderr ? this.toFile(chosen.stderr, truncate, places.stderr) : stdout;
    return [noInput, { copy: stdout, to: 1 }, { copy: stderr, to: 2 }];
  }

  ofRank({ terminal, hasInput, isOnFirstWorker }: RankStreams): SpawnStep[] {
    if (terminal) return explaining('open a terminal', () => this.throughTerminal(terminal, hasInput));
    const { output = '', error = '', truncate = false, rank } = this.launch;
    const chosen = chosenPaths(this.launch, this.setting.cwd);
    const toFile = (path: string, pattern: string): number =>
      this.toFile(path, truncate && isFirstToWrite(pattern, rank?.localRank ?? 0, isOnFirstWorker));
    const stdout = chosen.stdout ? toFile(chosen.stdout, output) : this.toCaller('stdout');
    const isWithStdout = chosen.stdout && !error;
    const stderr = chosen.stderr ? toFile(chosen.stderr, error) : isWithStdout ? stdout : this.toCaller('stderr');
    return [hasInput ? { copy: this.fromCaller(), to: 0 } : noInput, { copy: stdout, to: 1 }, { copy: stderr, to: 2 }];
  }

  close(): void {
    for (const descriptor of this.toClose) closeSync(descriptor);
  }

  private toLog(path: string): number {
    const { readEnd, writeEnd } = this.pipe();
    const log = openSync(path, 'a', 0o600);
    this.handOver({ type: 'log', descriptor: readEnd, log });
    return writeEnd;
  }

  private toCaller(stream: OutputStream): number {
    const { readEnd, writeEnd } = this.pipe();
    this.handOver({ type: 'output', descriptor: readEnd, stream, isTerminal: false });
    return writeEnd;
  }

  private fromCaller(): number {
    const { readEnd, writeEnd } = this.pipe();
    this.handOver({ type: 'input', descriptor: writeEnd, isTerminal: false });
    return readEnd;
  }

  private throughTerminal(size: TerminalSize, hasInput: boolean): SpawnStep[] {
    const { master, path } = makeTerminal(size);
    this.toClose.push(master);
    const slave = openSync(path, constants.O_RDWR | constants.O_NOCTTY);
    this.toClose.push(slave);
    // It comes writable by its group, which is about to be the account's own and may have other members.
    fchmodSync(slave, 0o600);
    this.setting.account.own(slave);
    this.handOver({ type: 'terminal', descriptor: slave });
    if (hasInput) this.notify({ type: 'input', descriptor: duplicate(master), isTerminal: true });
    this.handOver({ type: 'output', descriptor: master, stream: 'stdout', isTerminal: true });
    return [{ terminal: path, to: 0 }, ...[1, 2].map((to) => ({ copy: 0, to }))];
  }

  /**
   * A `cat` of the account's does the writing. The keeper must not hold the file open: each exec closes a copy of every
   * descriptor, and closing one on a hung mount would hang every launch.
   */
  private toFile(path: string, truncates: boolean, notePath?: string): number {
    const { descriptor, place } = openChosenOutput(path, this.launch.owner, this.umask, truncates);
    try {
      if (notePath) writePlace(notePath, place);
      if (this.firstFile?.path === place.path) return this.firstFile.writeEnd;
      const { readEnd, writeEnd } = this.pipe();
      const args = [...this.setting.account.prefix, '/bin/cat'];
      const steps = [
        { copy: readEnd, to: 0 },
        { copy: descriptor, to: 1 },
        { read: '/dev/null', to: 2 },
      ];
      this.notify({ type: 'copier', pid: spawnProcess({ path: args[0] ?? '', args, env: [] }, steps) });
      this.firstFile = { path: place.path, writeEnd };
      return writeEnd;
    } finally {
      closeSync(descriptor);
    }
  }

  private handOver(notice: StreamNotice): void {
    stopBlocking(notice.descriptor);
    this.toClose.splice(this.toClose.indexOf(notice.descriptor), 1);
    this.notify(notice);
  }

  private pipe(): ReturnType<typeof makePipe> {
    const ends = makePipe();
    this.toClose.push(ends.readEnd, ends.writeEnd);
    // Only its owner can open a pipe again as /dev/stderr.
    this.setting.account.own(ends.writeEnd);
    return ends;
  }
}
