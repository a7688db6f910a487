import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { unless } from './system/files.js';
import { fateOf } from './system/proc.js';
import { findSupervisor } from './system/run.js';

/** Sends KILL to every job that a stopped worker left running. Its next start reports them as lost. */
export function killJobs(dataDir: string): void {
  const folder = join(dataDir, 'run');
  for (const file of unless(['ENOENT'], () => readdirSync(folder)) ?? []) {
    const supervisor = file.endsWith('.status') ? findSupervisor(join(folder, file)) : undefined;
    if (supervisor && fateOf(supervisor) === 'alive') unless(['ESRCH'], () => process.kill(-supervisor.pid, 'SIGKILL'));
  }
}
