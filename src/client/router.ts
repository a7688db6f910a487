import type { Cancel } from '../ports/clock.js';
import type { Network } from '../ports/network.js';
import type { LeaderView, OperationKinds, WireReply } from '../protocol/client-messages.js';
import { failure, type ErrorCode, type Failure } from '../protocol/errors.js';
import type { Status } from '../protocol/status.js';
import type { DialFailure } from '../transport/network.js';
import { Link, type LinkEvents } from './link.js';
import type { Destination, PendingCall } from './pending-call.js';

const maxLearnedAddresses = 32;
const headStartMs = 50;
/** Retriable refusals that say nothing about who leads. */
const aboutTheCall: readonly ErrorCode[] = ['too_many_requests', 'worker_unreachable', 'not_ready'];

interface RouterEvents {
  /** A destination may have somewhere to go. */
  onRoute(): void;
  onReply(call: PendingCall, reply: WireReply): void;
}

/** Keeps links to the controllers, and knows which of them leads. */
export class Router implements LinkEvents {
  /** Controllers send these, which spares the client the operations table and its schemas. */
  kinds: OperationKinds = { status: 'local' };
  /** Whether any controller has ever answered, if only to say that it is starting. */
  hasReachedAny = false;
  private leader: Link | undefined;
  private isFirstSearch = true;
  private headStart: NodeJS.Timeout | undefined;
  private readonly learned = new Set<string>();
  private readonly links = new Map<string, Link>();
  private readonly dials = new Map<string, Cancel>();
  private readonly failures = new Map<string, DialFailure>();

  constructor(
    private readonly listed: readonly string[],
    private readonly network: Network,
    private readonly events: RouterEvents,
  ) {}

  routeFor(destination: Destination): Link | undefined {
    if (this.leader?.isUsable) return this.leader;
    // With nobody else to ask, a controller's own refusal says more than "no leader" does: it may be fenced.
    const isAlone = this.listed.length + this.learned.size === 1;
    return destination === 'anywhere' || isAlone ? this.allLinks().find((link) => link.isUsable) : undefined;
  }

  allLinks(): Link[] {
    return [...this.links.values()];
  }

  learn(address: string): void {
    if (this.listed.includes(address)) return;
    this.learned.add(address);
    const [oldest] = this.learned;
    if (oldest === undefined || this.learned.size <= maxLearnedAddresses) return;
    this.learned.delete(oldest);
    this.failures.delete(oldest);
  }

  /**
   * Asks every known controller at once who leads, so that a frozen one holds up no other. Only at the very start does
   * one get a moment to itself, since most commands need no other and each connection is a good part of their time.
   */
  search(): void {
    const [first] = this.listed;
    if (this.isFirstSearch && first !== undefined) {
      this.isFirstSearch = false;
      this.headStart = setTimeout(() => this.endHeadStart(), headStartMs);
      this.ask(first);
    }
    if (!this.headStart) for (const address of [...this.listed, ...this.learned]) this.ask(address);
  }

  /** Whether a controller that has not failed us yet is still to answer. */
  isHopeful(): boolean {
    const greeting = this.allLinks().filter((link) => link.isGreeting);
    const awaited = [...this.dials.keys(), ...greeting.map(({ address }) => address)];
    return awaited.some((address) => !this.failures.has(address));
  }

  /** A refusal that no retry will change, such as of the token, unless another controller accepts us. */
  lockout(): Failure | undefined {
    if (this.links.size > 0) return undefined;
    return this.listed.map((address) => this.failures.get(address)).find((error) => error?.retriable === false);
  }

  /** What one controller shows to anyone, if every one has just refused us because it is fenced. */
  fencedStatus(): Status | undefined {
    if (this.links.size > 0 || this.dials.size > 0) return undefined;
    const shown = [...this.listed, ...this.learned].map((address) => this.failures.get(address)?.status);
    return shown.includes(undefined) ? undefined : shown[0];
  }

  /** Why there is no route. */
  trouble(): Failure {
    const addresses = [...this.listed, ...this.learned];
    const states = addresses.map((address) => {
      const link = this.links.get(address);
      if (!link?.isUsable) return this.failures.get(address)?.message ?? `${address} does not answer`;
      return link.fenced === undefined ? `${address} does not lead` : `${address} is fenced: ${link.fenced}`;
    });
    if (addresses.every((address) => this.isFenced(address)))
      return failure('fenced', `every controller is fenced: ${states.join('; ')}`);
    const summary = this.hasReachedAny ? 'no leader was found' : 'no controller accepted a connection';
    return failure('no_leader', `${summary}: ${states.join('; ')}`);
  }

  tick(): void {
    for (const link of this.links.values()) link.tick();
    this.dropSilentLinks();
  }

  close(): void {
    this.cancelHeadStart();
    for (const cancel of this.dials.values()) cancel();
    for (const link of this.links.values()) link.close();
    this.dials.clear();
    this.links.clear();
    this.leader = undefined;
  }

  onWelcome(kinds: OperationKinds): void {
    this.hasReachedAny = true;
    this.kinds = { ...this.kinds, ...kinds };
  }

  onView(link: Link, { isLeading, leader }: LeaderView): void {
    this.failures.delete(link.address);
    if (leader !== undefined) this.learn(leader);
    if (isLeading && !this.leader?.isUsable) this.leader = link;
    if (!isLeading && this.leader === link) this.leader = undefined;
    if (isLeading) this.cancelHeadStart();
    else this.endHeadStart();
    this.dropSilentLinks();
    this.events.onRoute();
  }

  onReply(link: Link, call: PendingCall, reply: WireReply): void {
    const isStray = reply.error?.code === 'no_leader' && link !== this.leader;
    if (reply.error?.retriable && !aboutTheCall.includes(reply.error.code)) {
      if (this.leader === link) this.leader = undefined;
      // To the back, so that a stale read tries another controller next.
      this.links.delete(link.address);
      this.links.set(link.address, link);
      if (this.leader) link.ping();
      else this.search();
    }
    this.events.onReply(call, isStray ? { id: reply.id, error: this.trouble() } : reply);
  }

  onClose(link: Link, error: Failure): void {
    this.links.delete(link.address);
    this.failures.set(link.address, error);
    this.endHeadStart();
    if (this.leader === link) this.leader = undefined;
    for (const call of link.calls()) {
      link.release(call);
      this.events.onReply(call, { id: call.id, error });
    }
    this.events.onRoute();
  }

  private endHeadStart(): void {
    if (!this.headStart) return;
    this.cancelHeadStart();
    for (const address of this.listed.slice(1)) this.ask(address);
  }

  private cancelHeadStart(): void {
    clearTimeout(this.headStart);
    this.headStart = undefined;
  }

  private isFenced(address: string): boolean {
    const link = this.links.get(address);
    return link ? link.isUsable && link.fenced !== undefined : this.failures.get(address)?.code === 'fenced';
  }

  /** A silent leader keeps its calls until another leads: if it is only busy, resending would add to its load. */
  private dropSilentLinks(): void {
    if (!this.leader?.isUsable) return;
    for (const link of this.allLinks()) if (link.isSilent) link.drop('it stopped answering');
  }

  private ask(address: string): void {
    const link = this.links.get(address);
    if (link) return link.ping();
    if (this.dials.has(address)) return;
    const cancel = this.network.dial(address, 'client', (result) => {
      this.dials.delete(address);
      if (result.ok) return void this.links.set(address, new Link(address, result.value, this));
      this.hasReachedAny ||= result.error.code === 'not_ready' || result.error.code === 'fenced';
      this.failures.set(address, result.error);
      this.endHeadStart();
    });
    this.dials.set(address, cancel);
  }
}
