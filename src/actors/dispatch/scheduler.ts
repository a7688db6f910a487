import { implement } from '../../machines/implement.js';
import { schedulerChart } from '../../machines/scheduler.js';
import { plan } from '../../scheduler/plan.js';
import type { DispatchContext } from '../contract.js';
import { Restarter } from '../restarter.js';
import type { Supervisor } from '../supervision.js';

/** Turns plans into entries. It launches nothing: a launch is a reaction to the apply. */
export class Scheduler {
  private readonly chart: Restarter<typeof schedulerChart>;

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
