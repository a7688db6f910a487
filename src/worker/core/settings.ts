import type { Clock } from '../../ports/clock.js';
import type { Logger } from '../../ports/logger.js';
import type { Network } from '../../ports/network.js';
import type { Capacity, Containment, Traits } from '../../protocol/workers.js';
import type { DurableRecord } from './record.js';
import type { Runner } from './runner.js';

export interface WorkerSettings {
  readonly name: string;
  readonly capacity: Capacity;
  readonly traits?: Traits;
  /** Names the data directory during this boot of this machine. */
  readonly home: string;
  readonly containment: Containment;
  readonly controllers: readonly string[];
  /** How often running attempts report what they have used. */
  readonly usageEveryMs?: number;
}

/** All that the core can reach, so that a simulator can run it. */
export interface WorkerPorts {
  readonly clock: Clock;
  readonly network: Network;
  readonly logger: Logger;
  readonly record: DurableRecord;
  readonly runner: Runner;
}

/**
 * Blocks until the record is durable, or logs why it is not. A full disk must not stop the worker from ending jobs and
 * reporting on them, and no attempt starts without a sync of its own, which covers every change before it.
 */
export function syncOrWarn({ record, logger }: WorkerPorts): void {
  try {
    record.syncNow();
  } catch (error) {
    logger.warn({ err: error }, 'could not sync the journal; launches will fail until it can be written');
  }
}
