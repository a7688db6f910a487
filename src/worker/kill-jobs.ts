import { readdirSync } from 'node:fs';
import { keyOfFile } from './keeper/paths.js';
import { readStatus } from './keeper/status-file.js';
import { unless } from './system/files.js';
import { firstMarkOf, killMarked } from './system/marks.js';
import { familiesIn, isAlive, scanProcesses, signalGroups } from './system/proc.js';

/** Sends KILL to the keeper of a stopped worker, and to all its jobs. The worker's next start reports them as lost. */
export function killJobs(dataDir: string): void {
  const files = unless(['ENOENT', 'ENOTDIR'], () => readdirSync(`${dataDir}/run`));
  if (!files) return;
  killMarked(firstMarkOf(dataDir));
  const sessions = files.flatMap((file) => {
    const key = file.endsWith('.status') ? keyOfFile(file) : undefined;
    const beginning = key && readStatus(dataDir, key).beginning;
    return beginning && isAlive(beginning) ? beginning.pid : [];
  });
  if (sessions.length > 0)
    signalGroups(
      familiesIn(scanProcesses(), ({ session }) => sessions.includes(session)),
      'SIGKILL',
    );
}
