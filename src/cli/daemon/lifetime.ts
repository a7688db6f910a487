import { setTimeout as sleep } from 'node:timers/promises';
import { reportFailure } from '../failure.js';

export interface DaemonFlags {
  readonly tethered?: boolean;
}

export type Stop = (cause: string) => Promise<void>;

/** A dead disk or a stuck peer must not make a daemon deaf to SIGTERM. Stopping short is as safe as a crash. */
const stopDeadlineMs = 15_000;

function whenAskedToStop({ tethered }: DaemonFlags): Promise<string> {
  return new Promise((resolve) => {
    for (const signal of ['SIGTERM', 'SIGINT']) process.on(signal, resolve);
    if (tethered) process.stdin.on('close', () => resolve('its parent let go')).resume();
  });
}

/** Starts a daemon, and stops it when asked. It then exits outright: a hooks module may hold timers and sockets. */
export async function runDaemon(flags: DaemonFlags, start: (stopping: AbortSignal) => Promise<Stop>): Promise<never> {
  const asked = whenAskedToStop(flags);
  const stopping = new AbortController();
  const overdue = asked.then(async () => {
    stopping.abort();
    await sleep(stopDeadlineMs);
    throw new Error(`gave up on a clean stop after ${stopDeadlineMs / 1000} s`);
  });
  try {
    await Promise.race([start(stopping.signal).then(async (stop) => stop(await asked)), overdue]);
    process.exit(0);
  } catch (error) {
    process.exit(reportFailure(error));
  }
}
