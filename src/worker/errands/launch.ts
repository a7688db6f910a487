// Starts the first process of an attempt or a rank, which waits at a gate until the keeper's main thread lets it run.
//
// The gate is a FIFO that the process opens just before its exec. While it waits there, the main thread gives it its
// mark, its limits and its cgroup, and writes its status file. So no job runs an instruction unrecorded or uncontained.
import { closeSync, constants, mkdirSync, openSync, readSync, rmSync } from 'node:fs';
import { dirname } from 'node:path';
import { threadId } from 'node:worker_threads';
import type { Launch } from '../../protocol/worker-messages.js';
import { isHolder } from '../core/runner.js';
import type { Start } from '../keeper/messages.js';
import { findLogin, pathsOf } from '../keeper/paths.js';
import { describeErrno } from '../system/errno.js';
import { unless } from '../system/files.js';
import { makeFifo, spawnProcess, type SpawnStep } from '../system/libc.js';
import { accountOf } from './account.js';
import { AttemptFolder } from './attempt-folder.js';
import { checkChosenOutput } from './chosen-output.js';
import { checkInterpreter, invocationOf, settingOf, type Invocation } from './invocation.js';
import { removeCopyBeside, scriptCommand } from './script.js';
import { chosenPaths, Streams, type CopierNotice, type RankStreams, type StreamNotice } from './streams.js';
import type { UmaskTurn } from './umask-turn.js';

const holderCommand = ['/bin/sleep', String(2 ** 31 - 1)];
const oneByte = Buffer.alloc(1);

/** What a launch tells the main thread on its way. */
export type LaunchNotice = StreamNotice | CopierNotice | { readonly type: 'gate'; readonly path: string };

export interface LaunchRequest {
  readonly start: Start;
  /** Absent for the attempt's own first process. */
  readonly rank?: RankStreams;
  readonly dataDir: string;
  readonly umask: number;
}

export interface LaunchThread {
  readonly umaskTurn: UmaskTurn;
  notify(notice: LaunchNotice): void;
}

/** A holder leaves the job's files alone: they are for the worker that runs its command. */
function whatRuns({ launch }: Start): Start['launch'] {
  if (launch.rank || !isHolder(launch)) return launch;
  return { ...launch, command: holderCommand, script: undefined, output: undefined, error: undefined };
}

/** Throws what a launch would fail with, as far as that can be told without starting anything. */
export function check(start: Start): void {
  const launch = whatRuns(start);
  const setting = settingOf(start, accountOf(launch.owner));
  if (launch.script) checkInterpreter(launch.script, 'the script', setting);
  else invocationOf(launch.command ?? [], setting);
  for (const path of Object.values(chosenPaths(launch, setting.cwd)))
    if (path) checkChosenOutput(path, setting.account);
}

/** Returns once the program is running, or its process has been killed. Throws if the program has not run. */
export function launch({ start, rank, dataDir, umask }: LaunchRequest, thread: LaunchThread): void {
  const launch = whatRuns(start);
  const paths = pathsOf(dataDir, launch);
  const account = accountOf(launch.owner);
  const folder = new AttemptFolder(paths, account);
  const login = start.login && { XCE_LOGIN: rank ? findLogin(paths) : folder.writeLogin(start.login) };
  const setting = settingOf({ ...start, overriding: { ...start.overriding, ...login } }, account);
  const streams = new Streams(launch, setting, umask, thread.notify);
  try {
    const command = launch.script ? scriptCommand(launch, launch.script, setting, folder) : (launch.command ?? []);
    const invocation = invocationOf(command, setting);
    const connecting = rank ? streams.ofRank(rank) : streams.ofAttempt(paths);
    const gate = closedGate(`${dataDir}/spare/gate-${threadId}`);
    // The job's own limits may allow no more descriptors, so the gate is opened as stdin.
    spawnJob(launch, invocation, [{ read: gate, to: 0 }, ...connecting], () => {
      thread.umaskTurn.take(umask);
      thread.notify({ type: 'gate', path: gate });
    });
  } catch (error) {
    if (!rank) removeCopyBeside(paths.copyNote);
    throw error;
  } finally {
    streams.close();
  }
}

/** A thread keeps its gate, unless a process that hangs before its exec has a copy of the descriptor that opened it. */
function closedGate(path: string): string {
  const look = (): number | undefined => {
    const descriptor = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    try {
      return unless(['EAGAIN'], () => readSync(descriptor, oneByte));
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

function spawnJob(launch: Launch, invocation: Invocation, steps: readonly SpawnStep[], onReady: () => void): void {
  const { enter } = invocation;
  try {
    spawnProcess(invocation, enter === undefined ? steps : [...steps, { enter }], onReady);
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
