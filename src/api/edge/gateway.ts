import type { Clock } from '../../ports/clock.js';
import { limits } from '../../protocol/limits.js';
import { operations } from '../../protocol/operations.js';
import type { Result } from '../../protocol/result.js';
import type { Answer, Call, Service } from '../contract.js';
import type { Backend, EdgeContext } from './context.js';
import { Forwarder, type Forward } from './forwarder.js';

const leaderWaitMs = 2000;
const leaderPollMs = 20;
const forwardDeadlineMs = 5000;
/** The leader reads a large body in slices, between its other work. */
const forwardMsPerByte = 1 / 1024;

/** Aborts when the caller has gone, or the server is closing. Node makes the costly signal only once it is read. */
export type Interrupt = Pick<AbortController, 'signal'>;

export interface HttpCall {
  readonly backend: Backend;
  readonly call: Call & { readonly input: Readonly<Record<string, unknown>> };
  /** How to ask the leader the same; absent if the request has been forwarded already. */
  readonly forward: Forward | undefined;
  readonly interrupt: Interrupt;
}

/** A command is seen through, since cutting it short would only make its outcome unknown. So it gets no signal. */
function callHere(service: Service, call: Call, signal: AbortSignal | undefined): Promise<Result<Answer>> {
  let cancel = (): void => undefined;
  const answer = new Promise<Result<Answer>>((resolve) => (cancel = service.call(call, resolve)));
  signal?.addEventListener('abort', cancel);
  return signal ? answer.finally(() => signal.removeEventListener('abort', cancel)) : answer;
}

function longPollMs({ input: { waitMs } }: HttpCall['call']): number {
  return typeof waitMs === 'number' && waitMs > 0 ? Math.min(waitMs, limits.longPollMs) : 0;
}

/** Gets an HTTP call answered: here if it can be, else by the leader, waiting out a short election. */
export class Gateway {
  private readonly forwarder: Forwarder;
  private readonly clock: Clock;

  constructor({ clock, tls }: EdgeContext) {
    this.clock = clock;
    this.forwarder = new Forwarder(clock, tls);
  }

  async perform({ backend, call, forward, interrupt }: HttpCall): Promise<Result<Answer>> {
    const giveUpAt = this.clock.monotonic() + leaderWaitMs;
    const isCommand = operations[call.operation].kind === 'command';
    const signal = isCommand ? undefined : interrupt.signal;
    for (;;) {
      let result = await callHere(backend.service, call, signal);
      if (result.ok || result.error.code !== 'no_leader' || !forward) return result;

      const leader = backend.controller.consensus.leaderAddress();
      if (leader !== undefined) {
        const deadlineMs = forwardDeadlineMs + longPollMs(call) + Math.floor(forward.body.bytes * forwardMsPerByte);
        result = await this.forwarder.send(leader, forward, deadlineMs, signal);
        if (result.ok) return result;
        const { code } = result.error;
        const isSafeToRepeat = code === 'no_leader' || (code === 'leader_unreachable' && !isCommand);
        if (!isSafeToRepeat) return result;
      }
      await new Promise<void>((resolve) => this.clock.after(leaderPollMs, resolve));
      if (interrupt.signal.aborted || this.clock.monotonic() >= giveUpAt) return result;
    }
  }

  close(): void {
    this.forwarder.close();
  }
}
