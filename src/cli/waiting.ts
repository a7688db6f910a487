import { constants } from 'node:os';
import type { Job } from '../protocol/jobs.js';
import { exitCodes } from './failure.js';

const signalBase = 128;

/** The job's own code, as a shell would report it. A job that is not `done` never gives 0. */
export function exitCodeOf({ state, exitCode, signal }: Job): number {
  if (state === 'done') return 0;
  const signalNumber = signal === null ? undefined : constants.signals[signal as NodeJS.Signals];
  return signalNumber === undefined ? exitCode || exitCodes.failed : signalBase + signalNumber;
}

export function howToCancel(ids: readonly string[]): string {
  return `Stopped waiting; nothing was cancelled. To cancel: xce cancel ${ids.join(' ')}`;
}
