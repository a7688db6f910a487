import { jobIdSchema } from '../../protocol/fields.js';
import { hasEnded, jobStates } from '../../protocol/job-states.js';
import { applyCommittedEntry } from '../../state/apply.js';
import { encodeEntry } from '../../state/entries.js';
import { systemRandom as random } from '../daemon/system-ports.js';
import { quoted } from '../terminal/output.js';
import type { History } from './history.js';
import { report, type OfflineFlags } from './procedure.js';
import type { Contents } from './rewrite.js';

const minIdGap = 1_000_000_000;
/** The gap grows with the clock, so a later restore of the same backup starts past the ids of an earlier one. */
const idGapPerMs = 10;
const idGapEpochMs = Date.UTC(2025, 0, 1);
/** Nobody listens on port 0. A leader records its real address once it runs. */
const unknownAddress = '127.0.0.1:0';

/** A new cluster of one, which goes on from the whole of an old one's history. It is only in memory so far. */
interface Successor extends Contents {
  readonly keptLsn: number;
  readonly heldJobs: number;
}

export function planSuccessor(history: History, name: string): Successor {
  const { state, lastLsn } = history;
  history.replayTo(lastLsn);

  const [now, term] = [Date.now(), history.termAt(lastLsn)];
  const idGap = minIdGap + idGapPerMs * Math.max(0, now - idGapEpochMs);
  const payload = encodeEntry({ type: 'clusterRestore', idGap }, now);
  applyCommittedEntry(state, { lsn: lastLsn + 1, term, kind: 'data', payload });
  if (!jobIdSchema.safeParse(String(state.nextJobId)).success) {
    throw new Error(`the next job id would be ${state.nextJobId}, which is too long; check this machine's clock`);
  }

  const identity = { name, incarnation: random.id() };
  const members = [{ ...identity, address: unknownAddress, voter: true }];
  const unfinished = jobStates.filter((jobState) => !hasEnded(jobState));
  return {
    identity,
    vote: { term, votedFor: null },
    state,
    term,
    membership: { cluster: { id: random.id(), founders: members }, members, keys: [] },
    entries: [],
    keptLsn: lastLsn,
    heldJobs: unfinished.reduce((sum, jobState) => sum + state.index.jobsByState[jobState].size, 0),
  };
}

export function consequencesOf({ identity, state, heldJobs }: Successor): string[] {
  return [
    `${identity.name} becomes the only member of a new cluster, which no old controller or worker can join as it is.`,
    `Jobs kept: ${state.jobs.size}. Unfinished, and held since they may have run: ${heldJobs}.`,
    `Running attempts are ended, workers are forgotten, and job ids go on from ${state.nextJobId}.`,
  ];
}

export function reportSuccessor(
  flags: OfflineFlags,
  successor: Successor,
  place: { data: string; aside?: string },
): void {
  const { identity, membership, state, keptLsn, heldJobs } = successor;
  const [id, clusterId] = [identity.name, membership.cluster.id];
  const result = { clusterId, id, ...place, keptLsn, jobs: state.jobs.size, heldJobs, nextJobId: `${state.nextJobId}` };
  report(flags, result, [
    `${id} is now the only member of cluster ${clusterId}.`,
    ...(place.aside === undefined ? [] : [`The old files are in ${place.aside}.`]),
    '',
    '1. Stop whatever is left of the old cluster. Then start this controller, without --peers. Give it the old',
    '   secret in XCE_TOKEN or --token-file, or it makes a new one. Other tokens stay valid either way.',
    `     xce controller --id ${id} --data ${quoted(place.data)} --listen HOST:PORT`,
    '2. To grow, add --join NEWCOMER:PORT to that line. Start each newcomer with an empty --data and',
    '   --join HOST:PORT, and add it:',
    '     xce cluster add NAME=HOST:PORT',
    '3. Start each worker with a new --data directory: the old one is tied to the old cluster.',
    '   Its old jobs may still be running; end them, or let them finish.',
    '4. Look at the held jobs with `xce jobs --state pending`, and `xce release` or `xce cancel` each.',
  ]);
}
