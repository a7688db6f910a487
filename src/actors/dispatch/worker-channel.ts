import type { Cancel } from '../../ports/clock.js';
import type { Connection } from '../../ports/network.js';
import { limits } from '../../protocol/limits.js';
import type { OutputChunk, OutputRequest } from '../../protocol/output.js';
import { refuse, type Reply, type Result, succeed } from '../../protocol/result.js';
import type { StepAnswer, StepCall } from '../../protocol/steps.js';
import type {
  AttemptKey,
  FromWorker,
  Launch,
  ToWorker,
  WorkerFact,
  WorkerHello,
} from '../../protocol/worker-messages.js';
import type { Fact } from '../../state/entries.js';
import { withinLevel } from '../../state/levels.js';
import type { DispatchContext } from './context.js';
import type { FailedLaunch } from './failed-launches.js';
import { type LaunchWindow, Orders } from './orders.js';

const maxOutputReads = 64;
const outputTimeoutMs = 5000;
const maxChecks = 1024;
const checkTimeoutMs = 1000;
const maxStepCalls = 4096;
/** Of the calls that a worker has not answered, which bounds our send buffer. */
const maxStepCallCharacters = 16 * 1024 * 1024;

export function tellWorker(connection: Connection, message: ToWorker): void {
  connection.send(JSON.stringify(message));
}

/** What the connections to all workers share. */
export interface WorkerAffairs {
  readonly window: LaunchWindow;
  /** The worker has said why it cannot launch anything, or with null that it can. */
  noteFault(worker: string, fault: string | null): void;
  /** These ends are being appended, in place of any that were named before. */
  noteSucceeding(worker: string, attempts: readonly AttemptKey[]): void;
  /** Says whether the job may move to another worker. */
  judge(worker: string, failure: FailedLaunch, decide: (moves: boolean) => void): void;
}

/** Questions that a worker has not answered yet. */
class Questions<Answer> {
  private readonly open = new Map<number, { readonly reply: Reply<Answer>; readonly cancelTimeout: Cancel }>();
  private next = 1;

  constructor(
    private readonly context: DispatchContext,
    private readonly timeoutMs: number,
    private readonly silence: string,
  ) {}

  get size(): number {
    return this.open.size;
  }

  /** Returns the number that the answer will carry. */
  add(reply: Reply<Answer>): number {
    const number = this.next++;
    this.open.set(number, {
      reply,
      cancelTimeout: this.context.clock.after(this.timeoutMs, () => this.giveUp(number)),
    });
    return number;
  }

  answer(number: number, result: Result<Answer>): void {
    const question = this.open.get(number);
    this.open.delete(number);
    question?.cancelTimeout();
    if (question) this.context.term.scope.answer(question.reply, result);
  }

  giveUpAll(): void {
    for (const number of this.open.keys()) this.giveUp(number);
  }

  private giveUp(number: number): void {
    this.answer(number, refuse('worker_unreachable', this.silence));
  }
}

/** What passes between the leader and a worker over one connection. */
export class WorkerChannel {
  readonly orders: Orders;
  private readonly outputReads: Questions<OutputChunk>;
  private readonly checks: Questions<string | null>;
  private readonly stepCalls: Questions<StepAnswer | undefined>;
  private stepCallCharacters = 0;
  private isReportOpen = false;
  private isClosed = false;
  private toldAddresses = '';

  constructor(
    private readonly context: DispatchContext,
    private readonly affairs: WorkerAffairs,
    readonly hello: WorkerHello,
    readonly connection: Connection,
  ) {
    this.orders = new Orders(context, affairs.window, hello, (text) => connection.send(text));
    const silence = `the worker ${hello.name}, which has the output, does not answer`;
    this.outputReads = new Questions(context, outputTimeoutMs, silence);
    this.checks = new Questions(context, checkTimeoutMs, `the worker ${hello.name} does not answer`);
    this.stepCalls = new Questions(
      context,
      limits.longPollMs + outputTimeoutMs,
      `the worker ${hello.name} does not answer`,
    );
    affairs.noteFault(hello.name, hello.fault ?? null);
  }

  send(message: ToWorker): void {
    tellWorker(this.connection, message);
  }

  sendHeartbeat(): void {
    const addresses = this.context.term.memberAddresses();
    this.send(addresses.join() === this.toldAddresses ? { type: 'heartbeat' } : { type: 'controllers', addresses });
    this.toldAddresses = addresses.join();
  }

  /** Returns what is wrong with the message, if anything is. */
  receive(message: FromWorker): string | undefined {
    switch (message.type) {
      case 'hello':
        return 'it said hello twice';
      case 'report':
        if (this.isReportOpen) return 'it sent a report before the last was applied';
        this.judgeReport(message.facts);
        break;
      case 'health':
        this.affairs.noteFault(this.hello.name, message.fault);
        break;
      case 'launching':
        this.orders.noteLaunching(message.attempts);
        break;
      case 'checked':
        this.checks.answer(message.request, succeed(message.problem));
        break;
      case 'stepAnswer':
        this.stepCalls.answer(message.request, succeed(message.answer));
        break;
      case 'output':
        this.outputReads.answer(message.request, succeed(message.chunk));
        break;
      case 'noOutput':
        this.outputReads.answer(message.request, refuse('not_found', message.reason));
        break;
      case 'heartbeat':
    }
    return undefined;
  }

  readOutput(request: OutputRequest, reply: Reply<OutputChunk>): void {
    if (this.outputReads.size >= maxOutputReads) {
      return reply(refuse('too_many_requests', `${maxOutputReads} reads of output are waiting for ${this.hello.name}`));
    }
    this.send({ type: 'readOutput', request: this.outputReads.add(reply), ...request });
  }

  /** Replies with undefined if the worker has no such step, and cannot start it. */
  callStep(key: AttemptKey, call: StepCall, reply: Reply<StepAnswer | undefined>): void {
    const { name, versions } = this.hello;
    if (versions.max < 2) return reply(succeed(undefined));
    if (this.stepCalls.size >= maxStepCalls || this.stepCallCharacters >= maxStepCallCharacters)
      return reply(refuse('too_many_requests', `too many calls of steps are waiting for ${name}`));
    const request = this.stepCalls.add((result) => {
      this.stepCallCharacters -= text.length;
      reply(result);
    });
    const text = JSON.stringify({ type: 'callStep', request, ...key, call } satisfies ToWorker);
    this.stepCallCharacters += text.length;
    this.connection.send(text);
  }

  /** Replies with why the worker could not launch that, or with null if it could. */
  check(launch: Launch, reply: Reply<string | null>): void {
    if (this.hello.versions.max < 2 || this.checks.size >= maxChecks)
      return reply(refuse('worker_unreachable', `the worker ${this.hello.name} cannot be asked`));
    this.send({ type: 'check', request: this.checks.add(reply), launch });
  }

  close(reason: string): void {
    this.isClosed = true;
    this.connection.close(reason);
    this.orders.close();
    this.outputReads.giveUpAll();
    this.checks.giveUpAll();
    this.stepCalls.giveUpAll();
    this.affairs.noteFault(this.hello.name, null);
  }

  /** A report is appended whole and in order, so it waits until each of its failed launches has been judged. */
  private judgeReport(facts: readonly WorkerFact[]): void {
    const failures = facts.filter(
      (fact): fact is FailedLaunch => fact.type === 'jobFail' && fact.reason === 'launch-failed',
    );
    const moving = new Set<WorkerFact>();
    let unjudged = failures.length;
    this.isReportOpen = true;
    if (unjudged === 0) return this.appendReport(facts, moving);
    for (const failure of failures) {
      this.affairs.judge(this.hello.name, failure, (moves) => {
        if (moves) moving.add(failure);
        // If the connection has closed, drop the report: the next connection may launch that attempt after all.
        if (--unjudged === 0 && !this.isClosed) this.appendReport(facts, moving);
      });
    }
  }

  /** The worker may forget the facts once the last of them has been applied. */
  private appendReport(facts: readonly WorkerFact[], moving: ReadonlySet<WorkerFact>): void {
    const { name: worker, incarnation } = this.hello;
    const confirm = (): void => {
      this.isReportOpen = false;
      this.affairs.noteSucceeding(worker, []);
      this.send({ type: 'applied' });
      this.orders.wake();
    };
    // First, so that the scheduler's turn comes before the facts are sent to the followers.
    this.affairs.noteSucceeding(
      worker,
      facts.filter((fact) => fact.type === 'jobFinish' && fact.exitCode === 0 && !fact.exceeded),
    );
    for (const fact of facts) {
      const verdict = fact.type === 'jobFail' && { isHopeless: undefined, moves: moving.has(fact) || undefined };
      // Not a spread, which V8 makes far slower for objects of several shapes.
      const entry = withinLevel(
        Object.assign({}, fact, { worker, incarnation }, verdict) as Fact,
        this.context.state.level,
      );
      this.context.propose(entry, fact === facts.at(-1) ? confirm : undefined);
    }
  }
}
