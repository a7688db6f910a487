import type { Failure } from '../../protocol/errors.js';
import type { OperationName, OutputOf } from '../../protocol/operations.js';
import { refuse, succeed, type Result } from '../../protocol/result.js';
import { suffices } from '../../protocol/roles.js';
import type { MemberStatus, Status } from '../../protocol/status.js';
import type { Telemetry } from '../../protocol/telemetry.js';
import { withQuery, type Query } from '../route.js';
import { get, getFile, post, type Answer, type Command } from './request.js';
import { Samples } from './samples.js';

const probeIntervalMs = 1000;
/** Stands for whatever answers at the page's own origin, which may be a tunnel or a proxy. No member has this name. */
const home = '';
const silence = refuse('leader_unreachable', 'it did not answer');

/** What one controller last said of itself. */
export interface Report {
  /** Where the browser reached it. Undefined if another controller passed this on. */
  readonly origin: string | undefined;
  readonly status: Status;
  readonly telemetry: Result<Telemetry>;
}

/** With no report, it is not answering, unless it is `awaited` for the first time or has given a `refusal`. */
export interface Member extends MemberStatus {
  readonly report: Report | undefined;
  readonly isAwaited: boolean;
  readonly refusal: Failure | undefined;
}

interface Route {
  readonly base: string;
  readonly origin?: string;
}

export const originOf = (address: string): string => `${location.protocol}//${address}`;

const directlyTo = (origin: string): Route => ({ base: `${origin}/v1`, origin });

/** `not_found` is from a go-between that does not know the member, or is too old to ask it. */
const isSilence = ({ code }: Failure): boolean => code === 'leader_unreachable' || code === 'not_found';

/**
 * Keeps every member's own view. It asks through one controller, the gateway, and directly where that fails. So the
 * page works through a tunnel, and outlives the controller that served it.
 */
export class Cluster {
  readonly history = new Samples();
  caller: OutputOf<'whoAmI'> | undefined;
  private roster: readonly MemberStatus[] = [];
  /** By member. */
  private readonly probes = new Map<string, Result<Report>>();
  private readonly inFlight = new Set<string>();
  private onChange: (() => void) | undefined;

  constructor(
    private readonly token: string,
    private readonly onRefused: (reason: string) => void,
  ) {}

  /** Returns how to stop. */
  watch(onChange: () => void): () => void {
    this.onChange = onChange;
    const timer = setInterval(() => this.targets.forEach((target) => void this.probe(target)), probeIntervalMs);
    void this.probe(home);
    return () => {
      clearInterval(timer);
      this.onChange = undefined;
    };
  }

  /** The best informed first. */
  get reports(): Report[] {
    const reports = [...this.probes.values()].flatMap((probe) => (probe.ok ? probe.value : []));
    return reports.sort((a, b) => b.status.term - a.status.term || b.status.committedLsn - a.status.committedLsn);
  }

  /** Of the controller that served the page, which need not be a member. */
  get homeReport(): Report | undefined {
    const probe = this.probes.get(home);
    return probe?.ok ? probe.value : undefined;
  }

  /** A status that names a leader and its term. Followers know these even if the leader cannot be asked. */
  get led(): Status | undefined {
    return this.reports.find(({ status }) => status.ready && this.isMember(status.id))?.status;
  }

  get leader(): Report | undefined {
    const name = this.led?.leader;
    return this.reports.find(({ status }) => status.id === name && status.role === 'leader' && status.ready);
  }

  get members(): Member[] {
    const { reports } = this;
    return this.roster.map((member) => {
      const report = reports.find(({ status }) => status.id === member.id);
      const probe = this.probes.get(member.id);
      const refusal = !report && probe?.ok === false && !isSilence(probe.error) ? probe.error : undefined;
      return { ...member, report, isAwaited: !report && !probe, refusal };
    });
  }

  /** Why there is no report at all, once that is known. */
  get failure(): Failure | undefined {
    const probe = this.probes.get(home);
    const isKnown = this.reports.length === 0 && !this.members.some(({ isAwaited }) => isAwaited);
    return probe?.ok === false && isKnown ? probe.error : undefined;
  }

  get level(): number {
    return this.reports[0]?.status.level ?? 1;
  }

  get mayAdminister(): boolean {
    return this.caller?.role === 'admin';
  }

  /** As the controllers will judge it. */
  mayChangeJobsOf(owner: string): boolean {
    return this.mayAdminister || (this.caller?.owner === owner && suffices(this.caller.role, 'user'));
  }

  isMember(name: string): boolean {
    return this.roster.some(({ id }) => id === name);
  }

  /** Paths are under /v1. */
  async read<Name extends OperationName>(name: Name, path: string, query: Query = {}): Answer<Name> {
    // With no leader a read could only wait, so take what this member knows; a banner says as much.
    const stale = this.gateway?.status.ready === false ? 'true' : undefined;
    return this.checked(await get(name, this.urlOf(withQuery(path, { ...query, stale })), this.token));
  }

  async download(path: string, query: Query): Promise<Result<Blob>> {
    return this.checked(await getFile(this.urlOf(withQuery(path, query)), this.token));
  }

  async send(path: string, command: Command): Promise<Result<unknown>> {
    return this.checked(await post(this.urlOf(path), this.token, command));
  }

  /** Of the controllers that the browser reaches, one that can serve, and if possible the page's own. */
  private get gateway(): Report | undefined {
    const reached = [this.homeReport ?? [], this.reports].flat().filter(({ origin }) => origin !== undefined);
    const members = reached.filter(({ status }) => this.isMember(status.id));
    return (
      members.find(({ status }) => status.ready) ??
      members.find(({ status }) => !status.fenced) ??
      members[0] ??
      reached[0]
    );
  }

  private get targets(): string[] {
    return [home, ...this.roster.map(({ id }) => id).filter((id) => id !== this.homeReport?.status.id)];
  }

  private urlOf(path: string): string {
    return `${this.gateway?.origin ?? location.origin}/v1${path}`;
  }

  private checked<Value>(answer: Result<Value>): Result<Value> {
    if (this.onChange && !answer.ok && answer.error.code === 'unauthenticated') this.onRefused(answer.error.message);
    return answer;
  }

  /** The best first. A gateway that cannot serve is the last resort, so that a better one is found. */
  private routesTo(target: string): Route[] {
    const member = this.roster.find(({ id }) => id === target);
    if (!member) return [directlyTo(location.origin)];
    const { gateway } = this;
    const direct = directlyTo(originOf(member.address));
    if (!gateway || gateway.status.id === target) return [direct];
    const relayed = { base: `${gateway.origin}/v1/members/${target}` };
    return gateway.status.ready && this.isMember(gateway.status.id) ? [relayed, direct] : [direct, relayed];
  }

  private async ask(target: string): Promise<Result<Report>> {
    let outcome: Result<Report> = silence;
    for (const { base, origin } of this.routesTo(target)) {
      const status = await get('status', `${base}/status`, this.token);
      if (status.ok && this.isFrom(target, status.value))
        return succeed({
          origin,
          status: status.value,
          telemetry: await get('telemetry', `${base}/telemetry`, this.token),
        });
      // To anyone but the page's own controller the token may be foreign, as `isFrom` explains.
      const isForeign = !status.ok && status.error.code === 'unauthenticated' && target !== home;
      if (!status.ok && !isForeign && (target === home || !isSilence(status.error))) outcome = status;
    }
    return outcome;
  }

  /** Beyond a tunnel, a member's address may lead to some other controller. */
  private isFrom(target: string, { id, clusterId }: Status): boolean {
    const ours = this.reports[0]?.status.clusterId;
    return target === home || (id === target && (!ours || !clusterId || clusterId === ours));
  }

  private async probe(target: string): Promise<void> {
    if (this.inFlight.has(target) || !this.onChange) return;
    this.inFlight.add(target);
    const probe = await this.ask(target);
    if (probe.ok && probe.value.origin && !this.caller) {
      const caller = await get('whoAmI', `${probe.value.origin}/v1/whoami`, this.token);
      if (caller.ok) this.caller = caller.value;
    }
    this.inFlight.delete(target);
    this.probes.set(target, this.checked(probe));
    this.adoptRoster();

    if (probe.ok && probe.value === this.leader && probe.value.telemetry.ok)
      this.history.note(probe.value.status, probe.value.telemetry.value);
    this.onChange?.();
  }

  private adoptRoster(): void {
    const source = this.leader ?? this.reports.find(({ status }) => status.members.length > 0);
    this.roster = source?.status.members ?? this.roster.map((member) => ({ ...member, mode: null }));
    const { targets } = this;
    for (const target of this.probes.keys()) if (!targets.includes(target)) this.probes.delete(target);
    for (const target of targets) if (!this.probes.has(target)) void this.probe(target);
  }
}
