// One watcher through the leader, and a stale reader on each member. They record all that they are told.
import { setTimeout as sleep } from 'node:timers/promises';
import { XceError, type Client } from '../../src/client/index.js';
import type { OutputOf } from '../../src/protocol/operations.js';
import type { Cluster } from './cluster.js';
import type { Stretch } from './evidence.js';
import { controllers } from './network.js';

const pauseMs = 100;

export class Readers {
  readonly stretches: Stretch[] = [];

  constructor(
    private readonly cluster: Cluster,
    private readonly client: Client,
  ) {}

  /** Never resolves. */
  run() {
    return Promise.all([this.watch(), ...controllers.map((name) => this.readStale(name))]);
  }

  /** Whether every reader has got as far as the event at `lsn`. */
  haveReached(lsn: number) {
    const latest = new Map(this.stretches.map((stretch) => [stretch.reader, stretch]));
    return [...latest.values()].every(({ fromLsn, seen }) => (seen.at(-1)?.event.lsn ?? fromLsn - 1) >= lsn);
  }

  private begin(reader: string, fromLsn: number) {
    const stretch: Stretch = { reader, fromLsn, seen: [] };
    this.stretches.push(stretch);
    return stretch.seen;
  }

  private async watch() {
    for (let from = 1; ; from = (await this.client.status()).snapshotLsn + 1) {
      const seen = this.begin('watch()', from);
      try {
        for await (const event of this.client.watch({ from })) seen.push({ event, atMs: Date.now() });
      } catch (error) {
        if (!(error instanceof XceError && error.code === 'cursor_expired')) throw error;
      }
    }
  }

  private async readStale(name: string) {
    let from = 1;
    let seen = this.begin(name, from);
    const readPage = async () => {
      const response = await this.cluster.get(name, `/events?stale=true&from=${from}&waitMs=1000`);
      const page = (await response.json()) as OutputOf<'listEvents'>;
      if (response.status === 410) {
        from = (await this.cluster.status(name)).snapshotLsn + 1;
        seen = this.begin(name, from);
      } else if (response.ok) {
        for (const event of page.events) seen.push({ event, atMs: Date.now() });
        from = page.next;
      }
      await sleep(pauseMs);
    };
    // Its member is often dead.
    for (;;) await readPage().catch(() => sleep(pauseMs));
  }
}
