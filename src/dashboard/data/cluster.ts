import type { Failure } from '../../protocol/errors.js';
import type { OperationName } from '../../protocol/operations.js';
import type { Result } from '../../protocol/result.js';
import type { MemberStatus, Status } from '../../protocol/status.js';
import type { Telemetry } from '../../protocol/telemetry.js';
import { request, type Answer } from './request.js';
import { Samples } from './samples.js';

const probeIntervalMs = 1000;

/** What one controller last said of itself. */
export interface Report {
  readonly origin: string;
  readonly status: Status;
  readonly telemetry: Result<Telemetry>;
}

/** With no report, it is not answering, unless it is `awaited` for the first time or has given a `refusal`. */
export interface Member extends MemberStatus {
  readonly report: Report | undefined;
  readonly isAwaited: boolean;
  readonly refusal: Failure | undefined;
}

const originOf = (address: string): string => `${location.protocol}//${address}`;

/** Asks every member for its own view, so the page outlives the controller that served it. */
export class Cluster {
  readonly history = new Samples();
  private roster: readonly MemberStatus[] = [];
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
    const timer = setInterval(() => this.origins.forEach((origin) => void this.probe(origin)), probeIntervalMs);
    void this.probe(location.origin);
    return () => {
      clearInterval(timer);
      this.onChange = undefined;
    };
  }

  /** The latest term first. */
  get reports(): Report[] {
    const reports = [...this.probes.values()].flatMap((probe) => (probe.ok ? probe.value : []));
    return reports.sort((a, b) => b.status.term - a.status.term || b.status.committedLsn - a.status.committedLsn);
  }

  get leader(): Report | undefined {
    return this.reports.find(({ status }) => status.role === 'leader' && status.ready);
  }

  get members(): Member[] {
    const { reports } = this;
    return this.roster.map((member) => {
      const report = reports.find(({ status }) => status.id === member.id);
      const probe = report ? undefined : this.probes.get(originOf(member.address));
      const refusal = probe?.ok === false && probe.error.code !== 'leader_unreachable' ? probe.error : undefined;
      return { ...member, report, isAwaited: !report && !probe, refusal };
    });
  }

  /** Why there is no report at all, once that is known. */
  get failure(): Failure | undefined {
    const home = this.probes.get(location.origin);
    return home?.ok === false && this.reports.length === 0 ? home.error : undefined;
  }

  /** Calls the controller best placed to answer. `path` is under /v1. */
  async call<Name extends OperationName>(path: string, key?: string): Answer<Name> {
    const { reports } = this;
    const best = this.leader ?? reports.find(({ status }) => status.ready) ?? reports[0];
    const url = new URL(`/v1${path}`, best?.origin ?? location.origin);
    // With no leader a read could only wait, so take what this member knows; a banner says as much.
    if (!key && best?.status.ready === false) url.searchParams.set('stale', 'true');
    const answer = await request<Name>(url.href, this.token, key);
    this.checkAccepted(answer);
    return answer;
  }

  /** The page's own origin may be a tunnel or a proxy, and so the only way in. */
  private get origins(): Set<string> {
    return new Set([location.origin, ...this.roster.map(({ address }) => originOf(address))]);
  }

  private checkAccepted(answer: Result<unknown>): void {
    if (this.onChange && !answer.ok && answer.error.code === 'unauthenticated') this.onRefused(answer.error.message);
  }

  private async probe(origin: string): Promise<void> {
    if (this.inFlight.has(origin) || !this.onChange) return;
    this.inFlight.add(origin);
    const [status, telemetry] = await Promise.all([
      request<'status'>(`${origin}/v1/status`, this.token),
      request<'telemetry'>(`${origin}/v1/telemetry`, this.token),
    ]);
    this.inFlight.delete(origin);
    if (origin === location.origin) this.checkAccepted(status);
    this.probes.set(origin, status.ok ? { ok: true, value: { origin, status: status.value, telemetry } } : status);

    const { leader } = this;
    if (leader?.origin === origin && telemetry.ok) this.history.note(leader.status, telemetry.value);
    this.adoptRoster();
    this.onChange?.();
  }

  private adoptRoster(): void {
    const source = this.leader ?? this.reports.find(({ status }) => status.members.length > 0);
    this.roster = source?.status.members ?? this.roster.map((member) => ({ ...member, mode: null }));
    const { origins } = this;
    for (const origin of this.probes.keys()) if (!origins.has(origin)) this.probes.delete(origin);
    for (const origin of origins) if (!this.probes.has(origin)) void this.probe(origin);
  }
}
