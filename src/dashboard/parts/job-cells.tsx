// What the lists of jobs and of tasks have in common.
import type { JSX } from 'preact';
import { jobStates } from '../../protocol/job-states.js';
import type { Job } from '../../protocol/jobs.js';
import { count, remarkOn } from '../format.js';
import { Badge, Links } from './basics.js';
import { Meter } from './meter.js';

const progressOrder = ['done', 'failed', 'cancelled', 'running', 'starting'] as const;

export const stateOptions = { '': 'any', ...Object.fromEntries(jobStates.map((state) => [state, state])) };

export function idCell({ id }: Job): JSX.Element {
  return <Links to="jobs" names={[id]} />;
}

export function stateCell(job: Job): JSX.Element {
  return (
    <>
      <Badge state={job.state} /> <span class="muted">{remarkOn(job)}</span>
    </>
  );
}

export function workersCell({ workers }: Job): JSX.Element | false {
  return workers.length > 0 && <Links to="workers" names={workers} max={2} />;
}

export function progressCell({ array, tasks }: Job): JSX.Element | undefined {
  if (!array || !tasks) return undefined;
  const shares = progressOrder.map((state) => ({ name: state, amount: tasks[state], series: `task-${state}` }));
  return (
    <Meter shares={shares} whole={array.size}>
      {count(tasks.done)} of {count(array.size)} done
      {tasks.failed > 0 && <span class="bad toned">, {count(tasks.failed)} failed</span>}
    </Meter>
  );
}
