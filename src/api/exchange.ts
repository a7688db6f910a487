import type { Controller } from '../actors/controller.js';
import type { Cancel } from '../ports/clock.js';
import type { Logger } from '../ports/logger.js';
import type { Random } from '../ports/random.js';
import { refuse, succeed, type Reply, type Result } from '../protocol/result.js';
import type { Sliced } from '../protocol/sliced.js';
import type { Answer, Call, Caller } from './contract.js';
import type { LongPolls } from './long-polls.js';
import type { Party, Turns } from './turns.js';

export interface ServiceParts {
  readonly controller: Controller;
  readonly random: Random;
  readonly logger: Logger;
  readonly secret: string;
  readonly polls: LongPolls;
  readonly turns: Turns;
}

const tooManyPolls = refuse('too_many_requests', 'too many calls are waiting on this controller');

/** One call on its way through the service. */
export class Exchange implements Party {
  readonly controller: Controller;
  readonly caller: Caller;
  readonly owner: string;
  readonly connection: object;
  readonly key: string;
  /** The applied LSN when the call arrived. A watch starts after it, so it sees the effects of calls sent behind it. */
  readonly appliedOnArrival: number;
  private release: Cancel | undefined;
  private isCancelled = false;

  constructor(
    readonly parts: ServiceParts,
    readonly call: Call,
    readonly reply: Reply<Answer>,
  ) {
    this.controller = parts.controller;
    this.appliedOnArrival = this.controller.state.appliedLsn;
    this.caller = call.caller;
    this.owner = call.caller.owner;
    this.connection = call.connection;
    this.key = call.key ?? parts.random.id();
  }

  /** Whether the caller may see the environment, script and output of a job of `owner`'s. */
  maySeeInside(owner: string): boolean {
    return this.caller.role === 'admin' || this.owner === owner;
  }

  answer(result: Result<unknown>, isRepeat = false): void {
    this.reply(result.ok ? succeed({ output: result.value, isRepeat }) : result);
  }

  /** The next step, for when the one before has succeeded. A bug in it fails only this call. */
  onSuccess<Value>(step: (value: Value) => void): Reply<Value> {
    return (result) => {
      try {
        if (result.ok) step(result.value);
        else this.reply(result);
      } catch (error) {
        this.fail(error);
      }
    };
  }

  /** Goes on with `step` in this caller's turn, ahead of the calls that came later on its connection. */
  continueInTurn(step: () => void): void {
    this.parts.turns.takeNext(this, () => this.onSuccess(step)(succeed(undefined)));
  }

  /** Does `work` in this caller's turns, and goes on with what it made. */
  inSlices<Value>(work: Sliced<Value>, step: (value: Value) => void): void {
    const done = (value: Value): void => this.continueInTurn(() => step(value));
    this.parts.turns.finish(this, work, done, (error) => this.fail(error));
  }

  /** Runs `read` in this caller's turn, unless the node has been fenced by then. */
  readInTurn(read: () => void): void {
    this.parts.turns.take(this, () => this.controller.consensus.whenReadable(true, this.onSuccess(read)));
  }

  /** Calls `resume` once the topic comes up, or after `waitMs`. */
  hold(topic: string, waitMs: number, resume: () => void): void {
    const { polls } = this.parts;
    if (polls.isFull) return this.reply(tooManyPolls);
    this.release = polls.hold(topic, this.isCancelled ? 0 : waitMs, () => this.readInTurn(resume));
  }

  cancel(): void {
    this.isCancelled = true;
    this.release?.();
  }

  private fail(error: unknown): void {
    this.parts.logger.error({ err: error, operation: this.call.operation }, 'a request failed');
    this.reply(refuse('internal', 'the controller failed on this request; its log says more'));
  }
}
