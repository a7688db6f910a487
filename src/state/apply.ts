import assert from 'node:assert/strict';
import type { ClusterEvent } from '../protocol/events.js';
import type { LogEntry } from '../protocol/log-entry.js';
import { type Refusal, type Result, succeed } from '../protocol/result.js';
import { allAtOnce } from '../protocol/sliced.js';
import { finishAllocation, recordUsage, reportFailure, startAllocation } from './apply/attempts.js';
import { advanceCascades, upkeep } from './apply/cascades.js';
import { Change } from './apply/change.js';
import { restore, stepClock, upgradeCluster } from './apply/cluster.js';
import { cancel, changeJob, hold, release, submit, update } from './apply/jobs.js';
import { findRepeat, remember } from './apply/keys.js';
import { carryOut } from './apply/plans.js';
import { deletePool, setPool } from './apply/pools.js';
import { purge } from './apply/purge.js';
import { createQueue, deleteQueue, updateQueue } from './apply/queues.js';
import { retry } from './apply/retry.js';
import { conclude, numberStep, requeue, signal } from './apply/running.js';
import { createToken, revokeToken } from './apply/tokens.js';
import { drainWorker, joinWorker, loseWorker, removeWorker } from './apply/workers.js';
import { type Command, decodeEntry, type Entry, type Fact, isCommand } from './entries.js';
import type { Receipt } from './rows.js';
import type { State } from './state.js';

export interface Applied {
  readonly lsn: number;
  /** A refusal, such as of a submit to a closed queue, is a result like any other. */
  readonly result: Result<Receipt>;
  readonly events: readonly ClusterEvent[];
  /** Workers of gangs that may have new orders. An event names only a job's first worker. */
  readonly gangWorkers?: ReadonlySet<string>;
}

/**
 * The one place where jobs, queues and workers change: on leaders, on followers and in replay. It is deterministic,
 * and tells nobody; what happened comes back as data. It throws on an entry that it cannot read. A caller that
 * must not stall can decode a large entry beforehand.
 */
export function applyCommittedEntry(state: State, { lsn, kind, payload }: LogEntry, decoded?: Entry): Applied {
  const nothing = { lsn, result: succeed({ lsn }), events: [] };
  if (lsn <= state.appliedLsn) return nothing;
  if (lsn !== state.appliedLsn + 1) assert.fail(`entry ${lsn} does not follow ${state.appliedLsn}`);
  if (kind !== 'data') {
    state.appliedLsn = lsn;
    return nothing;
  }

  const entry = decoded ?? allAtOnce(decodeEntry(payload));
  const change = new Change(state, lsn, entry.at);
  let result: Result<Receipt> = nothing.result;
  // An upgrade is safe to repeat, and leaves no receipt.
  if (entry.type === 'clusterUpgrade') applyCommand(change, entry);
  else if (isCommand(entry)) result = findRepeat(state, entry) ?? remember(change, entry, applyCommand(change, entry));
  else applyFact(change, entry);
  if (change.hasAddedCascade && entry.type !== 'upkeep') advanceCascades(change);
  change.charges?.forEach((row) => state.usage.put(row));
  state.appliedLsn = lsn;
  if (change.events.length > 0) state.lastEventLsn = lsn;
  return { lsn, result, events: change.events, gangWorkers: change.gangWorkers };
}

/** Returns a refusal, the id of what it made, or nothing. */
function applyCommand(change: Change, command: Command): Refusal | string | undefined {
  switch (command.type) {
    case 'jobSubmit':
      return submit(change, command);
    case 'jobCancel':
      return changeJob(change, command, cancel(command.owner));
    case 'jobHold':
      return changeJob(change, command, hold);
    case 'jobRelease':
      return changeJob(change, command, release);
    case 'jobRetry':
      return changeJob(change, command, retry(command.updates));
    case 'jobUpdate':
      return changeJob(change, command, update(command.updates));
    case 'jobSignal':
      return changeJob(change, command, signal(command.signal));
    case 'jobRequeue':
      return changeJob(change, command, requeue(command.hold));
    case 'jobConclude':
      return changeJob(change, command, conclude(command.exitCode));
    case 'stepStart':
      return changeJob(change, command, numberStep);
    case 'poolSet':
      return setPool(change, command);
    case 'poolDelete':
      return deletePool(change, command.name);
    case 'queueCreate':
      return createQueue(change, command);
    case 'queueUpdate':
      return updateQueue(change, command);
    case 'queueDelete':
      return deleteQueue(change, command.name);
    case 'workerDrain':
      return drainWorker(change, command);
    case 'workerRemove':
      return removeWorker(change, command.name);
    case 'tokenCreate':
      return createToken(change, command);
    case 'tokenRevoke':
      return revokeToken(change, command.id);
    case 'clusterUpgrade':
      return upgradeCluster(change, command.level);
  }
}

/** A fact that no longer fits, or that has been applied before, changes nothing. */
function applyFact(change: Change, fact: Fact): void {
  switch (fact.type) {
    case 'jobAssign':
      return carryOut(change, fact);
    case 'jobStart':
      return startAllocation(change, fact);
    case 'jobUsage':
      return recordUsage(change, fact);
    case 'jobFinish':
      return finishAllocation(change, fact);
    case 'jobFail':
      return reportFailure(change, fact);
    case 'workerJoin':
      return joinWorker(change, fact);
    case 'workerLost':
      return loseWorker(change, fact);
    case 'upkeep':
      return upkeep(change, fact.due);
    case 'purge':
      return purge(change, fact);
    case 'clockStep':
      return stepClock(change, fact.byMs);
    case 'clusterRestore':
      return restore(change, fact.idGap);
  }
}
