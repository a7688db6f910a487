import { initialTransition, transition } from 'xstate';
import type { ActorOptions, AnyStateMachine, AnyStateNode } from 'xstate';
import type { Cancel, Clock } from '../ports/clock.js';

/** The names that a chart uses, as `types` for `createMachine`. */
export interface ChartTypes<Event, Action extends string, Guard extends string = never, Delay extends string = never> {
  events: Event;
  actions: { [Name in Action]: { type: Name } }[Action];
  guards: { [Name in Guard]: { type: Name } }[Guard];
  delays: Delay;
}

type Implementations<Chart extends AnyStateMachine> = Parameters<Chart['provide']>[0];

/** Binds a chart's names to code. XState would skip an action that has none in silence; this throws. */
export function implement<Chart extends AnyStateMachine>(chart: Chart, code: Implementations<Chart>): Chart {
  const bound = chart.provide(code) as Chart;
  const missing = actionNames(chart.root).filter((name) => !(name in bound.implementations.actions));
  if (missing.length > 0) throw new Error(`the ${chart.id} chart has no code for ${missing.join(', ')}`);
  return bound;
}

function actionNames(node: AnyStateNode): string[] {
  const transitions = [...[...node.transitions.values()].flat(), ...(node.always ?? [])];
  const actions = [...node.entry, ...node.exit, ...transitions.flatMap((transition) => transition.actions)];
  const children = Object.values<AnyStateNode>(node.states);
  return [...actions.filter((action) => typeof action === 'string'), ...children.flatMap(actionNames)];
}

/** Makes a tree's delays run on our clock. */
export function timersOn(clock: Clock): ActorOptions<AnyStateMachine>['clock'] {
  return { setTimeout: (task, delayMs) => clock.after(delayMs, task), clearTimeout: (cancel: Cancel) => cancel() };
}

/** Reads a flat chart into a function that says where an event leads from a state, if the chart allows it. */
export function tableOf<State extends string, Event extends string>(
  chart: AnyStateMachine,
): (state: State, event: Event) => State | undefined {
  const movesFrom = (value: string): Map<string, State> => {
    const from = chart.resolveState({ value, context: {} });
    const allowed = chart.events.filter((type) => from.can({ type }));
    return new Map(allowed.map((type) => [type, transition(chart, from, { type })[0].value as State]));
  };
  const moves = new Map(Object.keys(chart.states).map((state) => [state, movesFrom(state)]));
  return (state, event) => moves.get(state)?.get(event);
}

/**
 * For a chart that has an actor for every request: they all start from one snapshot, which spares each of them half its
 * cost. Every transition is still the chart's own.
 */
export function withSharedStart<Machine extends AnyStateMachine>(machine: Machine): Machine {
  const [snapshot, actions] = initialTransition<AnyStateMachine>(machine);
  if (actions.length > 0 || machine.config.context)
    throw new Error(`the chart ${machine.id} does something as it starts`);
  return Object.assign(machine.provide({}), { getInitialSnapshot: () => snapshot }) as unknown as Machine;
}
