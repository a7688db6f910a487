import { CommanderError } from 'commander';
import { messageOf } from '../protocol/errors.js';
import { note } from './terminal/output.js';

export const exitCodes = {
  failed: 1,
  usage: 2,
  /** For commands that exit with a job's code: xce failed, not the job. */
  failedWhileWaiting: 125,
  interrupted: 130,
} as const;

/** The command line is wrong, and nothing has been touched. */
export class UsageError extends Error {}

/** Says what went wrong, without a stack, and returns the exit code. */
export function reportFailure(error: unknown): number {
  // Commander has printed its own message, or the help that was asked for.
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : exitCodes.usage;
  note(`error: ${messageOf(error)}`);
  return error instanceof UsageError ? exitCodes.usage : exitCodes.failed;
}
