import { mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import type { Cancel, Clock } from '../../ports/clock.js';
import { messageOf } from '../../protocol/errors.js';
import { stepSocketFolder } from '../../protocol/step-socket.js';
import type { AttemptKey } from '../../protocol/worker-messages.js';
import { attemptName, isHolder } from '../core/runner.js';
import { Steps } from '../core/steps.js';
import { ErrandPool } from '../errands/pool.js';
import { allowedCpus, setUmask } from '../system/libc.js';
import { firstMarkOf, killMarked } from '../system/marks.js';
import type { Attempt } from './attempt.js';
import { Children } from './children.js';
import { subjectOf, type Launcher } from './first-process.js';
import { InheritedAttempt } from './inherited-attempt.js';
import type { AttemptNews, FromKeeper, KeeperSettings, Question, Start, ToKeeper } from './messages.js';
import { OwnAttempt } from './own-attempt.js';
import { keyOfFile, pathsOf, removeRunFile } from './paths.js';
import { SpareFiles } from './spare-files.js';
import { readStatus } from './status-file.js';

const questionTimeoutMs = 5000;
const reapAgainMs = 100;
/** Launches that follow each other more closely than this are worth gathering the news of. */
const rushMs = 100;

/** Whichever worker is connected, if any. */
export interface Audience {
  send(message: FromKeeper): void;
  /** It has not read all that it was sent. */
  isBehind(): boolean;
  /** An attempt has ended. */
  onEnd(): void;
}

/** Starts, limits and reaps every job of one data directory, and keeps each result until the worker has passed it on. */
export class Keeper implements Launcher {
  readonly errands: ErrandPool;
  readonly children: Children;
  readonly spares: SpareFiles;
  readonly steps: Steps;
  readonly umask = setUmask(0);
  settings: KeeperSettings = { graceMs: 0, offeredCpus: Infinity, cgroupTree: undefined };
  private readonly attempts = new Map<string, Attempt>();
  /** Attempts that are to be forgotten once they have ended. */
  private readonly unwanted = new Set<Attempt>();
  private readonly cpus = allowedCpus();
  private lastStartAt = -Infinity;
  private cancelReap: Cancel | undefined;
  private probing: Promise<void> | undefined;

  /** Only while it holds the directory's keeper lock. Throws if it finds a file of a newer release. */
  constructor(
    readonly dataDir: string,
    errandProgram: string,
    readonly clock: Clock,
    private readonly audience: Audience,
  ) {
    const firstMark = firstMarkOf(dataDir);
    this.spares = new SpareFiles(`${dataDir}/spare`);
    this.errands = new ErrandPool(errandProgram, clock);
    this.children = new Children(firstMark, this.errands, (message) => this.warn(message));
    this.steps = new Steps(clock);
    this.inherit();
    // Whatever has one of our marks already was left by a keeper that died.
    killMarked(firstMark);
    process.on('SIGCHLD', () => this.reap());
  }

  /** Nothing runs, and every result is on disk. */
  get isIdle(): boolean {
    return [...this.attempts.values()].every(({ isEndSaved }) => isEndSaved);
  }

  /** The caller of a step has yet to take the last of it. */
  get hasSteps(): boolean {
    return !this.steps.isEmpty;
  }

  news(): AttemptNews[] {
    return [...this.attempts.values()].map(({ news }) => news);
  }

  /** Each worker numbers its own questions, so `reply` must reach none but the one that asks. */
  obey(order: ToKeeper, reply: (message: FromKeeper) => void): void {
    const attempt = 'key' in order ? this.attempts.get(attemptName(order.key)) : undefined;
    switch (order.type) {
      case 'settings':
        this.settings = order.settings;
        for (const each of this.attempts.values()) if (each instanceof OwnAttempt) each.renewLimits();
        return;
      case 'start':
        return this.start(order.start);
      case 'limits':
        return attempt instanceof InheritedAttempt ? attempt.holdTo(order.limits) : undefined;
      case 'timeLimit':
        return attempt?.limitTime(order.timeLimitMs);
      case 'stop':
        return attempt?.stop(order.warns);
      case 'signal':
        return attempt?.signal(order.number, order.signal);
      case 'silence':
        return this.steps.countSilence(order.elapsedMs);
      case 'step':
        return this.steps.call(order.key, order.call, (result) =>
          reply({ type: 'answer', request: order.request, result }),
        );
      case 'forget':
        return attempt && this.forget(attempt);
      case 'probe':
        return void this.probe();
      default:
        this.answer(order).then(
          (result) => reply({ type: 'answer', request: order.request, result }),
          (error: unknown) => reply({ type: 'answer', request: order.request, problem: messageOf(error) }),
        );
    }
  }

  tell(attempt: Attempt, change: 'state' | 'usage'): void {
    if (change === 'state' || !this.audience.isBehind()) this.audience.send({ type: 'news', ...attempt.news });
    if (!attempt.end) return;
    this.steps.close(attempt.key);
    if (this.unwanted.delete(attempt)) this.forget(attempt);
    this.audience.onEnd();
  }

  warn(message: string): void {
    if (!this.audience.isBehind()) this.audience.send({ type: 'warning', message });
  }

  probe(): Promise<void> {
    return (this.probing ??= this.errands
      .run('probe', null, { subject: 'probe', timeoutMs: questionTimeoutMs })
      .result.then(() => null, messageOf)
      .then((fault) => {
        this.probing = undefined;
        this.audience.send({ type: 'health', fault });
      }));
  }

  private inherit(): void {
    const folder = `${this.dataDir}/run`;
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    const keys = readdirSync(folder).flatMap((file) => (file.endsWith('.status') ? (keyOfFile(file) ?? []) : []));
    const found = keys.map((key) => ({ key, status: readStatus(this.dataDir, key) }));
    for (const { key, status } of found) this.add(new InheritedAttempt(key, this, status));
    for (const key of readdirSync(folder).flatMap((file) => keyOfFile(file) ?? []))
      if (!this.attempts.has(attemptName(key))) this.removeFiles(key);
  }

  private start(start: Start): void {
    const { launch } = start;
    if (this.attempts.has(attemptName(launch))) return;
    const now = this.clock.monotonic();
    const isPrompt = isHolder(launch) || now - this.lastStartAt > rushMs;
    this.lastStartAt = now;
    this.add(new OwnAttempt(start, this, this.freeCpus(launch.cpus), isPrompt));
  }

  private add(attempt: Attempt): void {
    this.attempts.set(attemptName(attempt.key), attempt);
    if (!attempt.end) this.steps.open(attempt.key, attempt);
  }

  /** Undefined if jobs are not pinned, as when the worker offers more CPUs than it has. */
  private freeCpus(count: number | undefined): number[] | undefined {
    if (count === undefined || this.settings.offeredCpus > this.cpus.length) return undefined;
    const running = [...this.attempts.values()].filter(({ end }) => !end);
    const taken = new Set(running.flatMap((attempt) => (attempt instanceof OwnAttempt && attempt.pinnedTo) || []));
    const free = this.cpus.filter((cpu) => !taken.has(cpu));
    return free.length >= count ? free.slice(0, count) : undefined;
  }

  private forget(attempt: Attempt): void {
    if (attempt.end) {
      this.attempts.delete(attemptName(attempt.key));
      return this.removeFiles(attempt.key, attempt.mayHaveMoreFiles);
    }
    this.unwanted.add(attempt);
    attempt.stop();
  }

  private removeFiles(key: AttemptKey, mayHaveMore = true): void {
    const { folder, script, copyNote, login, status } = pathsOf(this.dataDir, key);
    try {
      if (mayHaveMore) for (const path of [folder, script, copyNote, stepSocketFolder(login)]) removeRunFile(path);
      for (const path of [login, status]) this.spares.takeBack(path);
    } catch (error) {
      this.warn(`could not remove the files of attempt ${attemptName(key)}: ${messageOf(error)}`);
    }
  }

  private async answer(question: Exclude<Question, { type: 'step' }>): Promise<unknown> {
    const timeoutMs = questionTimeoutMs;
    if (question.type === 'check')
      return this.errands.run('check', question.start, { subject: subjectOf(question.start.launch), timeoutMs }).result;
    const notePath = pathsOf(this.dataDir, question.key).places[question.stream];
    const { path } = JSON.parse(readFileSync(notePath, 'utf8')) as { path: string };
    return this.errands.run('read', { notePath, offset: question.offset }, { subject: dirname(path), timeoutMs })
      .result;
  }

  private reap(): void {
    try {
      this.children.reapAll();
    } catch (error) {
      this.warn(`could not reap: ${messageOf(error)}`);
      this.cancelReap?.();
      this.cancelReap = this.clock.after(reapAgainMs, () => this.reap());
    }
  }
}
