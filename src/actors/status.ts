import { jobStates } from '../protocol/job-states.js';
import type { MemberStatus, Status } from '../protocol/status.js';
import type { Telemetry } from '../protocol/telemetry.js';
import type { Member } from '../raft/membership.js';
import { knownLevelOf } from '../raft/peer.js';
import { witnessOf } from '../state/digest.js';
import { spaceOf, warningsOfSpace } from './dispatch/space.js';
import type { Lifecycle } from './lifecycle/lifecycle.js';
import type { Replica } from './replica.js';

const maxWorkersNamed = 5;
const units = Object.entries({ days: 86_400_000, hours: 3_600_000, minutes: 60_000, seconds: 1000 });

export type PlaceInLog = Pick<
  Status,
  'clusterId' | 'level' | 'term' | 'lastLsn' | 'committedLsn' | 'appliedLsn' | 'snapshotLsn' | 'digest' | 'members'
>;

const nowhere: PlaceInLog = {
  clusterId: null,
  level: 1,
  term: 0,
  lastLsn: 0,
  committedLsn: 0,
  appliedLsn: 0,
  snapshotLsn: 0,
  digest: '',
  members: [],
};

/** What stays true of a log when it is closed. */
export function placeInLog({ store, commits, state }: Replica): PlaceInLog {
  const unknown = { mode: null, ackedLsn: null, knownLevel: null, clockSkewMs: null };
  return {
    clusterId: store.membership?.cluster.id ?? null,
    level: state.level,
    term: store.term,
    lastLsn: store.log.lastLsn,
    committedLsn: commits.committedLsn,
    appliedLsn: state.appliedLsn,
    snapshotLsn: store.snapshotLsn,
    digest: witnessOf(state).digest,
    members: store.members.map(({ name: id, address, voter }) => ({ id, address, voter, ...unknown })),
  };
}

export function statusOf({ settings, replica, remnant, verdicts, fence, healing }: Lifecycle): Status {
  const role = replica?.role;
  const isLed = role?.leadership ? role.leadership.admission.isOpen : role?.leader !== undefined;
  const { members, ...place } = replica ? placeInLog(replica) : (remnant.place ?? nowhere);
  return {
    id: settings.name,
    role: replica ? roleOf(replica) : 'follower',
    leader: role?.leadership ? settings.name : (role?.leader?.name ?? null),
    ...place,
    pendingCommits: replica?.commits.pendingCount ?? 0,
    recovery: { ...verdicts },
    fenced: fence,
    healed: healing,
    ready: fence === null && isLed,
    warnings: replica ? warningsOf(replica) : [],
    members: replica?.store.members.map((member) => memberStatus(replica, member)) ?? members,
  };
}

export function telemetryOf({ meters, census, replica, remnant, settings }: Lifecycle): Telemetry {
  const { count = 0, oldestAgeMs = 0 } = replica?.commits.retained ?? {};
  const { state } = replica ?? remnant;
  const faults = replica?.role?.leadership?.dispatch?.obstacles.faults ?? [];
  return {
    ...structuredClone(meters),
    retainedFacts: { count, oldestAgeMs },
    jobs: Object.fromEntries(jobStates.map((name) => [name, state.index.jobsByState[name].size])),
    space: spaceOf(state, settings.maxJobs, (replica?.peers ?? settings).maxStateBytes),
    workerFaults: [...faults].map(([worker, fault]) => ({ worker, fault })),
    ...census.report(),
  };
}

function roleOf({ role, self }: Replica): Status['role'] {
  if (role?.leadership) return 'leader';
  if (!self?.voter) return 'learner';
  return role && !role.actor.getSnapshot().matches('follower') ? 'candidate' : 'follower';
}

function memberStatus(replica: Replica, member: Member): MemberStatus {
  const { name: id, address, voter } = member;
  const knownLevel = replica.peers.levelKnownTo(member) ?? null;
  const clockSkewMs = replica.time.skewOf(member)?.skewMs ?? null;
  return { id, address, voter, ...replicationTo(replica, member), knownLevel, clockSkewMs };
}

function replicationTo(replica: Replica, member: Member): Pick<MemberStatus, 'mode' | 'ackedLsn'> {
  const leadership = replica.role?.leadership;
  if (!leadership) return { mode: null, ackedLsn: null };
  if (replica.isSelf(member)) return { mode: 'leader', ackedLsn: replica.store.durableLsn };
  const standby = leadership.standbys.of(member);
  return { mode: standby?.mode ?? 'disconnected', ackedLsn: standby?.progress.ackedLsn ?? 0 };
}

function warningsOf(replica: Replica): string[] {
  const { isDiskStalled, store, peers, audit, role, state, settings } = replica;
  const dispatch = role?.leadership?.dispatch;
  const warnings = [
    isDiskStalled && `the disk has stalled: one write has taken ${Math.round(store.wal.busyForMs() / 1000)} s so far`,
    role?.isRemoved && 'this controller has been removed from the cluster',
    audit.alarm,
    ...peers.warnings,
    ...store.members.flatMap((member) => warningsOfMember(replica, member)),
    ...warningsOfSpace(spaceOf(state, settings.maxJobs, peers.maxStateBytes)),
    dispatch?.space.recentRefusal,
    ...warningsOfWorkers(dispatch?.obstacles.faults ?? new Map()),
  ];
  return warnings.filter((warning) => typeof warning === 'string');
}

function warningsOfMember({ time, peers, state }: Replica, member: Member): (string | false)[] {
  const { isOff = false, skewMs = 0 } = time.skewOf(member) ?? {};
  const hello = peers.answering(member)?.hello;
  return [
    isOff && `the clock of ${member.name} is ${roughly(Math.abs(skewMs))} ${skewMs > 0 ? 'fast' : 'slow'}`,
    hello !== undefined &&
      knownLevelOf(hello) < state.level &&
      `${member.name} runs a release that does not know level ${state.level}; upgrade it`,
  ];
}

function* warningsOfWorkers(faults: ReadonlyMap<string, string>): Generator<string> {
  let named = 0;
  for (const [worker, fault] of faults) {
    if (named++ === maxWorkersNamed) return yield `${faults.size - maxWorkersNamed} more workers are out`;
    yield `the worker ${worker} is out: ${fault}`;
  }
}

function roughly(durationMs: number): string {
  const [name, unitMs] = units.find(([, size]) => durationMs >= 1.95 * size) ?? ['ms', 1];
  return `${Number((durationMs / unitMs).toFixed(1))} ${name}`;
}
