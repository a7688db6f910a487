import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { eventually } from '../support/eventually.js';
import type { ProcessCluster } from '../support/process-cluster.js';

/** Flips a bit in the log of a controller that has stopped. */
export function damageLog(cluster: ProcessCluster, name: string) {
  const folder = cluster.dataDir(name);
  const path = join(
    folder,
    readdirSync(folder).findLast((file) => file.endsWith('.wal'))!,
  );
  const bytes = readFileSync(path);
  const secondFrame = bytes.indexOf(bytes.subarray(0, 4), 4);
  bytes[secondFrame + 24]! ^= 1;
  writeFileSync(path, bytes);
}

/** Restarts a controller with a damaged log. It stays fenced for as long as no leader can heal it. */
export async function restartCorrupt(cluster: ProcessCluster, name: string) {
  await cluster.terminate(name);
  damageLog(cluster, name);
  cluster.start(name);
  await eventually('the fence', async () => (await cluster.status(name)).fenced);
}
