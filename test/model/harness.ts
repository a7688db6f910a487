// Drives a real actor along every generated path of its chart, and fails unless it took every transition.
import assert from 'node:assert/strict';
import { isDeepStrictEqual } from 'node:util';
import type { AnyStateMachine } from 'xstate';
import type { SimTime } from '../sim/time.js';
import { suite } from '../support/suite.js';
import { generatePaths, initialStateOf, statesOf, transitionsOf, type Occasion, type Path } from './paths.js';
import { Trace, type Step } from './trace.js';

const longestWaitMs = 20_000;

export interface Cause<Scene> extends Occasion {
  /** Absent if waiting is enough. `next` names the cause that follows, for a state that decides on entry. */
  run?(scene: Scene, next: string | undefined): unknown;
  /** What the step shows from outside, beyond the check of the state that it leads to. */
  effect?(scene: Scene): unknown;
}

export interface Model<Scene extends { time?: SimTime }> {
  chart: AnyStateMachine;
  /** Puts the real actor in the chart's initial state, and has `trace` follow it. `plan` names the causes to come. */
  start(trace: Trace, plan: string[]): Scene;
  /** Where several lead to a state equally soon, paths go through the first. */
  causes: Record<string, Cause<Scene>>;
  /** What each innermost state looks like from outside. A transient one is left before anyone can look. */
  checks: Record<string, ((scene: Scene) => unknown) | 'transient'>;
  /** Virtual time for a step's writes and messages to land before it is checked. */
  settleMs?: number;
}

/** A model with its scene's type forgotten, so that all can be in one list. */
export interface ModelTest {
  chart: AnyStateMachine;
  declare(): void;
}

class Walk<Scene extends { time?: SimTime }> {
  private readonly trace = new Trace();
  private readonly scene: Scene;
  private state: string;

  constructor(
    private readonly model: Model<Scene>,
    private readonly path: Path,
    private readonly seen: { transitions: Set<string>; states: Set<string> },
  ) {
    this.state = initialStateOf(model.chart);
    this.scene = model.start(
      this.trace,
      path.map(({ cause }) => cause),
    );
  }

  run() {
    const { model, path, scene, trace } = this;
    assert.equal(trace.clearedIn ?? this.state, this.state, 'the scene does not begin in the initial state');
    this.checkState();
    for (const [index, expected] of path.entries()) {
      const { run, effect } = model.causes[expected.cause]!;
      if (run) {
        assert(this.isResting(), `the actor left ${this.state} before "${expected.cause}"`);
        trace.clear();
        run(scene, path[index + 1]?.cause);
      }
      const taken = this.await(expected);
      assert.equal(taken.state, expected.state);
      for (const transition of taken.transitions) this.seen.transitions.add(transition);
      this.state = taken.state;
      if (model.settleMs) for (const limit = scene.time!.now + model.settleMs; scene.time!.step(limit););
      this.checkState();
      effect?.(scene);
    }
  }

  /** Steps that stay in the state, such as heartbeats, may come first. Any other is a departure from the model. */
  private await({ transitions }: Step) {
    const { time } = this.scene;
    for (const limit = (time?.now ?? 0) + longestWaitMs; ;) {
      const step = this.trace.steps.shift();
      if (!step) assert(time?.step(limit), `the actor never took ${transitions.join(', ')}`);
      else if (isDeepStrictEqual(step.transitions, transitions)) return step;
      else
        assert(
          step.state === this.state,
          `the actor took ${step.transitions.join(', ')}, not ${transitions.join(', ')}`,
        );
    }
  }

  private isResting() {
    return this.trace.steps.every(({ state }) => state === this.state);
  }

  private checkState() {
    const check = this.model.checks[this.state]!;
    if (check === 'transient') assert(!this.isResting(), `the actor stayed in ${this.state}`);
    else if (this.isResting()) check(this.scene);
    else return;
    this.seen.states.add(this.state);
  }
}

export function modelTest<Scene extends { time?: SimTime }>(model: Model<Scene>): ModelTest {
  const { chart, causes, checks } = model;
  const declare = () =>
    suite(`the ${chart.id} chart`, (test) => {
      const paths = generatePaths(chart, causes);
      const seen = { transitions: new Set<string>(), states: new Set<string>() };
      const missing = (all: string[], found: Set<string>) => all.filter((name) => !found.has(name));

      test(`${chart.id}: every state has a check, and every cause is on a path`, () => {
        assert.deepEqual(Object.keys(checks).sort(), statesOf(chart).sort());
        assert.deepEqual(missing(Object.keys(causes), new Set(paths.flat().map(({ cause }) => cause))), []);
      });

      for (const path of paths) {
        const title = path.map(({ cause, state }) => `${cause} → ${state}`).join('; ');
        test(`${chart.id}: ${title}`, () => new Walk(model, path, seen).run());
      }

      test(`${chart.id}: the real actor took every transition, and was seen in every state`, () => {
        const all = transitionsOf(chart);
        assert.equal(new Set(all).size, all.length, 'two transitions have the same source, event and guard');
        const untaken = missing(all, seen.transitions);
        assert(untaken.length === 0, `no path took ${untaken.join('; ')}`);
        assert.deepEqual(missing(statesOf(chart), seen.states), []);
      });
    });
  return { chart, declare };
}
