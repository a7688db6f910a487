// The life of a keeper's process. A worker starts it, and it stays for as long as a worker is connected or a job runs.
import { existsSync, ftruncateSync, openSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { createServer, type Socket } from 'node:net';
import type { Cancel, Clock } from '../../ports/clock.js';
import { unless } from '../system/files.js';
import { closeAtExec, lockForProcess } from '../system/libc.js';
import { Keeper } from './keeper.js';
import { keeperVersion, receiveLines, sendLine, type ToKeeper } from './messages.js';
import { socketPath } from './paths.js';

const firstWorkerTimeoutMs = 30_000;
/** How long the last output of ended steps waits for a worker to come back and pass it on. */
const lastOutputTimeoutMs = 600_000;
/** What a terminal, a service manager or `pkill node` sends is meant for the worker. */
const ignoredSignals = ['SIGTERM', 'SIGINT', 'SIGHUP', 'SIGUSR1'] as const;

/** An ordinary exit would wait for any thread that hangs on a mount. */
function leave(socket: string): void {
  rmSync(socket, { force: true });
  process.kill(process.pid, 'SIGKILL');
}

/** Returns without serving if the directory has a keeper already. Throws if this machine cannot have one. */
export function serveKeeper(dataDir: string, errandProgram: string, clock: Clock): void {
  if (!existsSync('/proc/thread-self/children'))
    throw new Error('it needs /proc, and a kernel with CONFIG_PROC_CHILDREN, to find the processes of jobs');
  const lock = openSync(`${dataDir}/keeper.lock`, 'a', 0o600);
  if (!unless(['EAGAIN', 'EACCES'], () => lockForProcess(lock) ?? true)) return;
  for (const signal of ignoredSignals) process.on(signal, () => undefined);
  // Failed system calls are routine here, and a stack trace costs more than most of them.
  Error.stackTraceLimit = 0;
  process.stderr.on('error', () => undefined);
  // What the worker's own parent left open must reach no job.
  for (const descriptor of readdirSync('/proc/self/fd').map(Number))
    if (descriptor > 2) unless(['EBADF'], () => closeAtExec(descriptor));

  const path = socketPath(openSync(dataDir, 'r'));
  let worker: Socket | undefined;
  const keeper = new Keeper(dataDir, errandProgram, clock, {
    send: (message) => worker && sendLine(worker, message),
    isBehind: () => worker?.writableNeedDrain ?? false,
    onEnd: maybeLeave,
  });
  let isAwaitingWorker = true;
  let cancelLeaving: Cancel | undefined;
  clock.after(firstWorkerTimeoutMs, stopAwaiting);

  function stopAwaiting(): void {
    isAwaitingWorker = false;
    maybeLeave();
  }

  function maybeLeave(): void {
    if (worker || isAwaitingWorker || !keeper.isIdle) return;
    if (keeper.hasSteps) cancelLeaving ??= clock.after(lastOutputTimeoutMs, () => leave(path));
    else leave(path);
  }

  function welcome(socket: Socket): void {
    // What the last worker sent and we have not read is dropped, so that the hello stays true.
    worker?.destroy();
    worker = socket;
    cancelLeaving?.();
    cancelLeaving = undefined;
    socket.on('error', () => undefined);
    socket.on('close', () => {
      if (worker === socket) worker = undefined;
      stopAwaiting();
    });
    sendLine(socket, { type: 'hello', version: keeperVersion, attempts: keeper.news() });
    receiveLines<ToKeeper>(socket, (order) => keeper.obey(order, (answer) => sendLine(socket, answer)));
  }

  rmSync(path, { force: true });
  // Only for people, who may wonder which process this is.
  unless(['ENOSPC', 'EDQUOT', 'EFBIG'], () => (ftruncateSync(lock), writeFileSync(lock, `${process.pid}\n`)));
  createServer(welcome)
    .on('error', (error) => keeper.warn(`could not accept a worker: ${error.message}`))
    .listen(path);
}
