import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { unless } from './system/files.js';
import { fateOf, measureSessions } from './system/proc.js';
import { findSupervisor, signalSession } from './system/run.js';

/** Sends KILL to every job that a stopped worker left running. Its next start reports them as lost. */
export function killJobs(dataDir: string): void {
  const folder = join(dataDir, 'run');
  const sessions = (unless(['ENOENT'], () => readdirSync(folder)) ?? []).flatMap((file) => {
    const supervisor = file.endsWith('.status') ? findSupervisor(join(folder, file)) : undefined;
    return supervisor && fateOf(supervisor) === 'alive' ? supervisor.pid : [];
  });
  for (const [session, measure] of measureSessions(new Set(sessions))) signalSession(session, measure, 'SIGKILL');
}
