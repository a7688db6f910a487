import type { Cancel, Clock } from '../ports/clock.js';
import { checkAhead, describeProblem } from '../protocol/fields.js';
import { limits } from '../protocol/limits.js';
import { type OperationName, operations } from '../protocol/operations.js';
import { refuse, type Reply, type Result, succeed } from '../protocol/result.js';
import { suffices } from '../protocol/roles.js';
import { findRepeat } from '../state/apply/keys.js';
import type { Command } from '../state/entries.js';
import { objectionToJob } from './authentication.js';
import type { Answer, Call, Service } from './contract.js';
import { Exchange, type ServiceParts } from './exchange.js';
import type { CommandHandler, DirectHandler, Handler } from './handler-kinds.js';
import { handlers } from './handlers.js';
import { copyForHook, HookRunner, type Hooks, subjectOfHook } from './hooks.js';
import { LongPolls } from './long-polls.js';
import { Shares } from './shares.js';
import { Turns } from './turns.js';

export interface ServiceOptions extends Omit<ServiceParts, 'polls' | 'turns'> {
  readonly clock: Clock;
  readonly hooks?: Hooks;
}

const badKey = refuse('invalid', `an idempotency key must have 1 to ${limits.keyLength} characters`);
/** These are `not_ready` while another of their kind is under way, which does not mean that the leader is full. */
const oneAtATime: ReadonlySet<OperationName> = new Set(['addMember', 'removeMember', 'transferLeadership']);
const begun = succeed(undefined);

/** The command took effect, but a later entry may have removed what its answer shows. That is `gone`, not a refusal. */
function orGone(output: Result<unknown>): Result<unknown> {
  return output.ok ? output : refuse('gone', `the change took effect, but now ${output.error.message}`);
}

export function createService(options: ServiceOptions): Service {
  return new OperationService(options);
}

class OperationService implements Service {
  readonly turns: Turns;
  private readonly parts: ServiceParts;
  private readonly shares: Shares;
  private readonly hooks: HookRunner;

  constructor(private readonly options: ServiceOptions) {
    const { controller, clock, logger, hooks = {} } = options;
    this.turns = new Turns(clock);
    this.parts = { ...options, polls: new LongPolls(controller, clock, this.turns), turns: this.turns };
    this.shares = new Shares(clock);
    this.hooks = new HookRunner(hooks, clock, logger);
    if (!hooks.afterApply) return;
    controller.onPublished((batch) => {
      if (controller.consensus.isLeading())
        for (const event of batch.flatMap(({ events }) => events)) this.hooks.afterApply(event);
    });
  }

  call(call: Call, reply: Reply<Answer>): Cancel {
    const exchange: Exchange = new Exchange(this.parts, call, (result) => {
      const isNotReady = !result.ok && result.error.code === 'not_ready';
      this.shares.leave(exchange, isNotReady && !oneAtATime.has(call.operation));
      reply(result);
    });
    const refusal = this.shares.enter(exchange);
    if (refusal) reply(refusal);
    else this.turns.take(exchange, () => exchange.onSuccess(() => this.begin(exchange))(begun));
    return () => exchange.cancel();
  }

  private begin(exchange: Exchange): void {
    const { call, caller } = exchange;
    const { role, input: schema } = operations[call.operation];
    // Its connection is closed only at the next sweep.
    const objection = caller.isJob && objectionToJob(this.options.controller, caller.tokenId ?? '');
    if (objection) return exchange.reply(objection);
    if (!suffices(caller.role, role)) {
      return exchange.reply(
        refuse('forbidden', `${call.operation} needs the role ${role}, and this token's is ${caller.role}`),
      );
    }
    if (call.isLarge) exchange.inSlices(checkAhead(schema, call.input), (input) => this.dispatch(exchange, input));
    else this.dispatch(exchange, call.input);
  }

  private dispatch(exchange: Exchange, given: unknown): void {
    const { call, key } = exchange;
    const input = operations[call.operation].input.safeParse(given);
    const handler = handlers[call.operation] as Handler<unknown, unknown>;
    if (!input.success) exchange.reply(refuse('invalid', describeProblem(input.error)));
    else if (key.length === 0 || key.length > limits.keyLength) exchange.reply(badKey);
    else if (typeof handler === 'function') this.direct(exchange, handler, input.data);
    else this.command(exchange, handler, input.data);
  }

  private direct(exchange: Exchange, handler: DirectHandler<unknown, unknown>, input: unknown): void {
    const { call, controller } = exchange;
    const run = (): void => {
      const result = handler(input, exchange, (later) => exchange.answer(later));
      if (result) exchange.answer(result);
    };
    if (operations[call.operation].kind !== 'read') return run();
    controller.consensus.whenReadable(
      call.stale ?? false,
      exchange.onSuccess(() => exchange.readInTurn(run)),
    );
  }

  /** Admit and append; the reply follows apply. */
  private command(exchange: Exchange, handler: CommandHandler<unknown, unknown>, input: unknown): void {
    const { owner, key, controller } = exchange;
    const command: Command = Object.assign(handler.request(input, exchange), { owner, key });
    // Spares the log a second copy of a large submit whose answer was lost. What is applied here has committed.
    const repeat =
      command.type === 'jobSubmit' && controller.consensus.isLeading() && findRepeat(controller.state, command);
    if (repeat) return exchange.answer(repeat.ok ? handler.output(input, exchange, repeat.value) : repeat, true);
    const propose = (): void =>
      controller.propose(
        command,
        exchange.onSuccess(({ lsn, result }) => {
          if (result.ok)
            exchange.answer(orGone(handler.output(input, exchange, result.value)), result.value.lsn !== lsn);
          else exchange.reply(result);
        }),
      );
    const isHooked = this.options.hooks?.beforeSubmit !== undefined;
    if (!handler.objection && !isHooked) return propose();

    const proposeInTurn = exchange.onSuccess(() => this.turns.take(exchange, () => exchange.continueInTurn(propose)));
    const vet = (): void => {
      if (findRepeat(controller.state, command)) return propose();
      const subject =
        handler.objection?.(input, exchange) ?? (isHooked ? subjectOfHook(controller.state, command) : undefined);
      if (!subject) return propose();
      if (!subject.ok) return exchange.reply(subject);
      const { spec, owner, isLarge } = subject.value;
      exchange.inSlices(copyForHook(spec, isLarge || exchange.call.isLarge), (copy) =>
        this.hooks.beforeSubmit(copy, owner, proposeInTurn),
      );
    };
    controller.consensus.whenWritable(exchange.onSuccess(vet));
  }
}
