// What the client builds from repeated calls. Each keeps its place in the input of the next, so a failover loses nothing.
import type { ClusterEvent } from '../protocol/events.js';
import { hasEnded } from '../protocol/job-states.js';
import type { Job } from '../protocol/jobs.js';
import { limits } from '../protocol/limits.js';
import type { OutputOf } from '../protocol/operations.js';
import type { OutputStream } from '../protocol/output.js';
import { XceError } from './error.js';
import type { CallOptions, Invoke } from './invoke.js';

const firstPollMs = 3;
const outputPollMs = 200;
const progressPollMs = 500;
/** How long a read of output is retried before we look at whether its attempt is over. */
const outputRetryMs = 5000;

export interface LogOptions extends CallOptions {
  /** Waits for the job to start, and goes on through later attempts until it has ended. */
  readonly follow?: boolean;
  /** By default the latest. */
  readonly attempt?: number;
  /** `stderr` is for a job that has an `error` file. */
  readonly stream?: OutputStream;
  /** Begins this many lines before the end of what has been written so far. */
  readonly tail?: number;
  /** Called when following passes over the rest of an attempt's output, which went with its worker. */
  onOutputGone?(attempt: number, cause: XceError): void;
}

export interface WaitOptions extends CallOptions {
  /** Given the job about twice a second, for as long as it has not ended. */
  onProgress?(job: Job): void;
}

export interface WatchOptions extends CallOptions {
  /** The first LSN wanted. By default, events from now on. */
  readonly from?: number;
}

export interface Watch extends AsyncIterable<ClusterEvent> {
  /** Resolves once the watch has its place in the log. Only what other clients do needs to wait for this. */
  readonly started: Promise<void>;
}

/** How long to wait between looks at a job: briefly at first, since on an idle cluster it starts within milliseconds. */
export function slowingPolls(): () => number {
  const beganAt = performance.now();
  return () => Math.min(outputPollMs, firstPollMs + Math.floor((performance.now() - beganAt) / 5));
}

export async function waitForJob(invoke: Invoke, id: string, options?: WaitOptions): Promise<Job> {
  const waitMs = options?.onProgress ? progressPollMs : limits.longPollMs;
  for (;;) {
    const job = await invoke('awaitJob', { id, waitMs }, options, Infinity);
    if (hasEnded(job.state)) return job;
    options?.onProgress?.(job);
  }
}

export function watchEvents(invoke: Invoke, options: WatchOptions = {}): Watch {
  // "Now" is fixed at once, and not by a long poll, which a failover would restart from a later now.
  // The client's later calls wait for this one.
  const firstPage = invoke('listEvents', { from: options.from, waitMs: 0 }, options, Infinity);
  const started = firstPage.then(() => undefined);
  // Its failure is thrown to whoever awaits or iterates, if anyone does.
  started.catch(() => undefined);
  async function* events(): AsyncGenerator<ClusterEvent> {
    let from = options.from ?? 0;
    for (let page = await firstPage; ;) {
      yield* page.events;
      from = Math.max(from, page.next);
      page = await invoke('listEvents', { from, waitMs: limits.longPollMs }, options, Infinity);
    }
  }
  return Object.assign(events(), { started });
}

/** The offset of the last `count` lines. It reads backwards, so a large log costs no more than a small one. */
async function startOfTail(read: (offset: number) => Promise<OutputOf<'readOutput'>>, count: number): Promise<number> {
  const { size } = await read(Number.MAX_SAFE_INTEGER);
  let wanted = count;
  // A newline at the very end begins no line.
  for (let end = size - 1; end > 0 && wanted > 0;) {
    const start = Math.max(0, end - limits.outputChunkBytes);
    const bytes = Buffer.from((await read(start)).data, 'base64');
    for (let at = end - start - 1; at >= 0; at--) if (bytes[at] === 10 && --wanted === 0) return start + at + 1;
    end = start;
  }
  return count === 0 ? size : 0;
}

/** One attempt's output, as far as it had got at the first read. */
export async function* readLogs(invoke: Invoke, id: string, options: LogOptions): AsyncGenerator<Uint8Array> {
  const { stream, tail } = options;
  let { attempt } = options;
  async function read(offset: number): Promise<OutputOf<'readOutput'>> {
    const chunk = await invoke('readOutput', { id, attempt, offset, stream }, options);
    ({ attempt } = chunk);
    return chunk;
  }
  let offset = tail === undefined ? 0 : await startOfTail(read, tail);
  const first = await read(offset);
  let { data } = first;
  while (data !== '') {
    const bytes = Buffer.from(data, 'base64');
    yield bytes;
    offset += bytes.length;
    if (offset >= first.size) return;
    ({ data } = await read(offset));
  }
}

export async function* followLogs(invoke: Invoke, id: string, options: LogOptions): AsyncGenerator<Uint8Array> {
  const look = (waitMs: number): Promise<Job> => invoke('awaitJob', { id, waitMs }, options, Infinity);
  const pollMs = slowingPolls();
  let job = await look(0);
  // A job that has yet to start is shown from its first byte.
  let tail = job.state === 'pending' && (options.attempt ?? job.attempt) === job.attempt ? undefined : options.tail;
  for (let attempt = options.attempt ?? job.attempt; ; attempt += 1) {
    const isOver = (): boolean => job.attempt > attempt || hasEnded(job.state);
    if (job.attempt === attempt) {
      while (job.state === 'pending' && job.attempt === attempt) job = await look(pollMs());
      // Cancelled while it waited, so this attempt was never made.
      if (job.attempt < attempt) return;
    }

    const read = (offset: number): Promise<OutputOf<'readOutput'>> =>
      invoke('readOutput', { id, attempt, offset, stream: options.stream }, options, outputRetryMs);
    for (let offset = 0; ;) {
      let chunk: OutputOf<'readOutput'>;
      try {
        if (tail !== undefined) offset = await startOfTail(read, tail);
        tail = undefined;
        chunk = await read(offset);
      } catch (error) {
        if (!(error instanceof XceError) || error.code === 'aborted') throw error;
        if (!error.retriable && error.code !== 'not_found') throw error;
        job = await look(0);
        if (error.code === 'not_found') {
          // The job is there, so if it has made this attempt, what is missing is the worker.
          if (job.attempt < attempt) throw error;
        } else if (error.code !== 'worker_unreachable' || !isOver()) continue;
        else if (job.attempt <= attempt) throw error;
        options.onOutputGone?.(attempt, error);
        tail = undefined;
        break;
      }
      const bytes = Buffer.from(chunk.data, 'base64');
      if (bytes.length > 0) yield bytes;
      offset += bytes.length;
      if (bytes.length > 0 && offset < chunk.size) continue;
      if (chunk.ended) break;
      // A cancelled job still writes while it is being stopped, and a look at one returns at once.
      if (isOver()) await new Promise((resolve) => setTimeout(resolve, pollMs()));
      job = await look(pollMs());
    }

    job = await look(0);
    while (!isOver()) job = await look(pollMs());
    if (job.attempt <= attempt) return;
  }
}
