import type { Cancel } from '../../ports/clock.js';
import { messageOf } from '../../protocol/errors.js';
import { shortened } from './runner.js';
import type { WorkerPorts } from './settings.js';

const probeWellEveryMs = 10_000;
const firstProbeSickMs = 500;
const longestProbeSickMs = 5000;

/**
 * Whether this worker can launch anything at all. It is judged by a probe that no job has a part in, so nobody's bad
 * jobs can take a healthy worker out.
 */
export class Health {
  /** Why it cannot, or null. */
  fault: string | null = null;
  private sickDelayMs = firstProbeSickMs;
  private cancelProbe: Cancel | undefined;

  constructor(
    private readonly ports: WorkerPorts,
    private readonly onChange: () => void,
  ) {}

  probe(): void {
    const { clock, logger } = this.ports;
    const before = this.fault;
    this.fault = this.findFault();
    this.sickDelayMs = before === null ? firstProbeSickMs : Math.min(2 * this.sickDelayMs, longestProbeSickMs);
    this.cancelProbe?.();
    this.cancelProbe = clock.after(this.fault === null ? probeWellEveryMs : this.sickDelayMs, () => this.probe());
    if (this.fault === before) return;
    if (this.fault === null) logger.info({}, 'this worker is well again, and takes jobs');
    else logger.warn({ fault: this.fault }, 'this worker is out, and takes no jobs until it is well');
    this.onChange();
  }

  stop(): void {
    this.cancelProbe?.();
  }

  private findFault(): string | null {
    try {
      this.ports.runner.probe();
      this.ports.record.syncNow();
      return null;
    } catch (error) {
      return shortened(messageOf(error));
    }
  }
}
