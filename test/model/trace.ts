import type { AnyActorRef, AnyMachineSnapshot, AnyTransitionDefinition, StateValue } from 'xstate';

/** All that an actor did about one event. */
export interface Step {
  transitions: string[];
  /** The innermost state in which it ended. */
  state: string;
}

export function nameOfTransition({ source, eventType, guard }: AnyTransitionDefinition) {
  const trigger = eventType.replace(/^xstate\.after\.(\w+).*/, 'after $1') || 'always';
  return `${source.id}: ${trigger}${typeof guard === 'string' ? ` [${guard}]` : ''}`;
}

export const innermost = (value: StateValue): string =>
  typeof value === 'string' ? value : innermost(Object.values(value)[0]!);

/** The steps that an actor has taken, and that a test has yet to account for. */
export class Trace {
  readonly steps: Step[] = [];
  /** Where the steps that were last cleared had led. */
  clearedIn: string | undefined;

  follow(system: AnyActorRef['system'], id: string) {
    const taken: string[] = [];
    system.inspect((event) => {
      if ((event.actorRef as AnyActorRef).id !== id) return;
      if (event.type === '@xstate.microstep') taken.push(...event._transitions.map(nameOfTransition));
      if (event.type !== '@xstate.snapshot') return;
      if (taken.length === 0) return;
      this.steps.push({ transitions: taken.splice(0), state: innermost((event.snapshot as AnyMachineSnapshot).value) });
    });
  }

  clear() {
    this.clearedIn = this.steps.splice(0).at(-1)?.state;
  }
}
