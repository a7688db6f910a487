import type { AnyActorRef, AnyMachineSnapshot, StateValue } from 'xstate';
import type { Clock } from '../../ports/clock.js';
import type { Telemetry } from '../../protocol/telemetry.js';
import { isoTime } from '../../protocol/time.js';

const maxTransitionsPerChart = 12;

const censuses = new WeakMap<AnyActorRef['system'], Census>();

/** The census of the tree that `actor` is in, if one is taken. */
export function censusOf(actor: AnyActorRef): Census | undefined {
  return censuses.get(actor.system);
}

function leafOf(value: StateValue): string {
  if (typeof value === 'string') return value;
  const [[name, inner] = ['', '']] = Object.entries(value);
  return `${name}.${leafOf(inner ?? '')}`;
}

/** The living actors of one supervision tree, commit actors apart, and the latest changes of their states. */
export class Census {
  /** Parents come before their children. Those that only supervise have no chart, and so no entry here. */
  readonly living = new Map<AnyActorRef, Telemetry['actors'][number] | undefined>();
  private readonly latest = new Map<string, { timeMs: number; actor: string; from: string; to: string }[]>();

  constructor(
    root: AnyActorRef,
    private readonly clock: Clock,
  ) {
    censuses.set(root.system, this);
    this.enrol(root);
  }

  enrol(actor: AnyActorRef): void {
    const { machine, value } = actor.getSnapshot() as Partial<AnyMachineSnapshot>;
    const entry = machine && { id: actor.id, chart: machine.id, state: leafOf(value as StateValue) };
    const leave = (): void => void this.living.delete(actor);
    this.living.set(actor, entry);
    actor.subscribe({
      next: (snapshot: AnyMachineSnapshot) => entry && this.note(entry, leafOf(snapshot.value as StateValue)),
      complete: leave,
      error: leave,
    });
  }

  report(): Pick<Telemetry, 'actors' | 'transitions'> {
    const transitions = [...this.latest].flatMap(([chart, changes]) => changes.map((change) => ({ chart, ...change })));
    return {
      actors: [...this.living.values()].flatMap((entry) => (entry ? { ...entry } : [])),
      transitions: transitions
        .sort((a, b) => a.timeMs - b.timeMs)
        .map(({ timeMs, ...rest }) => ({ at: isoTime(timeMs), ...rest })),
    };
  }

  private note(entry: Telemetry['actors'][number], state: string): void {
    if (state === entry.state) return;
    const changes = this.latest.get(entry.chart) ?? [];
    if (
      changes.push({ timeMs: this.clock.now(), actor: entry.id, from: entry.state, to: state }) > maxTransitionsPerChart
    )
      changes.shift();
    this.latest.set(entry.chart, changes);
    entry.state = state;
  }
}
