import type { JSX } from 'preact';
import type { Job } from '../../protocol/jobs.js';
import { outcome } from '../format.js';
import { Time } from './basics.js';

type Step = readonly [time: string | null, text: string];

/**
 * Attempts are listed as they happened, even if a clock stepped between two of their times. The job's own end is put
 * among them by its time, since a cancelled job ends before its processes do.
 */
function stepsOf(job: Job): Step[] {
  const { finishedAt, state, cancelledBy } = job;
  const steps: Step[] = [[job.submittedAt, `Submitted by ${job.owner}`]];
  if (job.array) steps.push([job.startedAt, 'First task started']);
  for (const one of job.attempts) {
    steps.push(
      [
        one.assignedAt,
        `Attempt ${one.attempt} assigned to ${one.worker}${one.workers.length > 1 ? ` and ${one.workers.length - 1} more` : ''}`,
      ],
      [one.startedAt, `Attempt ${one.attempt} started`],
      [one.finishedAt, `Attempt ${one.attempt} ended: ${outcome(one)}`],
    );
  }
  const place = Math.max(1, steps.findLastIndex(([time]) => time && finishedAt && time <= finishedAt) + 1);
  return steps.toSpliced(place, 0, [finishedAt, `Job ${state}${cancelledBy ? ` by ${cancelledBy}` : ''}`]);
}

export function Timeline({ job }: { job: Job }): JSX.Element {
  return (
    <ol class="timeline">
      {stepsOf(job).map(
        ([time, text]) =>
          time && (
            <li>
              {text} <Time at={time} />
            </li>
          ),
      )}
    </ol>
  );
}
