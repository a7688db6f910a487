import type { Trial } from '../trial.js';
import { Fleet } from './fleet.js';
import { XceCluster, type ClientWriter } from './xce.js';

/** A new cluster, with a client and fake workers. */
export interface Site {
  readonly cluster: XceCluster;
  readonly writer: ClientWriter;
  readonly fleet: Fleet;
}

export async function withFleet<T>(trial: Trial, size: number, use: (site: Site) => Promise<T>): Promise<T> {
  await using cluster = await XceCluster.start(trial);
  await using writer = await cluster.writer();
  await using fleet = await Fleet.start(cluster, size);
  return await use({ cluster, writer, fleet });
}
