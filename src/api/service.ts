import type { Controller } from '../actors/contract.js';
import type { Cancel, Clock } from '../ports/clock.js';
import type { Logger } from '../ports/logger.js';
import type { Random } from '../ports/random.js';
import { describeProblem } from '../protocol/fields.js';
import { limits } from '../protocol/limits.js';
import { operations } from '../protocol/operations.js';
import { refuse, succeed, type Reply, type Result } from '../protocol/result.js';
import { findRepeat } from '../state/apply/keys.js';
import type { Command } from '../state/entries.js';
import type { Answer, Call, Service } from './contract.js';
import { handlers, type CommandHandler, type Context, type Handler, type DirectHandler } from './handlers.js';
import { HookRunner, type Hooks } from './hooks.js';
import { LongPolls } from './long-polls.js';

export interface ServiceOptions {
  readonly controller: Controller;
  readonly clock: Clock;
  readonly random: Random;
  readonly logger: Logger;
  readonly hooks?: Hooks;
}

const badKey = refuse('invalid', `an idempotency key must have 1 to ${limits.keyLength} characters`);

export function createService(options: ServiceOptions): Service {
  return new OperationService(options);
}

/** One call on its way through the service. */
class Exchange implements Context {
  private release: Cancel | undefined;
  private isCancelled = false;

  constructor(
    readonly controller: Controller,
    private readonly polls: LongPolls,
    private readonly logger: Logger,
    readonly call: Call,
    readonly key: string,
    readonly reply: Reply<Answer>,
  ) {}

  answer(result: Result<unknown>, isRepeat = false): void {
    this.reply(result.ok ? succeed({ output: result.value, isRepeat }) : result);
  }

  /** The next step, for when the one before has succeeded. A bug in it fails only this call. */
  then<Value>(step: (value: Value) => void): Reply<Value> {
    return (result) => {
      try {
        if (result.ok) step(result.value);
        else this.reply(result);
      } catch (error) {
        this.logger.error({ err: error, operation: this.call.operation }, 'a request failed');
        this.reply(refuse('internal', 'the controller failed on this request; its log says more'));
      }
    };
  }

  hold(topic: string, waitMs: number, resume: () => void): void {
    if (this.polls.isFull)
      return this.reply(refuse('too_many_requests', 'too many calls are waiting on this controller'));
    // The node may have been fenced meanwhile, and its state must then not be shown.
    const recheck = (): void => this.controller.whenReadable(true, this.then(resume));
    this.release = this.polls.hold(topic, this.isCancelled ? 0 : waitMs, recheck);
  }

  readonly cancel = (): void => {
    this.isCancelled = true;
    this.release?.();
  };
}

class OperationService implements Service {
  private readonly polls: LongPolls;
  private readonly hooks: HookRunner;

  constructor(private readonly options: ServiceOptions) {
    const { controller, clock, logger, hooks = {} } = options;
    this.polls = new LongPolls(controller, clock);
    this.hooks = new HookRunner(hooks, clock, logger);
    if (!hooks.afterApply) return;
    controller.onApplied((batch) => {
      if (controller.isLeading())
        for (const { events } of batch) for (const event of events) this.hooks.afterApply(event);
    });
  }

  call(call: Call, reply: Reply<Answer>): Cancel {
    const { controller, logger, random } = this.options;
    const { key = random.id() } = call;
    const exchange = new Exchange(controller, this.polls, logger, call, key, reply);
    const input = operations[call.operation].input.safeParse(call.input);
    const handler = handlers[call.operation] as Handler<unknown, unknown>;
    if (!input.success) reply(refuse('invalid', describeProblem(input.error)));
    else if (key.length === 0 || key.length > limits.keyLength) reply(badKey);
    else if (typeof handler === 'function') this.direct(exchange, handler, input.data);
    else this.command(exchange, handler, input.data);
    return exchange.cancel;
  }

  private direct(exchange: Exchange, handler: DirectHandler<unknown, unknown>, input: unknown): void {
    const { call, controller } = exchange;
    const run = exchange.then(() => {
      const result = handler(input, exchange, (later) => exchange.answer(later));
      if (result) exchange.answer(result);
    });
    if (operations[call.operation].kind !== 'read') run(succeed(undefined));
    else controller.whenReadable(call.stale ?? false, run);
  }

  /** Validate, admit, append; the reply follows apply. */
  private command(exchange: Exchange, handler: CommandHandler<unknown, unknown>, input: unknown): void {
    const {
      call: { caller },
      controller,
      key,
    } = exchange;
    const command: Command = Object.assign(handler.request(input), { owner: caller.owner, key });
    const propose = (): void =>
      controller.propose(
        command,
        exchange.then(({ lsn, result }) => {
          if (result.ok) exchange.answer(handler.output(input, exchange, result.value), result.value.lsn !== lsn);
          else exchange.reply(result);
        }),
      );
    const hookedSpec = command.type === 'jobSubmit' && this.options.hooks?.beforeSubmit && command.spec;
    if (!handler.objection && !hookedSpec) return propose();

    controller.whenWritable(
      exchange.then(() => {
        if (findRepeat(controller.state, command)) return propose();
        const objection = handler.objection?.(input, exchange);
        if (objection) exchange.reply(objection);
        else if (hookedSpec) this.hooks.beforeSubmit(hookedSpec, caller.owner, exchange.then(propose));
        else propose();
      }),
    );
  }
}
