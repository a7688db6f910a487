import type { Actor } from 'xstate';
import { implement } from '../../machines/implement.js';
import { schedulerChart } from '../../machines/scheduler.js';
import type { Cancel } from '../../ports/clock.js';
import { plan } from '../../scheduler/plan.js';
import type { DispatchContext } from '../contract.js';
import { restartOnFailure, stopChild, type Supervisor } from '../supervision.js';

/** Turns plans into entries. It launches nothing: a launch is a reaction to the apply. */
export class Scheduler {
  readonly stop: Cancel;
  private actor: Actor<typeof schedulerChart> | undefined;

  constructor(context: DispatchContext, supervisor: Supervisor, availableWorkers: () => Iterable<string>) {
    const logic = implement(schedulerChart, {
      guards: { isEmptyPlan: ({ event }) => event.type === 'planned' && event.count === 0 },
      actions: {
        proposePlan: ({ self }) => {
          const assignments = plan(context.state, availableWorkers(), context.clock.now());
          if (assignments.length > 0)
            context.propose({ type: 'jobAssign', assignments }, () => self.send({ type: 'planApplied' }));
          self.send({ type: 'planned', count: assignments.length });
        },
      },
    });
    const report = (error: unknown): void =>
      context.logger.error({ err: error }, 'the scheduler failed; restarting it');
    this.stop = restartOnFailure(context.clock, report, (fail) => {
      const actor = supervisor.spawn(logic, 'scheduler', fail);
      this.actor = actor.start();
      this.wake();
      return () => stopChild(actor);
    });
  }

  wake(): void {
    this.actor?.send({ type: 'changed' });
  }
}
