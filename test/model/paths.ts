// Paths through a production chart. Its guards are answered by the events, and its actions do nothing.
import { createActor, type AnyMachineSnapshot, type AnyStateMachine, type AnyStateNode } from 'xstate';
import { getAdjacencyMap, getShortestPaths, getStateNodes } from 'xstate/graph';
import { innermost, nameOfTransition, Trace, type Step } from './trace.js';

/** Something that can happen to an actor, as its chart sees it. */
export interface Occasion {
  /** The event that it causes, or `after` and the name of a delay. */
  event: string;
  /** The guards that it makes true. All others are false. */
  holds?: string[];
  /** The innermost states in which it can happen, if not all. */
  from?: string[];
  /** It leaves a world in which other causes would not work, so paths only end with it. */
  isLast?: boolean;
}

export type Path = (Step & { cause: string })[];

const nodesOf = (chart: AnyStateMachine): AnyStateNode[] => [chart.root, ...getStateNodes(chart.root)];
const definitionsOf = (chart: AnyStateMachine) =>
  nodesOf(chart).flatMap((node) => [...[...node.transitions.values()].flat(), ...(node.always ?? [])]);

export const transitionsOf = (chart: AnyStateMachine) => definitionsOf(chart).map(nameOfTransition);
export const statesOf = (chart: AnyStateMachine) =>
  nodesOf(chart).flatMap((node) => (Object.keys(node.states).length === 0 ? node.key : []));

export const initialStateOf = (chart: AnyStateMachine) => innermost(createActor(modelOf(chart)).getSnapshot().value);

function modelOf(chart: AnyStateMachine) {
  const guards = definitionsOf(chart).flatMap(({ guard }) => (typeof guard === 'string' ? guard : []));
  const delays = nodesOf(chart).flatMap((node) => node.after.map(({ delay }) => String(delay)));
  const answer =
    (guard: string) =>
    ({ event }: { event: { holds?: string[] } }) =>
      event.holds?.includes(guard) ?? false;
  return chart.provide({
    guards: Object.fromEntries(guards.map((guard) => [guard, answer(guard)])),
    delays: Object.fromEntries(delays.map((delay) => [delay, 1])),
  });
}

function eventsIn(state: AnyMachineSnapshot, occasions: [string, Occasion][]) {
  const nodes: AnyStateNode[] = state.status === 'active' ? state._nodes : [];
  const types = new Set(nodes.flatMap((node) => [...node.transitions.keys()]));
  return occasions.flatMap(([cause, { event, holds, from }]) =>
    [...types]
      .filter((type) => type.replace(/^xstate\.after\.(\w+).*/, 'after $1') === event)
      .map((type) => ({ type, cause, holds }))
      .filter((sent) => (!from || nodes.some(({ key }) => from.includes(key))) && takesTransition(state, sent)),
  );
}

/** `can` would overlook a transition that exists only to swallow an event. */
const takesTransition = (state: AnyMachineSnapshot, event: { type: string }) =>
  state.machine.getTransitionData(state, event).length > 0;

function predict(model: AnyStateMachine, events: { type: string; cause: string }[]): Path {
  const trace = new Trace();
  const actor = createActor(model, { id: 'model', clock: { setTimeout: () => 0, clearTimeout: () => {} } });
  trace.follow(actor.system, 'model');
  actor.start();
  for (const event of events) actor.send(event);
  return trace.steps.map((step, index) => ({ ...step, cause: events[index]!.cause }));
}

/** For each state, and each occasion that it reacts to: the shortest way there, and then that occasion. */
export function generatePaths(chart: AnyStateMachine, table: Record<string, Occasion>): Path[] {
  const model = modelOf(chart);
  const occasions = Object.entries(table);
  const onward = occasions.filter(([, { isLast }]) => !isLast);
  const serializeState = ({ value }: AnyMachineSnapshot) => JSON.stringify(value);
  const edges = getAdjacencyMap(model, { serializeState, events: (state) => eventsIn(state, occasions) });
  return getShortestPaths(model, { serializeState, events: (state) => eventsIn(state, onward) }).flatMap((path) => {
    const approach = path.steps.slice(1).map(({ event }) => event);
    const { transitions } = edges[serializeState(path.state) as keyof typeof edges]!;
    return Object.values(transitions).map(({ event }) => predict(model, [...approach, event]));
  });
}
