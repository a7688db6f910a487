import type { AnyActorRef } from 'xstate';
import { implement } from '../../machines/implement.js';
import { schedulerChart } from '../../machines/scheduler.js';
import { plan, type Conditions } from '../../scheduler/plan.js';
import { Restarter, type Supervisor } from '../supervision/supervisor.js';
import type { DispatchContext } from './context.js';
import type { Space } from './space.js';

interface Supplies extends Pick<Conditions, 'unableToLaunch' | 'succeeding'> {
  readonly space: Space;
  availableWorkers(): Iterable<string>;
}

/** Turns plans into entries. It launches nothing: a launch is a reaction to the apply. */
export class Scheduler {
  private readonly chart: Restarter<typeof schedulerChart>;

  constructor(context: DispatchContext, supervisor: Supervisor, supplies: Supplies) {
    const { slices } = context;
    const { space, availableWorkers, unableToLaunch, succeeding } = supplies;
    let pass: ReturnType<typeof plan>;
    const awaitTurn = ({ self }: { self: AnyActorRef }): void =>
      context.clock.defer(() => slices.add(() => self.send({ type: 'turn' })));
    const logic = implement(schedulerChart, {
      guards: { hasAssignments: ({ event }) => event.type === 'planned' && event.count > 0 },
      actions: {
        awaitTurn,
        beginPass: () => {
          space.releaseClaims();
          pass = plan(context.state, {
            now: context.now(),
            available: availableWorkers(),
            unableToLaunch,
            succeeding,
            claimSpace: (job) => space.claim(job),
          });
        },
        continuePass: ({ self }) => {
          let step = pass.next();
          while (!step.done && slices.hasTime) step = pass.next();
          if (!step.done) return awaitTurn({ self });
          const assignments = step.value;
          if (assignments.length === 0) space.releaseClaims();
          else context.propose({ type: 'jobAssign', assignments }, () => self.send({ type: 'planApplied' }));
          self.send({ type: 'planned', count: assignments.length });
        },
      },
    });
    this.chart = new Restarter(supervisor, context, {
      id: 'scheduler',
      logic,
      onStart: (actor) => actor.send({ type: 'changed' }),
    });
  }

  wake(): void {
    this.chart.actor?.send({ type: 'changed' });
  }

  stop(): void {
    this.chart.stop();
  }
}
