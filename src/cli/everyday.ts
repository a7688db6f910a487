// The commands that scripts call in loops. The build gives them a precompiled bundle of their own.
import { namedGroup, runProgram, type Group } from './program.js';
import { exitIfFlushed } from './terminal/output.js';

export const everydayGroups: readonly Group[] = [
  [['submit'], () => import('./commands/submit.js')],
  [['run'], () => import('./commands/run.js')],
  [['jobs', 'tasks', 'show', 'wait', 'logs'], () => import('./commands/jobs.js')],
  [['cancel', 'hold', 'release', 'retry', 'update', 'signal', 'requeue'], () => import('./commands/job-controls.js')],
  [['usage'], () => import('./commands/usage.js')],
  [['queues'], () => import('./commands/queues.js')],
  [['pools'], () => import('./commands/pools.js')],
  [['workers'], () => import('./commands/workers.js')],
  [['status'], () => import('./commands/status.js')],
];

export function runIfEveryday(): Promise<void> | undefined {
  return namedGroup(everydayGroups) && runProgram(everydayGroups).then(exitIfFlushed);
}
