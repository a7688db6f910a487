import type { Cancel, Clock } from '../../ports/clock.js';
import type { Logger } from '../../ports/logger.js';
import { measureSessions, proportionalBytes } from './proc.js';
import type { Run } from './run.js';

const sampleEveryMs = 1000;
const sampleLimitedEveryMs = 250;
/** A sample reads every process on the machine, so where they are many it waits this many times its own length. */
const restFactor = 10;

export interface Sampled {
  readonly run: Run;
  readonly memoryBytes: number | undefined;
  readonly events: { onOverMemory(): void };
}

/** Measures the running jobs, and tells which are over their memory limit. */
export class Sampler {
  private cancel: Cancel | undefined;
  private isWeighing = false;

  constructor(
    private readonly jobs: () => Sampled[],
    private readonly clock: Clock,
    private readonly logger: Logger,
  ) {
    this.schedule(0);
  }

  stop(): void {
    this.cancel?.();
  }

  private schedule(restMs: number): void {
    const isLimited = this.jobs().some(({ memoryBytes }) => memoryBytes !== undefined);
    const delayMs = Math.min(sampleEveryMs, isLimited ? Math.max(sampleLimitedEveryMs, restMs) : Infinity);
    this.cancel = this.clock.after(delayMs, () => {
      const began = this.clock.monotonic();
      this.sample().catch((error: unknown) => this.logger.warn({ err: error }, 'could not measure jobs'));
      this.schedule((this.clock.monotonic() - began) * restFactor);
    });
  }

  private async sample(): Promise<void> {
    const jobs = new Map(this.jobs().map((job) => [job.run.session, job]));
    if (jobs.size === 0) return;
    const suspects: [Sampled, number[]][] = [];
    for (const [session, measure] of measureSessions(new Set(jobs.keys()))) {
      const job = jobs.get(session);
      job?.run.observe(measure);
      if (job?.memoryBytes !== undefined && measure.maxRssBytes > job.memoryBytes) suspects.push([job, measure.pids]);
    }
    if (this.isWeighing) return;
    this.isWeighing = true;
    try {
      for (const [job, pids] of suspects) await this.weigh(job, pids);
    } finally {
      this.isWeighing = false;
    }
  }

  /**
   * Summed RSS counts a shared page once for each process, so it only raises the suspicion. The shares are read twice,
   * because a process that ends during one pass leaves its share to be counted again in the others.
   */
  private async weigh(job: Sampled, pids: readonly number[]): Promise<void> {
    const isOver = async (): Promise<boolean> => (await proportionalBytes(pids)) > (job.memoryBytes ?? Infinity);
    if ((await isOver()) && (await isOver()) && this.jobs().includes(job)) job.events.onOverMemory();
  }
}
