import type { WorkerPorts } from './settings.js';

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
