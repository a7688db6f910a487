import { existsSync, rmSync, writeFileSync } from 'node:fs';
import type { Logger } from '../../ports/logger.js';
import { messageOf } from '../../protocol/errors.js';
import type { Usage } from '../../protocol/jobs.js';
import type { OutputChunk, OutputRequest } from '../../protocol/output.js';
import { refuse, succeed, type Reply } from '../../protocol/result.js';
import type { Signal } from '../../protocol/signals.js';
import type { StepAnswer, StepCall } from '../../protocol/steps.js';
import type { AttemptKey, Launch } from '../../protocol/worker-messages.js';
import { attemptName, launchFailed, lost, type RecordedLimits, type RunEvents, type Runner } from '../core/runner.js';
import type { AttemptNews, FromKeeper, KeeperSettings, Question, Start } from '../keeper/messages.js';
import { pathsOf } from '../keeper/paths.js';
import { explaining } from './errno.js';
import { KeeperLink } from './keeper-link.js';
import { OutputStore, type LogBounds } from './output-store.js';

/** More than the last block of a file could still take on a full disk. */
const probeBytes = 64 * 1024;
const tidyAfterMs = 50;

interface RunnerSettings extends KeeperSettings {
  readonly dataDir: string;
  readonly keeperProgram: string;
  readonly keptLogs: LogBounds;
  /** Every attempt on record was accepted in this directory during this boot, so its status file cannot have been lost. */
  readonly isSameHome: boolean;
  complete(launch: Launch): Start;
}

interface Followed {
  readonly key: AttemptKey;
  readonly events: RunEvents;
  /** Set until a keeper has been sent it. */
  unsent?: Launch;
  /** Set for an adopted attempt. */
  limits?: RecordedLimits;
  hasStarted?: true;
  hasExceeded?: true;
  stop?: { readonly warns?: boolean };
  usage?: Usage;
}

/** Runs attempts as real processes, by way of the keeper. */
export class KeeperRunner implements Runner {
  private readonly link: KeeperLink;
  private readonly outputs: OutputStore;
  private readonly followed = new Map<string, Followed>();
  /** What the keeper has said of attempts that are not followed yet. Undefined once the worker has taken over. */
  private unclaimed: Map<string, AttemptNews> | undefined = new Map();
  private readonly questions = new Map<number, Reply<unknown>>();
  private readonly discarded: AttemptKey[] = [];
  private tidyTimer: NodeJS.Timeout | undefined;
  private nextRequest = 1;
  private fault: string | null = null;

  constructor(
    private readonly settings: RunnerSettings,
    private readonly logger: Logger,
  ) {
    this.outputs = new OutputStore(settings.dataDir, settings.keptLogs);
    this.link = new KeeperLink(settings.dataDir, settings.keeperProgram, {
      onMessage: (message) => this.receive(message),
      onLoss: () => this.onLoss(),
      onFailure: (reason) => this.onFailure(reason),
    });
  }

  /** Learns from the keeper what has become of the attempts on record, and has it drop all others. */
  async open(onRecord: ReadonlyMap<string, unknown>): Promise<void> {
    await this.link.open();
    for (const [name, { key }] of this.unclaimed ?? [])
      if (!onRecord.has(name)) this.link.send({ type: 'forget', key });
    this.tolerate('prune old logs', () => this.outputs.retireAllBut(onRecord));
  }

  /** Every attempt on record has been adopted. */
  takeOver(): void {
    this.unclaimed = undefined;
  }

  /** Leaves the jobs running. */
  close(): Promise<void> {
    this.tidy();
    return this.link.close();
  }

  start(launch: Launch, events: RunEvents): void {
    const followed = { key: { id: launch.id, attempt: launch.attempt }, events, unsent: launch };
    this.followed.set(attemptName(launch), followed);
    if (this.link.isConnected) this.brief(followed);
  }

  check(launch: Launch, answer: (problem: string | null) => void): void {
    this.ask({ type: 'check', start: this.settings.complete(launch) }, (result) =>
      answer(result.ok ? null : result.error.message),
    );
  }

  probe(): void {
    const { dataDir } = this.settings;
    this.link.send({ type: 'probe' });
    for (const folder of [`${dataDir}/run`, `${dataDir}/output`]) {
      const path = `${folder}/probe`;
      try {
        explaining(`write in ${folder}`, () => writeFileSync(path, Buffer.alloc(probeBytes), { mode: 0o600 }));
      } finally {
        this.tolerate('remove a file', () => rmSync(path, { force: true }));
      }
    }
    if (this.fault !== null) throw new Error(this.fault);
  }

  adopt(key: AttemptKey, events: RunEvents, limits: RecordedLimits): boolean {
    const news = this.unclaimed?.get(attemptName(key));
    if (!news && this.settings.isSameHome) return false;
    const followed = { key, events, limits };
    this.followed.set(attemptName(key), followed);
    this.brief(followed);
    this.hear(
      news ?? { key, hasStarted: false, end: lost(key, 'the worker restarted and found no process and no result') },
    );
    return true;
  }

  stop(key: AttemptKey, warns?: boolean): void {
    const followed = this.followed.get(attemptName(key));
    if (followed) followed.stop ??= { warns };
    this.link.send({ type: 'stop', key, warns });
  }

  signal(key: AttemptKey, number: number, signal: Signal): void {
    this.link.send({ type: 'signal', key, number, signal });
  }

  callStep(key: AttemptKey, call: StepCall, answer: (answer: StepAnswer | undefined) => void): void {
    this.ask({ type: 'step', key, call }, (result) =>
      answer(result.ok ? (result.value as StepAnswer | undefined) : undefined),
    );
  }

  countSilence(elapsedMs: number): void {
    this.link.send({ type: 'silence', elapsedMs });
  }

  changeTimeLimit(key: AttemptKey, timeLimitMs: number | null): void {
    const followed = this.followed.get(attemptName(key));
    if (followed?.unsent) followed.unsent = { ...followed.unsent, timeLimitMs: timeLimitMs ?? undefined };
    if (followed?.limits) followed.limits = { ...followed.limits, timeLimitMs: timeLimitMs ?? undefined };
    this.link.send({ type: 'timeLimit', key, timeLimitMs });
  }

  usage(key: AttemptKey): Usage | undefined {
    return this.followed.get(attemptName(key))?.usage;
  }

  readOutput({ offset, stream = 'stdout', ...key }: OutputRequest, reply: Reply<OutputChunk | undefined>): void {
    if (existsSync(pathsOf(this.settings.dataDir, key).places[stream]))
      return this.ask({ type: 'read', key, stream, offset }, reply as Reply<unknown>);
    try {
      reply(succeed(stream === 'stdout' ? this.outputs.read(key, offset) : undefined));
    } catch (error) {
      reply(refuse('not_found', messageOf(error)));
    }
  }

  /** Put off, since the launches that take the attempt's place are usually right behind. */
  discard(key: AttemptKey): void {
    this.discarded.push(key);
    this.tidyTimer ??= setTimeout(() => this.tidy(), tidyAfterMs);
  }

  private tidy(): void {
    clearTimeout(this.tidyTimer);
    this.tidyTimer = undefined;
    for (const key of this.discarded.splice(0)) {
      this.link.send({ type: 'forget', key });
      this.tolerate('prune old logs', () => this.outputs.retire(key));
    }
  }

  /** Tells a keeper all that it may not have heard about an attempt. */
  private brief(followed: Followed): void {
    const { key, unsent, limits, stop } = followed;
    followed.unsent = undefined;
    if (unsent) this.link.send({ type: 'start', start: this.settings.complete(unsent) });
    if (limits) this.link.send({ type: 'limits', key, limits });
    if (stop) this.link.send({ type: 'stop', key, ...stop });
  }

  private receive(message: FromKeeper): void {
    switch (message.type) {
      case 'hello':
        return this.greet(message.attempts);
      case 'news':
        return this.hear(message);
      case 'health':
        this.fault = message.fault;
        return;
      case 'answer': {
        const { request, result, problem } = message;
        this.questions.get(request)?.(problem === undefined ? succeed(result) : refuse('not_found', problem));
        return void this.questions.delete(request);
      }
      case 'warning':
        return this.logger.warn({}, `the keeper ${message.message}`);
    }
  }

  private greet(attempts: readonly AttemptNews[]): void {
    const { graceMs, offeredCpus, cgroupTree } = this.settings;
    const known = new Set(attempts.map(({ key }) => attemptName(key)));
    this.fault = null;
    this.link.send({ type: 'settings', settings: { graceMs, offeredCpus, cgroupTree } });
    for (const [name, followed] of this.followed) {
      const { key, unsent, hasStarted } = followed;
      if (unsent || known.has(name)) this.brief(followed);
      else if (hasStarted) this.hear({ key, hasStarted, end: lost(key, 'its keeper died, and left no record of it') });
      else this.hear({ key, hasStarted: false, end: launchFailed(key, 'the keeper died before it started the job') });
    }
    for (const news of attempts) this.hear(news);
  }

  private hear(news: Omit<AttemptNews, 'usage'> & { usage?: Usage }): void {
    const name = attemptName(news.key);
    const followed = this.followed.get(name);
    if (!followed) return void this.unclaimed?.set(name, news as AttemptNews);
    if (news.hasStarted && !followed.hasStarted) {
      followed.hasStarted = true;
      followed.events.onStart();
    }
    if (news.hasStarted) followed.usage = news.usage;
    if (news.exceeded && !news.end && !followed.hasExceeded) {
      followed.hasExceeded = true;
      followed.events.onExceeded(news.exceeded);
    }
    if (!news.end || !this.followed.delete(name)) return;
    followed.events.onEnd(news.end);
    // Nothing is left to do but to wait for the leader. The report goes first.
    if (this.followed.size === 0 && this.discarded.length > 0) setImmediate(() => this.tidy());
  }

  private ask(question: Question, reply: Reply<unknown>): void {
    if (!this.link.isConnected) return reply(refuse('not_found', this.fault ?? "the worker's keeper is restarting"));
    this.questions.set(this.nextRequest, reply);
    this.link.send({ ...question, request: this.nextRequest++ });
  }

  private onLoss(): void {
    this.logger.error({}, 'the keeper has died; starting another, which kills what it left running');
    for (const reply of this.questions.values()) reply(refuse('not_found', "the worker's keeper has died"));
    this.questions.clear();
  }

  private onFailure(reason: string): void {
    this.fault = reason;
    for (const { key, unsent } of this.followed.values())
      if (unsent) this.hear({ key, hasStarted: false, end: launchFailed(key, reason) });
  }

  private tolerate(what: string, action: () => void): void {
    try {
      action();
    } catch (error) {
      this.logger.warn({ err: error }, `could not ${what}`);
    }
  }
}
