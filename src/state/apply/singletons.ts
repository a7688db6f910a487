import { walk } from '../indexes/catalog.js';
import { type JobRecord, nameOf } from '../job.js';
import type { State } from '../state.js';

/** A singleton that has nothing else to wait for is given a dependency on its latest unfinished namesake, if any. */
export function mustWait(state: State, job: JobRecord): boolean {
  const { id, owner, spec } = job.row;
  const { prerequisites, catalog } = state.index;
  if (prerequisites.sizeOf(id) > 0) return true;
  if (!spec.singleton) return false;
  const name = nameOf(job);
  for (const [on, isInAll] of walk([catalog.maybeNamed(name), catalog.unfinished, catalog.ofOwner(owner)], id, -1)) {
    const earlier = isInAll && state.job(on);
    if (!earlier || nameOf(earlier) !== name) continue;
    state.dependencies.put({ job: id, on, acceptsSuccess: true, acceptsFailure: true });
    return true;
  }
  return false;
}
