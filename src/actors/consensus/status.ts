import type { MemberStatus, Status } from '../../protocol/status.js';
import type { Member } from '../../raft/membership.js';
import { knownLevelOf } from '../../raft/peer.js';
import type { Replica } from './replica.js';

const units = Object.entries({ days: 86_400_000, hours: 3_600_000, minutes: 60_000, seconds: 1000 });

export type PlaceInLog = Pick<
  Status,
  'clusterId' | 'level' | 'term' | 'lastLsn' | 'committedLsn' | 'appliedLsn' | 'snapshotLsn' | 'digest' | 'members'
>;

export const nowhere: PlaceInLog = {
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

/** The part of a status that can still be shown after the log has been closed. */
export function placeInLog({ store, commits, pump }: Replica): PlaceInLog {
  const { state, witness } = pump;
  const unknown = { mode: null, ackedLsn: null, knownLevel: null, clockSkewMs: null };
  return {
    clusterId: store.membership?.cluster.id ?? null,
    level: state.level,
    term: store.term,
    lastLsn: store.log.lastLsn,
    committedLsn: commits.committedLsn,
    appliedLsn: witness.lsn,
    snapshotLsn: store.snapshotLsn,
    digest: witness.digest,
    members: store.members.map(({ name: id, address, voter }) => ({ id, address, voter, ...unknown })),
  };
}

/** The rest of a status, for an open log. */
export function describeReplica(
  replica: Replica,
): Pick<Status, 'role' | 'leader' | 'pendingCommits' | 'warnings' | 'members'> {
  const { scope, store, commits, role } = replica;
  return {
    role: roleOf(replica),
    leader: role?.leadership ? scope.settings.name : (role?.leader?.name ?? null),
    pendingCommits: commits.pendingCount,
    warnings: warningsOf(replica),
    members: store.members.map((member) => memberStatus(replica, member)),
  };
}

function roleOf({ role, store }: Replica): Status['role'] {
  if (role?.leadership) return 'leader';
  if (!store.self?.voter) return 'learner';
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
  if (replica.store.isSelf(member)) return { mode: 'leader', ackedLsn: replica.store.durableLsn };
  const standby = leadership.standbys.of(member);
  return { mode: standby?.mode ?? 'disconnected', ackedLsn: standby?.progress.ackedLsn ?? 0 };
}

function warningsOf(replica: Replica): string[] {
  const { store, peers, audit, role, formationObstacle } = replica;
  const warnings = [
    role?.isDiskStalled &&
      `the disk has stalled: one write has taken ${Math.round(store.wal.busyForMs() / 1000)} s so far`,
    role?.isRemoved && 'this controller has been removed from the cluster',
    audit.alarm,
    ...peers.warnings,
    formationObstacle,
    ...store.members.flatMap((member) => warningsOfMember(replica, member)),
  ];
  return warnings.filter((warning) => typeof warning === 'string');
}

function warningsOfMember({ time, peers, pump: { state } }: Replica, member: Member): (string | false)[] {
  const { isOff = false, skewMs = 0 } = time.skewOf(member) ?? {};
  const hello = peers.answering(member)?.hello;
  return [
    isOff && `the clock of ${member.name} is ${roughly(Math.abs(skewMs))} ${skewMs > 0 ? 'fast' : 'slow'}`,
    hello !== undefined &&
      knownLevelOf(hello) < state.level &&
      `${member.name} runs a release that does not know level ${state.level}; upgrade it`,
  ];
}

function roughly(durationMs: number): string {
  const [name, unitMs] = units.find(([, size]) => durationMs >= 1.95 * size) ?? ['ms', 1];
  return `${Number((durationMs / unitMs).toFixed(1))} ${name}`;
}
