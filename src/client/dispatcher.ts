import type { Network } from '../ports/network.js';
import type { WireReply } from '../protocol/client-messages.js';
import { failure, type Failure } from '../protocol/errors.js';
import { XceError, type ErrorDetails } from './error.js';
import { tickMs } from './link.js';
import { AbortWatch, mayHaveTakenEffect, type Destination, type PendingCall } from './pending-call.js';
import { Router } from './router.js';

const destinations: readonly Destination[] = ['anywhere', 'poll', 'leader'];
const maxUnsettledCalls = 1_000_000;
/** The delay grows gently, so it adds only a small share to the length of an election. */
const backoff = { firstMs: 10, growth: 1.2, longestMs: 250 };
/** Finding a controller is not a retry, so it gets this long whatever `retryForMs` says. */
const shortestSearchMs = 1000;
/** When nothing has ever answered, the address is more likely wrong than the cluster down. */
const firstContactMs = 3000;
/** How long one controller's refusal of the token waits for the word of the others. */
const secondOpinionMs = 500;

const aborted: ErrorDetails = {
  code: 'aborted',
  message: 'the call was aborted',
  retriable: true,
  outcome: 'rejected',
};
const closed: ErrorDetails = {
  code: 'closed',
  message: 'the client was closed',
  retriable: false,
  outcome: 'rejected',
};

/** Sees each call through to an answer, resending it as long as it allows. All calls share its three timers. */
export class Dispatcher {
  readonly router: Router;
  private readonly waiting: Record<Destination, PendingCall[]> = { anywhere: [], poll: [], leader: [] };
  /** Calls that failed, until the next retry. */
  private resting: PendingCall[] = [];
  /** The unanswered calls that fix "now" for a watch, oldest first. */
  private readonly fixingNow = new Set<PendingCall>();
  private lastSetback: Failure | undefined;
  private unsettled = 0;
  private isClosed = false;
  private delayMs = backoff.firstMs;
  private readonly aborts = new AbortWatch((call) => this.fail(call, aborted));
  private flushTimer: NodeJS.Immediate | undefined;
  private retryTimer: NodeJS.Timeout | undefined;
  private ticker: NodeJS.Timeout | undefined;

  constructor(
    controllers: readonly string[],
    network: Network,
    private readonly onRetry: ((error: XceError) => void) | undefined,
  ) {
    this.router = new Router(controllers, network, {
      onRoute: () => this.flushSoon(),
      onReply: (call, reply) => this.onReply(call, reply),
    });
  }

  start(call: PendingCall): void {
    this.unsettled += 1;
    if (this.isClosed) return this.fail(call, closed);
    if (call.signal?.aborted) return this.fail(call, aborted);
    if (this.unsettled > maxUnsettledCalls) {
      return this.fail(call, failure('too_many_requests', `a client may have ${maxUnsettledCalls} unanswered calls`));
    }
    this.aborts.add(call);
    if (call.fixesNow) this.fixingNow.add(call);
    this.waiting[call.destination].push(call);
    this.ticker ??= setInterval(() => this.tick(), tickMs);
    this.flushSoon();
  }

  close(): void {
    this.isClosed = true;
    const inFlight = this.router.allLinks().flatMap((link) => link.calls());
    const unsent = [this.resting, ...Object.values(this.waiting)].flatMap((calls) => calls.splice(0));
    for (const call of [...inFlight, ...unsent]) this.fail(call, closed);
    this.router.close();
    clearImmediate(this.flushTimer);
    clearTimeout(this.retryTimer);
    clearInterval(this.ticker);
  }

  private flushSoon(): void {
    this.flushTimer ??= setImmediate(() => {
      this.flushTimer = undefined;
      this.flush();
    });
  }

  private flush(): void {
    if (this.unsettled === 0) return;
    for (const destination of destinations) {
      if (this.waiting[destination].length === 0) continue;
      const link = this.router.routeFor(destination);
      if (link) link.sendFrom(this.waiting[destination], (call) => this.isHeld(call));
      else if (!this.retryTimer) {
        this.router.search();
        this.retryLater();
      }
    }
  }

  /**
   * If a watch's first answer is lost, asking again gives a later "now". Whatever this client had changed in between
   * would be missed, so the destination that carries changes waits for that answer.
   */
  private isHeld(call: PendingCall): boolean {
    if (this.fixingNow.size === 0 || call.destination !== 'leader' || call.fixesNow) return false;
    const [oldest] = this.fixingNow;
    return oldest !== undefined && oldest.id < call.id;
  }

  /** A watch never gives up. The calls behind it share its trouble, and give up in their own time. */
  private expireHeld(cause: Failure): void {
    const unsent: Failure = { ...cause, outcome: 'rejected' };
    this.waiting.leader = this.waiting.leader.filter((call) => {
      if (this.isHeld(call) && troubledForMs(call) >= call.retryForMs) this.giveUp(call, unsent);
      return !call.isSettled;
    });
  }

  private retryLater(): void {
    if (this.retryTimer) return;
    this.retryTimer = setTimeout(() => this.retry(), this.delayMs);
    this.delayMs = Math.min(this.delayMs * backoff.growth, backoff.longestMs);
  }

  private retry(): void {
    this.retryTimer = undefined;
    const rested = this.resting.splice(0);
    for (const destination of destinations) {
      this.waiting[destination] = rested
        .filter((call) => call.destination === destination)
        .concat(this.waiting[destination]);
    }
    if (this.lastSetback && rested.some((call) => call.fixesNow)) this.expireHeld(this.lastSetback);
    this.answerFromFenced();
    const isLost = this.expireStranded() && !this.router.isHopeful();
    const cause = rested.some((call) => !call.isSettled) ? this.lastSetback : isLost && this.router.trouble();
    this.flush();
    if (cause) this.onRetry?.(new XceError(cause));
  }

  private onReply(call: PendingCall, { output, error }: WireReply): void {
    this.flushSoon();
    if (error?.retriable) return this.rest(call, error);
    this.delayMs = backoff.firstMs;
    if (error) this.fail(call, error);
    else if (this.settle(call)) call.resolve(output);
  }

  private rest(call: PendingCall, error: Failure): void {
    if (call.isSettled) return;
    if (call.key !== undefined && error.outcome === 'unknown') call.doubt = error;
    if (troubledForMs(call) >= call.retryForMs) return this.giveUp(call, error);
    call.hasFailed = true;
    this.lastSetback = error;
    this.resting.push(call);
    this.retryLater();
  }

  /** Only when there is nobody else to ask, since such a status is mostly blank. */
  private answerFromFenced(): void {
    const status = this.router.fencedStatus();
    if (!status) return;
    for (const call of this.waiting.anywhere)
      if (call.operation === 'status' && this.settle(call)) call.resolve(status);
  }

  /** Gives up on the calls that have had nowhere to go for too long, and says whether any is left. */
  private expireStranded(): boolean {
    const stranded = destinations.filter(
      (destination) => this.waiting[destination].length > 0 && !this.router.routeFor(destination),
    );
    if (stranded.length === 0) return false;
    const lockout = this.router.lockout();
    const trouble = lockout ?? this.router.trouble();
    const lockoutAfterMs = this.router.isHopeful() ? secondOpinionMs : 0;
    for (const destination of stranded) {
      this.waiting[destination] = this.waiting[destination].filter((call) => {
        if (troubledForMs(call) >= (lockout ? lockoutAfterMs : this.searchMs(call))) this.giveUp(call, trouble);
        return !call.isSettled;
      });
    }
    return stranded.some((destination) => this.waiting[destination].length > 0);
  }

  private searchMs({ retryForMs }: PendingCall): number {
    const isPatient = this.router.hasReachedAny || retryForMs === Infinity;
    return Math.max(shortestSearchMs, isPatient ? retryForMs : Math.min(retryForMs, firstContactMs));
  }

  private tick(): void {
    if (this.unsettled === 0) {
      clearInterval(this.ticker);
      this.ticker = undefined;
      return;
    }
    this.router.tick();
    for (const link of this.router.allLinks()) {
      const calls = link.isSilent ? link.calls().filter((call) => !call.isSettled) : [];
      if (calls.length === 0) continue;
      const silence = failure('leader_unreachable', `${link.address} stopped answering`);
      for (const call of calls) {
        if (call.destination === 'anywhere') {
          link.release(call);
          this.rest(call, silence);
        } else if (troubledForMs(call) >= call.retryForMs) this.giveUp(call, silence);
      }
      this.router.search();
    }
    this.flush();
  }

  private giveUp(call: PendingCall, last: Failure): void {
    const { doubt } = call;
    const hidesDoubt = doubt && last.retriable && last.outcome === 'rejected';
    this.fail(call, hidesDoubt ? { ...doubt, message: `${doubt.message}; then ${last.message}` } : last);
  }

  private fail(call: PendingCall, error: ErrorDetails): void {
    if (!this.settle(call)) return;
    const outcome = mayHaveTakenEffect(call) ? 'unknown' : call.key === undefined ? 'rejected' : error.outcome;
    const cause = error === aborted && { cause: call.signal?.reason as unknown };
    call.reject(new XceError({ ...error, outcome }, { key: call.key, ...cause }));
  }

  private settle(call: PendingCall): boolean {
    if (call.isSettled) return false;
    call.isSettled = true;
    this.unsettled -= 1;
    this.aborts.delete(call);
    if (call.fixesNow && this.fixingNow.delete(call)) this.flushSoon();
    if (this.unsettled === 0) {
      // The next call must not wait out a delay that was meant for this one.
      clearTimeout(this.retryTimer);
      this.retryTimer = undefined;
    }
    return true;
  }
}

/** Starts the call's clock if this is its first trouble. */
function troubledForMs(call: PendingCall): number {
  // Not `performance`, which takes a millisecond to load.
  const now = process.uptime() * 1000;
  return now - (call.troubledAt ??= now);
}
