import type { AnyActorRef } from 'xstate';
import { implement } from '../../machines/implement.js';
import { schedulerChart } from '../../machines/scheduler.js';
import { type Conditions, type Decision, plan } from '../../scheduler/plan.js';
import { Restarter, type Supervisor } from '../supervision/supervisor.js';
import type { DispatchContext } from './context.js';
import type { Space } from './space.js';

interface Supplies extends Pick<Conditions, 'unableToLaunch' | 'faults' | 'succeeding'> {
  readonly space: Space;
  availableWorkers(): Iterable<string>;
}

/** Turns plans into entries. It launches nothing: a launch is a reaction to the apply. */
export class Scheduler {
  expectedStarts: Decision['expectedStarts'] = new Map();
  private readonly chart: Restarter<typeof schedulerChart>;
  private lookedAheadAtLsn = 0;
  private looksAhead = false;

  constructor(
    private readonly context: DispatchContext,
    supervisor: Supervisor,
    supplies: Supplies,
  ) {
    const { slices } = context;
    const { space, availableWorkers, unableToLaunch, faults, succeeding } = supplies;
    let pass: ReturnType<typeof plan>;
    let looksAhead = false;
    const awaitTurn = ({ self }: { self: AnyActorRef }): void =>
      context.clock.defer(() => slices.add(() => self.send({ type: 'turn' })));
    const logic = implement(schedulerChart, {
      guards: { hasAssignments: ({ event }) => event.type === 'planned' && event.count > 0 },
      actions: {
        awaitTurn,
        beginPass: () => {
          space.releaseClaims();
          [looksAhead, this.looksAhead] = [this.looksAhead, false];
          pass = plan(context.state, {
            looksAhead,
            faults,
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
          const { assignments, preemptions, expectedStarts } = step.value;
          if (looksAhead) this.expectedStarts = expectedStarts;
          const count = assignments.length + preemptions.length;
          const fact = { type: 'jobAssign', assignments, ...(preemptions.length > 0 && { preemptions }) } as const;
          if (count === 0) space.releaseClaims();
          else context.propose(fact, () => self.send({ type: 'planApplied' }));
          self.send({ type: 'planned', count });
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

  /** Brings `expectedStarts` up to date. Doing that in every pass would slow a full cluster down. */
  maybeLookAhead(): void {
    const { appliedLsn, index } = this.context.state;
    if (appliedLsn === this.lookedAheadAtLsn || index.shapes.queues.size + this.expectedStarts.size === 0) return;
    [this.lookedAheadAtLsn, this.looksAhead] = [appliedLsn, true];
    this.wake();
  }

  stop(): void {
    this.chart.stop();
  }
}
