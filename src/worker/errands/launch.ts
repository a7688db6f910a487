// Starts an attempt's first process, which waits at a gate until the keeper's main thread lets it run.
//
// The gate is a FIFO that the process opens just before its exec. While it waits there, the main thread gives it its
// mark, its limits and its cgroup, and writes its status file. So no job runs an instruction unrecorded or uncontained.
import { closeSync, constants, mkdirSync, openSync, readSync, rmSync } from 'node:fs';
import { dirname } from 'node:path';
import { threadId } from 'node:worker_threads';
import { expandPattern } from '../../protocol/job-context.js';
import type { OutputStream } from '../../protocol/output.js';
import type { Launch } from '../../protocol/worker-messages.js';
import type { Start } from '../keeper/messages.js';
import { pathsOf, type AttemptPaths } from '../keeper/paths.js';
import { describeErrno } from '../system/errno.js';
import { unless, within } from '../system/files.js';
import { makeFifo, makePipe, spawnProcess, stopBlocking } from '../system/libc.js';
import { accountOf, type Account } from './account.js';
import { AttemptFolder } from './attempt-folder.js';
import { checkChosenOutput, openChosenOutput, writePlace, type Place } from './chosen-output.js';
import { checkInterpreter, invocationOf, settingOf, type Invocation, type Setting } from './invocation.js';
import { removeCopyBeside, scriptCommand } from './script.js';
import type { UmaskTurn } from './umask-turn.js';

/** What a launch tells the main thread on its way. Descriptors in a notice are the main thread's from then on. */
export type LaunchNotice =
  | { readonly type: 'log'; readonly pipe: number; readonly log: number }
  | { readonly type: 'copier'; readonly pid: number }
  | { readonly type: 'gate'; readonly path: string };

export interface LaunchRequest {
  readonly start: Start;
  readonly dataDir: string;
  readonly umask: number;
}

export interface LaunchThread {
  readonly umaskTurn: UmaskTurn;
  notify(notice: LaunchNotice): void;
}

function chosenPaths(launch: Launch, { cwd }: Setting): Partial<Record<OutputStream, string>> {
  const pathOf = (pattern?: string): string | undefined => pattern && within(cwd, expandPattern(pattern, launch));
  return { stdout: pathOf(launch.output), stderr: pathOf(launch.error) };
}

/** Throws what a launch would fail with, as far as that can be told without starting anything. */
export function check(start: Start): void {
  const { launch } = start;
  const setting = settingOf(start, accountOf(launch.owner));
  if (launch.script) checkInterpreter(launch.script, 'the script', setting);
  else invocationOf(launch.command ?? [], setting);
  for (const path of Object.values(chosenPaths(launch, setting))) if (path) checkChosenOutput(path, setting.account);
}

/** Returns once the job's program is running, or its process has been killed. Throws if the program has not run. */
export function launch(request: LaunchRequest, thread: LaunchThread): void {
  const { start, dataDir, umask } = request;
  const { launch } = start;
  const paths = pathsOf(dataDir, launch);
  const account = accountOf(launch.owner);
  const folder = new AttemptFolder(paths, account);
  const login = start.login && { XCE_LOGIN: folder.writeLogin(start.login) };
  const setting = settingOf({ ...start, overriding: { ...start.overriding, ...login } }, account);
  const outputs = new Outputs(request, paths, account, thread);
  try {
    const command = launch.script ? scriptCommand(launch, launch.script, setting, folder) : (launch.command ?? []);
    const invocation = invocationOf(command, setting);
    const chosen = chosenPaths(launch, setting);
    const stdout = chosen.stdout === undefined ? outputs.toLog() : outputs.toFile(chosen.stdout, 'stdout');
    const stderr = chosen.stderr === undefined ? stdout : outputs.toFile(chosen.stderr, 'stderr');
    const gate = closedGate(`${dataDir}/spare/gate-${threadId}`);
    thread.umaskTurn.take(umask);
    thread.notify({ type: 'gate', path: gate });
    spawnJob(launch, invocation, { stdout, stderr, gate });
  } catch (error) {
    removeCopyBeside(paths.copyNote);
    throw error;
  } finally {
    outputs.close();
  }
}

/** A thread keeps its gate, unless a process that hangs before its exec has a copy of the descriptor that opened it. */
function closedGate(path: string): string {
  const look = (): number | undefined => {
    const descriptor = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    try {
      return unless(['EAGAIN'], () => readSync(descriptor, Buffer.alloc(1)));
    } finally {
      closeSync(descriptor);
    }
  };
  // This also shows that a descriptor is free, without which the main thread could not open the gate.
  while (unless(['ENOENT'], look) !== 0) {
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    rmSync(path, { force: true });
    makeFifo(path);
  }
  return path;
}

function spawnJob(
  launch: Launch,
  invocation: Invocation,
  ends: { stdout: number; stderr: number; gate: string },
): void {
  const { enter } = invocation;
  try {
    // The job's own limits may allow no more descriptors, so the gate is opened as stdin.
    spawnProcess(invocation, [
      { copy: ends.stdout, to: 1 },
      { copy: ends.stderr, to: 2 },
      { read: ends.gate, to: 0 },
      { read: '/dev/null', to: 0 },
      ...(enter === undefined ? [] : [{ enter }]),
    ]);
  } catch (error) {
    const { code = '' } = error as NodeJS.ErrnoException;
    const problem = `cannot run ${launch.command?.[0] ?? 'the script'}: ${describeErrno(code)}`;
    const isMissingLoader = code === 'ENOENT' && '; it may need a loader that this machine lacks';
    const more = code === 'E2BIG' ? `; ${describeLongest(launch)}` : isMissingLoader || '';
    throw Object.assign(new Error(problem + more), { code });
  }
}

function describeLongest({ command, args = [], env, taskLine = '' }: Launch): string {
  const texts = [
    ...(command ?? ['', ...args]).map((text, index) => [`argument ${index}`, text] as const),
    ...Object.entries({ ...env, XCE_TASK_LINE: taskLine }),
  ];
  const sizes = texts.map(([name, text]) => ({ name, bytes: Buffer.byteLength(text) }));
  const { name, bytes } = sizes.reduce((longest, next) => (next.bytes > longest.bytes ? next : longest));
  return `the longest part is ${name}, of ${bytes} bytes. Pass it in a file`;
}

/** A job writes into pipes, since `> /dev/stderr` would truncate a file. Each method returns the end to write to. */
class Outputs {
  private readonly toClose: number[] = [];
  private first: { readonly place: Place; readonly writeEnd: number } | undefined;

  constructor(
    private readonly request: LaunchRequest,
    private readonly paths: AttemptPaths,
    private readonly account: Account,
    private readonly thread: LaunchThread,
  ) {}

  toLog(): number {
    const { readEnd, writeEnd } = this.pipe();
    stopBlocking(readEnd);
    const log = openSync(this.paths.log, 'a', 0o600);
    this.toClose.splice(this.toClose.indexOf(readEnd), 1);
    this.thread.notify({ type: 'log', pipe: readEnd, log });
    return writeEnd;
  }

  /**
   * A `cat` of the account's does the writing. The keeper must not hold the file open: each exec closes a copy of every
   * descriptor, and closing one on a hung mount would hang every launch.
   */
  toFile(path: string, stream: OutputStream): number {
    const { start, umask } = this.request;
    const { descriptor, place } = openChosenOutput(path, start.launch.owner, umask);
    try {
      writePlace(this.paths.places[stream], place);
      if (this.first?.place.path === place.path) return this.first.writeEnd;
      const { readEnd, writeEnd } = this.pipe();
      const args = [...this.account.prefix, '/bin/cat'];
      const steps = [
        { copy: readEnd, to: 0 },
        { copy: descriptor, to: 1 },
        { read: '/dev/null', to: 2 },
      ];
      this.thread.notify({ type: 'copier', pid: spawnProcess({ path: args[0] ?? '', args, env: [] }, steps) });
      this.first = { place, writeEnd };
      return writeEnd;
    } finally {
      closeSync(descriptor);
    }
  }

  close(): void {
    for (const descriptor of this.toClose) closeSync(descriptor);
  }

  private pipe(): ReturnType<typeof makePipe> {
    const ends = makePipe();
    this.toClose.push(ends.readEnd, ends.writeEnd);
    // Only its owner can open a pipe again as /dev/stderr.
    this.account.own(ends.writeEnd);
    return ends;
  }
}
