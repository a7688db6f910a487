import { isDeepStrictEqual } from 'node:util';
import { type Refusal, refuse } from '../../protocol/result.js';
import type { Fact, Request, WorkerIdentity } from '../entries.js';
import { noSuchWorker } from '../missing.js';
import { loseAllocations } from './attempts.js';
import type { Change } from './change.js';

/** Records a worker's join. A drain is kept by name, so it survives a restart and a new incarnation. */
export function joinWorker(
  change: Change,
  { worker: name, incarnation, capacity, level, home, containment, labels, gpuTypes }: Fact & { type: 'workerJoin' },
): void {
  const known = change.state.workers.get(name);
  const isSame = known?.incarnation === incarnation;
  const abilities = level !== undefined && { level, home, containment, labels, gpuTypes };
  if (isSame && known.lostAt === null && isDeepStrictEqual(known.capacity, capacity)) {
    if (abilities) change.state.workers.put({ ...known, ...abilities });
    return;
  }
  if (known && !isSame) loseAttempts(change, name, 'came back without its data');
  const { draining = false, drainReason } = known ?? {};
  const row = { name, incarnation, capacity, joinedAt: change.at, draining, lostAt: null, ...abilities };
  change.state.workers.put(drainReason === undefined ? row : { ...row, drainReason });
  change.announce('worker.joined', name);
}

export function loseWorker(change: Change, identity: WorkerIdentity): void {
  const known = change.state.workers.get(identity.worker);
  if (known?.incarnation !== identity.incarnation || known.lostAt !== null) return;
  change.state.workers.put({ ...known, lostAt: change.at });
  change.announce('worker.lost', known.name);
  loseAttempts(change, known.name, 'stayed silent for longer than its grace');
}

export function drainWorker(
  change: Change,
  { name, draining, reason }: Request & { type: 'workerDrain' },
): Refusal | undefined {
  const known = change.state.workers.get(name);
  if (!known) return noSuchWorker(name);
  const { drainReason: earlier, ...row } = known;
  const drainReason = draining ? (reason ?? earlier) : undefined;
  change.state.workers.put({ ...row, draining, ...(drainReason !== undefined && { drainReason }) });
  if (known.draining !== draining) change.announce(draining ? 'worker.draining' : 'worker.resumed', name);
  return undefined;
}

export function removeWorker(change: Change, name: string): Refusal | undefined {
  const load = change.state.index.workers.get(name);
  if (!load) return noSuchWorker(name);
  if (load.attempts.size > 0) {
    return refuse(
      'conflict',
      `the worker ${name} still holds jobs; \`xce workers drain --wait ${name}\` waits for them`,
    );
  }
  dropClaimsOn(change, name);
  change.state.workers.delete(name);
  change.announce('worker.removed', name);
  return undefined;
}

function loseAttempts(change: Change, worker: string, cause: string): void {
  loseAllocations(change, worker, change.ending('worker-lost', `the worker ${worker} ${cause}`));
}

/** A claim must not outlive a worker's row, or a worker of the same name would inherit it only after a restart. */
export function dropClaimsOn(change: Change, worker: string): void {
  for (const id of [...(change.state.index.workers.get(worker)?.claims.keys() ?? [])]) {
    const job = change.state.job(id);
    if (job) change.amend(job, { claim: undefined });
  }
}
