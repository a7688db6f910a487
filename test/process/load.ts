import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { eventually } from '../support/eventually.js';
import type { ProcessCluster } from '../support/process-cluster.js';
import type { TestContext } from '../support/suite.js';

const writers = 2;
const paceMs = 25;

/** A light, steady stream of submits, each of which is read back. */
export async function startLoad(cluster: ProcessCluster, context: TestContext) {
  const xce = await cluster.client({}, context);
  const prefix = `load-${crypto.randomUUID()}`;
  const confirmed = new Map<string, string>();
  const failures: unknown[] = [];
  let isOver = false;

  async function write(name: string) {
    const { id } = await xce.submit({ command: ['true'], name, hold: true });
    confirmed.set(name, id);
    assert.equal((await xce.getJob(id)).name, name);
  }
  const running = Array.from({ length: writers }, async (_, writer) => {
    for (let count = 0; !isOver; await sleep(paceMs)) {
      await write(`${prefix}-${writer}-${count++}`).catch((error) => failures.push(error));
    }
  });
  context.defer(() => (isOver = true));

  async function advances(count = 10) {
    const target = confirmed.size + count;
    await eventually(`${count} more confirmations`, () => confirmed.size >= target || failures.length > 0);
    assert.deepEqual(failures, []);
  }

  /** Asserts that no call failed, and that the cluster holds each confirmed job exactly once. */
  async function finish() {
    await advances();
    isOver = true;
    await Promise.all(running);
    assert.deepEqual(failures, []);
    const held: string[] = [];
    for (let after: string | null | undefined; after !== null;) {
      const page = await xce.listJobs({ after });
      for (const { name, id } of page.jobs) if (name.startsWith(prefix)) held.push(`${name} ${id}`);
      after = page.next;
    }
    assert.deepEqual(held.sort(), [...confirmed].map((pair) => pair.join(' ')).sort());
  }

  await advances();
  return { advances, finish };
}
