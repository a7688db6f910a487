import { isDeepStrictEqual } from 'node:util';
import type { AnyActorRef, AnyEventObject, AnyMachineSnapshot, Subscription } from 'xstate';
import { commitChart } from '../../machines/commit.js';
import type { Cancel, Clock } from '../../ports/clock.js';
import type { Random } from '../../ports/random.js';
import type { InspectionPage, InspectionRecord } from '../../protocol/inspection.js';
import type { Census } from './census.js';

export const inspectionLimits = {
  /** How long inspection stays attached after the last read. */
  leaseMs: 5000,
  records: 4096,
  commitActorsPerSecond: 5,
  /** How often one type of event is recorded for one actor. */
  repeatsPerSecond: 5,
  stepsPerSecond: 500,
} as const;

/** Real events hold entries, environments and connections, so readers see only the type and these numeric fields. */
const shownFields = ['term', 'lsn', 'count'] as const;

type ShownEvent = Extract<InspectionRecord, { kind: 'step' }>['event'];
type Condition = Pick<InspectionRecord, 'status' | 'value'>;

interface Inspected {
  readonly actor: AnyActorRef;
  readonly census: Pick<Census, 'living'>;
  readonly settings: { readonly name: string };
  readonly ports: { readonly clock: Clock; readonly random: Random };
}

function reduceEvent(event: AnyEventObject): ShownEvent {
  const numbers = shownFields.filter((field) => typeof event[field] === 'number');
  return { type: event.type, ...Object.fromEntries(numbers.map((field) => [field, event[field] as number])) };
}

/** Each chart's JSON is cached, since thousands of sessions share one chart. */
const chartTexts = new WeakMap<object, string>();

function chartText(config: object): string {
  const text = chartTexts.get(config) ?? JSON.stringify(config);
  chartTexts.set(config, text);
  return text;
}

function snapshotOf(actor: AnyActorRef): Pick<Condition, 'status'> & Partial<AnyMachineSnapshot> {
  return actor.getSnapshot() as AnyMachineSnapshot;
}

function conditionOf(actor: AnyActorRef): Condition {
  const snapshot = snapshotOf(actor);
  return { status: snapshot.status, value: (snapshot.value as Condition['value'] | undefined) ?? null };
}

/** Observes the supervision tree for as long as somebody keeps reading, and not at all otherwise. */
export class Inspection {
  private recording: Recording | undefined;
  private cancelLease: Cancel | undefined;

  constructor(private readonly inspected: Inspected) {}

  read(cursor: string | undefined): InspectionPage {
    this.recording ??= new Recording(this.inspected);
    this.cancelLease?.();
    this.cancelLease = this.inspected.ports.clock.after(inspectionLimits.leaseMs, () => this.detach());
    return this.recording.read(cursor);
  }

  detach(): void {
    this.cancelLease?.();
    this.recording?.subscription.unsubscribe();
    this.recording = undefined;
  }
}

/** The latest records of one attachment, which all readers share. */
class Recording {
  readonly subscription: Subscription;
  private readonly id: string;
  private readonly ring: InspectionRecord[] = [];
  private written = 0;
  private skipped = 0;
  /** Parents first, each with the state in which readers last saw it. */
  private readonly shown = new Map<AnyActorRef, Condition['value']>();
  private readonly spent = new Map<string, number>();
  private spentSince = -Infinity;

  constructor(private readonly inspected: Inspected) {
    this.id = inspected.ports.random.id();
    for (const actor of inspected.census.living.keys()) this.shown.set(actor, conditionOf(actor).value);
    this.subscription = inspected.actor.system.inspect((seen) => {
      if (seen.type === '@xstate.snapshot') this.observe(seen.actorRef as AnyActorRef, seen.event);
    });
  }

  read(cursor = ''): InspectionPage {
    this.catchUp();
    const from = cursor.startsWith(`${this.id}.`) ? Number(cursor.slice(this.id.length + 1)) : NaN;
    const unread = this.written - from;
    const isFresh = !(Number.isInteger(from) && unread >= 0 && unread <= this.ring.length);
    return {
      node: this.inspected.settings.name,
      root: this.inspected.actor.sessionId,
      isFresh,
      records: isFresh
        ? [...this.shown.keys()].map((actor) => this.describe(actor))
        : Array.from(
            { length: unread },
            (_, index) => this.ring[(from + index) % inspectionLimits.records] ?? [],
          ).flat(),
      skipped: this.skipped,
      cursor: `${this.id}.${this.written}`,
    };
  }

  /** A commit actor is shown for its whole life or not at all. Other actors are always shown, with steps rationed. */
  private observe(actor: AnyActorRef, event: AnyEventObject): void {
    // A parent hears of each child's end under a type of its own, which would use up the ration and add nothing.
    if (event.type.startsWith('xstate.done.actor.')) return;
    const isCommit = snapshotOf(actor).machine?.config === commitChart.config;
    if (event.type === 'xstate.init') {
      if (!isCommit || this.maySpend('commits', inspectionLimits.commitActorsPerSecond)) this.introduce(actor);
      else this.skipped++;
    } else if (this.shown.has(actor) && (isCommit || this.mayStep(actor, event))) this.step(actor, reduceEvent(event));
    else this.skipped++;
  }

  private mayStep(actor: AnyActorRef, event: AnyEventObject): boolean {
    const { repeatsPerSecond, stepsPerSecond } = inspectionLimits;
    return (
      this.maySpend(`${actor.sessionId} ${event.type}`, repeatsPerSecond) && this.maySpend('steps', stepsPerSecond)
    );
  }

  private maySpend(budget: string, perSecond: number): boolean {
    const now = this.inspected.ports.clock.monotonic();
    if (now - this.spentSince >= 1000) {
      this.spent.clear();
      this.spentSince = now;
    }
    const spent = this.spent.get(budget) ?? 0;
    this.spent.set(budget, spent + 1);
    return spent < perSecond;
  }

  /** Whatever was skipped, a reader ends up with every actor's true state. */
  private catchUp(): void {
    for (const [actor, lastShown] of this.shown) {
      const { status, value } = conditionOf(actor);
      if (status !== 'active' || !isDeepStrictEqual(value, lastShown)) this.step(actor, null);
    }
  }

  /** A child can start within its parent's own start, and so be seen first. */
  private introduce(actor: AnyActorRef): void {
    if (this.shown.has(actor)) return;
    if (actor._parent) this.introduce(actor._parent);
    const record = this.describe(actor);
    this.shown.set(actor, record.value);
    this.write(record);
  }

  private step(actor: AnyActorRef, event: ShownEvent): void {
    const condition = conditionOf(actor);
    if (condition.status === 'active') this.shown.set(actor, condition.value);
    else this.shown.delete(actor);
    this.write({ kind: 'step', timeMs: this.inspected.ports.clock.now(), actor: actor.sessionId, ...condition, event });
  }

  private describe(actor: AnyActorRef): InspectionRecord {
    const { machine } = snapshotOf(actor);
    return {
      kind: 'actor',
      timeMs: this.inspected.ports.clock.now(),
      actor: actor.sessionId,
      name: actor.id,
      parent: actor._parent?.sessionId ?? null,
      chart: machine ? chartText(machine.config) : null,
      ...conditionOf(actor),
    };
  }

  private write(record: InspectionRecord): void {
    this.ring[this.written++ % inspectionLimits.records] = record;
  }
}
