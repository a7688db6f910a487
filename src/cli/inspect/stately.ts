import { createInspector, type StatelyInspectionEvent } from '@statelyai/inspect';
import type { AnyActorRef } from 'xstate';
import type { InspectionPage, InspectionRecord } from '../../protocol/inspection.js';

/** The library's default of 10 would cut into a chart that is three states deep. */
const serializationDepthLimit = 32;

function translate(record: InspectionRecord, rootId: string): StatelyInspectionEvent[] {
  const messages: StatelyInspectionEvent[] = [];
  // Given an actor by hand, the library knows neither its name nor its root, and stamps it with our own time.
  const known = { rootId, createdAt: String(record.timeMs), ...(record.kind === 'actor' && { name: record.name }) };
  const inspector = createInspector(
    { send: (message) => messages.push({ ...message, ...known }) },
    { serializationDepthLimit },
  );
  const snapshot = { status: record.status, value: record.value ?? undefined, context: {} };

  if (record.kind === 'actor') {
    const config: unknown = record.chart === null ? { id: record.name } : JSON.parse(record.chart);
    const parent = record.parent === null ? undefined : { sessionId: record.parent };
    inspector.actor(
      { sessionId: record.actor, logic: { config }, _parent: parent } as unknown as AnyActorRef,
      snapshot,
    );
    inspector.snapshot(record.actor, snapshot, { event: { type: 'xstate.init' } });
  } else {
    const event = record.event ?? { type: 'xce.skipped' };
    inspector.event(record.actor, event);
    inspector.snapshot(record.actor, snapshot, { event });
  }
  return messages;
}

/** A controller's records, as the messages that the Stately Inspector expects. */
export function statelyMessages({ records, root }: InspectionPage): StatelyInspectionEvent[] {
  return records.flatMap((record) => translate(record, root));
}
