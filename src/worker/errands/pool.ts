import { readFileSync } from 'node:fs';
import { Worker } from 'node:worker_threads';
import type { Cancel, Clock } from '../../ports/clock.js';
import type { LaunchNotice } from './launch.js';
import type { Errands, FromThread } from './thread.js';
import { UmaskTurn } from './umask-turn.js';

const maxThreads = 128;
/** A second thread prepares the next launch while the first waits for its exec. */
export const usualThreads = 2;
/** Errands that have waited this long for threads that make no progress get another. */
const addThreadAfterMs = 200;

export interface ErrandOptions {
  /** Errands on one subject get only the usual number of threads, so a hung path holds no more, however many want it. */
  readonly subject: string;
  readonly timeoutMs: number;
  /** It can still be called after the errand has been given up. */
  onNotice?(notice: LaunchNotice, threadId: number): void;
  /** The thread is through with it, even if it has been given up. */
  onReturn?(): void;
}

export interface Errand<Result> {
  readonly result: Promise<Result>;
  /** Rejects the result. An errand that has begun cannot be stopped. */
  giveUp(reason: string): void;
}

interface Task extends ErrandOptions {
  /** As JSON, which crosses threads faster than an object does. */
  readonly message: string;
  resolve(result: unknown): void;
  reject(error: Error): void;
}

interface Thread {
  readonly worker: Worker;
  /** The kernel's number for it, once it is ready. */
  id?: number;
  task?: Task;
}

/** Runs errands on a thread or two, and on more only while those that it has are held up. */
export class ErrandPool {
  readonly umaskTurn = new UmaskTurn();
  private readonly threads = new Set<Thread>();
  /** Bounded by the attempts that the worker holds, and by the leader's limits on its questions. */
  private readonly waiting = new Set<Task>();
  /** Read at the start, since an upgrade may replace the file. */
  private readonly source: string;
  /** After that, threads are added only slowly, since the next may fail too. */
  private hasLostThread = false;
  private cancelGrowth: Cancel | undefined;

  constructor(
    program: string,
    private readonly clock: Clock,
  ) {
    const findLibraries = `require = require('node:module').createRequire(${JSON.stringify(program)});`;
    this.source = findLibraries + readFileSync(program, 'utf8');
    this.addThread();
  }

  /** A process that a thread has started is that thread's child. */
  threadIds(): number[] {
    return [...this.threads].flatMap(({ id }) => id ?? []);
  }

  run<Name extends keyof Errands>(
    name: Name,
    input: Parameters<Errands[Name]>[0],
    options: ErrandOptions,
  ): Errand<ReturnType<Errands[Name]>> {
    let task: Task;
    const giveUp = (reason: string): void => {
      this.waiting.delete(task);
      task.reject(Object.assign(new Error(reason), { code: 'ETIMEDOUT' }));
    };
    const silence = `a file system or name service did not answer in ${options.timeoutMs / 1000} s`;
    const cancelTimeout = this.clock.after(options.timeoutMs, () => giveUp(silence));
    const result = new Promise<ReturnType<Errands[Name]>>((resolve, reject) => {
      this.waiting.add((task = { ...options, message: JSON.stringify({ name, input }), resolve, reject }));
    });
    this.handOut();
    return { result: result.finally(cancelTimeout), giveUp };
  }

  private handOut(): void {
    const threads = [...this.threads];
    const idle = threads.filter(({ id, task }) => id !== undefined && !task);
    for (const task of this.waiting) {
      if (threads.filter((each) => each.task?.subject === task.subject).length >= usualThreads) continue;
      const thread = idle.shift();
      if (!thread) return this.growSoon();
      this.waiting.delete(task);
      thread.task = task;
      thread.worker.postMessage(task.message);
    }
    for (const thread of idle.slice(usualThreads)) if (this.threads.delete(thread)) void thread.worker.terminate();
  }

  private growSoon(): void {
    if (this.threads.size >= maxThreads || [...this.threads].some(({ id }) => id === undefined)) return;
    if (this.threads.size < usualThreads && !this.hasLostThread) return this.addThread();
    this.cancelGrowth ??= this.clock.after(addThreadAfterMs, () => {
      this.cancelGrowth = undefined;
      this.addThread();
    });
  }

  private addThread(): void {
    const options = { eval: true, workerData: this.umaskTurn.cell, trackUnmanagedFds: false };
    try {
      const thread: Thread = { worker: new Worker(this.source, options) };
      this.threads.add(thread);
      thread.worker.on('message', (text: string) => this.receive(thread, JSON.parse(text) as FromThread));
      thread.worker.on('error', (error) => this.lose(thread, error));
    } catch (error) {
      this.lose(undefined, error as Error);
    }
  }

  /** A thread that cannot even start, as for want of descriptors, fails what waits unless another can take it. */
  private lose(thread: Thread | undefined, error: Error): void {
    this.hasLostThread = true;
    if (thread) this.threads.delete(thread);
    thread?.task?.onReturn?.();
    thread?.task?.reject(error);
    if (this.threads.size === 0) for (const task of this.waiting) if (this.waiting.delete(task)) task.reject(error);
    this.handOut();
  }

  private receive(thread: Thread, message: FromThread): void {
    const { task, id = 0 } = thread;
    if (message.type === 'notices') return message.notices.forEach((notice) => task?.onNotice?.(notice, id));
    thread.task = undefined;
    task?.onReturn?.();
    if (message.type === 'ready') thread.id = message.threadId;
    else if (message.type === 'done') task?.resolve(message.result);
    else task?.reject(Object.assign(new Error(message.message), { code: message.code }));
    this.cancelGrowth?.();
    this.cancelGrowth = undefined;
    this.handOut();
  }
}
