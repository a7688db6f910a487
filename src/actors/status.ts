import { jobStates } from '../protocol/job-states.js';
import type { MemberStatus, Status } from '../protocol/status.js';
import type { Telemetry } from '../protocol/telemetry.js';
import type { Member } from '../raft/membership.js';
import { witnessOf } from '../state/digest.js';
import type { Lifecycle } from './lifecycle/lifecycle.js';
import type { Replica } from './replica.js';

export function statusOf({ settings, replica, verdicts, fence }: Lifecycle): Status {
  const role = replica?.role;
  const isLed = role?.leadership ? role.leadership.admission.isOpen : role?.leader !== undefined;
  return {
    id: settings.name,
    clusterId: replica?.store.membership?.cluster.id ?? null,
    role: replica ? roleOf(replica) : 'follower',
    term: replica?.store.term ?? 0,
    leader: role?.leadership ? settings.name : (role?.leader?.name ?? null),
    lastLsn: replica?.store.log.lastLsn ?? 0,
    committedLsn: replica?.commits.committedLsn ?? 0,
    appliedLsn: replica?.state.appliedLsn ?? 0,
    snapshotLsn: replica?.store.snapshotLsn ?? 0,
    digest: replica ? witnessOf(replica.state).digest : '',
    pendingCommits: replica?.commits.pendingCount ?? 0,
    recovery: { ...verdicts },
    fenced: fence,
    ready: fence === null && isLed,
    warnings: replica ? warningsOf(replica) : [],
    members: replica?.store.members.map((member) => memberStatus(replica, member)) ?? [],
  };
}

export function telemetryOf({ meters, census, replica }: Lifecycle): Telemetry {
  const { count = 0, oldestAgeMs = 0 } = replica?.commits.retained ?? {};
  return {
    ...structuredClone(meters),
    retainedFacts: { count, oldestAgeMs },
    jobs: Object.fromEntries(jobStates.map((state) => [state, replica?.state.index.jobsByState[state].size ?? 0])),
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
  const leadership = replica.role?.leadership;
  if (!leadership) return { id, address, voter, mode: null, ackedLsn: null };
  if (replica.isSelf(member)) return { id, address, voter, mode: 'leader', ackedLsn: replica.store.durableLsn };
  const standby = leadership.standbys.of(member);
  return { id, address, voter, mode: standby?.mode ?? 'disconnected', ackedLsn: standby?.progress.ackedLsn ?? 0 };
}

function warningsOf({ isDiskStalled, store, peers, audit, role }: Replica): string[] {
  const warnings = [
    isDiskStalled && `the disk has stalled: one write has taken ${Math.round(store.wal.busyForMs() / 1000)} s so far`,
    role?.isRemoved && 'this controller has been removed from the cluster',
    audit.alarm,
    ...peers.warnings,
  ];
  return warnings.filter((warning) => typeof warning === 'string');
}
