import { byNumber } from '../protocol/order.js';
import type { Sliced } from '../protocol/sliced.js';
import { addTo, type Amounts, fits } from '../state/amounts.js';
import type { HeldAttempt } from '../state/indexes/loads.js';

export interface Victim {
  readonly id: string;
  readonly held: HeldAttempt;
}

/** How much of what is missing this would give back, each kind counting for at most 1. */
function coverOf({ held }: Victim, need: Amounts, room: Amounts): number {
  let cover = 0;
  for (const [kind, amount] of need) {
    const missing = amount - (room.get(kind) ?? 0);
    if (missing > 0) cover += Math.min(1, (held.need.get(kind) ?? 0) / missing);
  }
  return cover;
}

/**
 * The fewest of the candidates whose end makes `need` fit into `room`, and among as few the youngest. Undefined if all
 * of them would not do. It is exact when one victim is enough or one kind is missing, and otherwise has none to spare.
 */
export function* chooseVictims(
  candidates: readonly Victim[],
  need: Amounts,
  given: Amounts,
): Sliced<Victim[] | undefined> {
  if (
    !fits(
      need,
      candidates.reduce((all, { held }) => addTo(all, held.need, 1), new Map(given)),
    )
  )
    return undefined;
  const youngestFirst = candidates.toSorted(
    (a, b) => b.held.attempt.assignedAt - a.held.attempt.assignedAt || byNumber(b.id, a.id),
  );
  const room = new Map(given);
  const chosen = new Set<Victim>();
  const spared = (): Victim[] => youngestFirst.filter((victim) => !chosen.has(victim));
  const choose = (victim: Victim): unknown => chosen.add(victim) && addTo(room, victim.held.need, 1);

  while (!fits(need, room)) {
    choose(
      spared().reduce((best, victim) => (coverOf(victim, need, room) > coverOf(best, need, room) ? victim : best)),
    );
    yield;
  }
  // Each, from the oldest, gives way to the youngest that would do in its place, or to nobody.
  for (const victim of youngestFirst.filter((each) => chosen.has(each)).reverse()) {
    chosen.delete(victim);
    if (!fits(need, addTo(room, victim.held.need, -1)))
      choose(spared().find(({ held }) => fits(need, addTo(new Map(room), held.need, 1))) ?? victim);
    yield;
  }
  return [...chosen];
}
