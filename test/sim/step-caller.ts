import type { Job } from '../../src/protocol/jobs.js';
import type { StepEvent } from '../../src/protocol/steps.js';
import type { Report } from './checkers/report.js';
import type { SimClient } from './client.js';

/**
 * Runs a step of two ranks on each of a job's workers. It asks for their start in every call, and twice more when they are
 * over, as a caller whose answers were lost might.
 */
export function runStep(client: SimClient, report: Report, { id, workers }: Job, durationMs: number) {
  const progress = { callers: 1 };
  client.call('startStep', { id }).onReply = (numbered) => {
    progress.callers = numbered.ok ? workers.length : 0;
    if (!numbered.ok) return;
    for (const [position, worker] of workers.entries()) {
      const ranks = [2 * position, 2 * position + 1];
      const start = { command: ['sleep', `${durationMs}`], ranks, size: 2 * workers.length, inputTo: [] };
      const events: StepEvent[] = [];
      const call = (timesOver: number) => {
        const wasOver = timesOver > 0;
        const input = { id, worker, ...numbered.value, start, taken: events.length, waitMs: 300 };
        client.call('callStep', input).onReply = (answer) => {
          if (answer.ok) events.push(...answer.value.events);
          if (answer.ok && timesOver < 2) return call(timesOver + Number(wasOver || answer.value.isOver));
          progress.callers--;
          const told = events.map((event) => `${event.rank} ${'data' in event ? atob(event.data) : 'ended'}`);
          report.require(new Set(told).size === told.length, `a step of job ${id} told something twice`);
          const isWhole = ranks.every(
            (rank) => told.includes(`${rank} ended`) === told.includes(`${rank} rank ${rank}\n`),
          );
          report.require(!wasOver || isWhole, `a step of job ${id} lost some of its output: ${told.join()}`);
        };
      };
      call(0);
    }
  };
  return progress;
}
