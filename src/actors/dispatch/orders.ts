import { deriveJobToken } from '../../protocol/credentials.js';
import type { AttemptKey, ToWorker, WorkerHello } from '../../protocol/worker-messages.js';
import type { HeldAttempt } from '../../state/indexes/loads.js';
import { launchOf, textOf } from '../../state/launch.js';
import type { Attempt, JobRow } from '../../state/rows.js';
import type { DispatchContext } from './context.js';

const mebibyte = 1024 * 1024;
/** How much is sent to one worker before other work gets a turn. */
const maxOrdersAtOnce = 64;
const maxCharactersAtOnce = mebibyte / 4;
/** Launches that a worker has not answered yet. It starts them one by one, and must find time for heartbeats. */
const maxOpenLaunches = 64;
const maxOpenCharacters = 2 * mebibyte;
/** The limit on unanswered launches across all workers, which bounds our send buffers. Small launches are exempt. */
const maxOpenCharactersInAll = 32 * mebibyte;
const smallLaunchCharacters = 16 * 1024;
/** Limits on a worker's cache of job texts (command, script, directory, environment), which an array's tasks share. */
const maxKeptTexts = 256;
const maxKeptCharacters = 16 * mebibyte;

/** What a worker has been told of an attempt. After a new connection only the attempt is known. */
interface Told {
  readonly attempt: number;
  readonly isKilled?: true;
  readonly timeLimitMs?: number | null;
  /** The number of the last signal. */
  readonly signals?: number;
}

/** Counts the unanswered launches of all workers together, against `maxOpenCharactersInAll`. */
export class LaunchWindow {
  private openCharacters = 0;
  private readonly waiting = new Set<Orders>();

  /** If the window is full, `orders` joins the waiters, and is woken when there is room. */
  hasRoomFor(orders: Orders): boolean {
    if (this.openCharacters < maxOpenCharactersInAll) return true;
    this.waiting.add(orders);
    return false;
  }

  count(characters: number): void {
    this.openCharacters += characters;
  }

  /** Wakes the first waiter. That one calls this again after its turn, so waiters wake one by one while room lasts. */
  wakeNext(): void {
    const [first] = this.waiting;
    if (first && this.openCharacters < maxOpenCharactersInAll && this.waiting.delete(first)) first.wake();
  }

  forget(orders: Orders): void {
    this.waiting.delete(orders);
  }
}

/** Sends one worker the launches, kills, signals and time limits that the applied state calls for, a few at a time. */
export class Orders {
  /** By the id of each job or task that the worker holds. */
  private readonly told = new Map<string, Told>();
  /** The size of each launch whose start or end has not been applied. */
  private readonly open = new Map<string, number>();
  private openCharacters = 0;
  /** The size of each text that the worker keeps, by array, the least recently used first. */
  private readonly keptTexts = new Map<number, number>();
  private phase: 'unopened' | 'idle' | 'due' | 'closed' = 'unopened';
  private sentCharacters = 0;

  constructor(
    private readonly context: DispatchContext,
    private readonly window: LaunchWindow,
    private readonly hello: WorkerHello,
    private readonly transmit: (text: string) => void,
  ) {}

  /** Kills attempts in the worker's hello that the state does not assign to it. Nothing is sent before this call. */
  begin(): void {
    const held = this.held();
    for (const { id, attempt } of this.hello.attempts) {
      if (held.get(id)?.attempt.number === attempt) this.told.set(id, { attempt });
      else this.context.slices.add(() => this.send({ type: 'kill', id, attempt }));
    }
    this.phase = 'idle';
    this.wake();
  }

  wake(): void {
    if (this.phase !== 'idle') return;
    this.phase = 'due';
    this.context.slices.add(() => {
      if (this.phase === 'due') {
        this.phase = 'idle';
        this.forgetAnswered();
        if (!this.sendSome()) this.wake();
      }
      this.window.wakeNext();
    });
  }

  /** The worker has taken these launches in, so they no longer hold back others. */
  noteLaunching(attempts: readonly AttemptKey[]): void {
    for (const { id, attempt } of attempts) if (this.told.get(id)?.attempt === attempt) this.countAnswered(id);
    this.wake();
  }

  close(): void {
    const { window } = this;
    this.phase = 'closed';
    window.count(-this.openCharacters);
    window.forget(this);
    window.wakeNext();
  }

  private forgetAnswered(): void {
    const held = this.held();
    for (const [id, { attempt }] of this.told) if (held.get(id)?.attempt.number !== attempt) this.told.delete(id);
    for (const id of this.open.keys())
      if (!this.told.has(id) || held.get(id)?.allocation.seen !== 'placed') this.countAnswered(id);
  }

  private countAnswered(id: string): void {
    this.countOpen(-(this.open.get(id) ?? 0));
    this.open.delete(id);
  }

  /** False if it stopped only to let others have a turn. */
  private sendSome(): boolean {
    let orders = 0;
    this.sentCharacters = 0;
    for (const [id, held] of this.held()) {
      if (orders === maxOrdersAtOnce || this.sentCharacters >= maxCharactersAtOnce) return false;
      const { attempt, allocation, isWanted } = held;
      const told = this.told.get(id);
      const before = this.sentCharacters;
      // A signal can still reach a job in its grace.
      if (told && attempt.signals && allocation.seen === 'running') this.signal(id, attempt, told);
      if (told?.isKilled) continue;
      // An attempt that has started and that the worker has forgotten is killed too, which has it reported as lost.
      if (!isWanted || (!told && allocation.seen === 'running')) this.kill(id, attempt);
      else if (!told) this.maybeLaunch(id, held);
      else if (told.timeLimitMs !== attempt.timeLimitMs) this.limit(id, attempt);
      if (this.sentCharacters > before) orders++;
    }
    return true;
  }

  private maybeLaunch(id: string, { attempt, nodeRank }: HeldAttempt): void {
    // The command must find all its workers ready, and must not have run if one of them cannot launch.
    if (nodeRank === 0 && attempt.allocations?.some(({ seen }, rank) => rank > 0 && seen !== 'running')) return;
    const { window } = this;
    const { state, settings, term } = this.context;
    if (this.open.size >= maxOpenLaunches || this.openCharacters >= maxOpenCharacters) return;
    const job = state.job(id);
    if (!job || (this.isLarge(job.row) && !window.hasRoomFor(this))) return;
    const { row } = job;
    const before = this.sentCharacters;
    const claim = { id, attempt: attempt.number, lsn: state.appliedLsn };
    const launch = {
      ...launchOf(job, attempt, nodeRank),
      token: deriveJobToken(settings.secret, term.clusterId, claim),
    };
    if (job.parent && this.hello.versions.max >= 2) {
      this.keepText(row);
      this.send({ type: 'launch', launch, textOf: row.id });
    } else {
      this.send({ type: 'launch', launch: { ...launch, ...textOf(state, row) } });
    }
    this.told.set(id, { attempt: attempt.number, timeLimitMs: attempt.timeLimitMs });
    this.open.set(id, this.sentCharacters - before);
    this.countOpen(this.sentCharacters - before);
  }

  /** Whether a launch is large. It overestimates, by counting all of an array's lines and any base environment. */
  private isLarge({ id, environment = '' }: JobRow): boolean {
    const { jobs, environments } = this.context.state;
    if (this.keptTexts.has(id)) return false;
    const own = jobs.lengthOf(id) + environments.lengthOf(environment);
    return (
      own > smallLaunchCharacters ||
      environments.lengthOf(environments.get(environment)?.base ?? '') > smallLaunchCharacters
    );
  }

  private keepText(row: JobRow): void {
    const { keptTexts } = this;
    const kept = keptTexts.get(row.id);
    if (kept !== undefined && keptTexts.delete(row.id)) return void keptTexts.set(row.id, kept);
    let keptCharacters = [...keptTexts.values()].reduce((sum, characters) => sum + characters, 0);
    const forget: number[] = [];
    for (const [job, characters] of keptTexts) {
      if (keptTexts.size < maxKeptTexts && keptCharacters < maxKeptCharacters) break;
      keptTexts.delete(job);
      keptCharacters -= characters;
      forget.push(job);
    }
    keptTexts.set(row.id, this.send({ type: 'jobText', job: row.id, text: textOf(this.context.state, row), forget }));
  }

  private limit(id: string, { number: attempt, timeLimitMs }: Attempt): void {
    this.told.set(id, { ...this.told.get(id), attempt, timeLimitMs });
    this.send({ type: 'timeLimit', id, attempt, timeLimitMs });
  }

  private signal(id: string, { number: attempt, signals = [] }: Attempt, told: Told): void {
    for (const signal of signals.filter(({ number }) => number > (told.signals ?? 0))) {
      this.told.set(id, { ...told, signals: signal.number });
      this.send({ type: 'signal', id, attempt, ...signal });
    }
  }

  private kill(id: string, { number: attempt, stop }: Attempt): void {
    this.told.set(id, { ...this.told.get(id), attempt, isKilled: true });
    this.send({ type: 'kill', id, attempt, ...(stop?.state === 'preempting' && { warns: true }) });
  }

  private countOpen(characters: number): void {
    this.openCharacters += characters;
    this.window.count(characters);
  }

  private held(): ReadonlyMap<string, HeldAttempt> {
    return this.context.state.index.workers.get(this.hello.name)?.attempts ?? new Map();
  }

  /** Returns the length of the text sent. */
  private send(order: ToWorker): number {
    const text = JSON.stringify(order);
    this.transmit(text);
    this.sentCharacters += text.length;
    return text.length;
  }
}
