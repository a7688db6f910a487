// What a release has stored must open, whole, in every later one. A failure here is never fixed in the fixture.
import assert from 'node:assert/strict';
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { loadBackup } from '../../src/cli/offline/backup.js';
import { entryModes } from '../../src/state/entries.js';
import { State } from '../../src/state/state.js';
import { copyOf, expectedOf, fixtures, fixturesFolder, tailOf, viewOf } from '../fixtures/fixture.js';
import { LoneController } from '../fixtures/lone-controller.js';
import { eventually } from '../support/eventually.js';
import { Sandbox } from '../support/process-cluster.js';
import { suite } from '../support/suite.js';

/** However old the fixture, no job is purged, and its worker is waited for. */
const timeless = ['--retention', '52000w', '--worker-grace', '1h'];
const clean = { log: 'CLEAN', state: 'CLEAN' };

const hasFounded = (fixture: string) => existsSync(join(fixturesFolder, fixture, 'founded'));

/** A later release may add fields, but no items. */
function fieldsLike(actual: unknown, model: unknown): unknown {
  if (!actual || !model || typeof actual !== 'object' || typeof model !== 'object') return actual;
  const like = (key: string | number) => fieldsLike(Reflect.get(actual, key), Reflect.get(model, key));
  if (Array.isArray(actual)) return actual.map((_, index) => like(index));
  return Object.fromEntries(Object.keys(model).map((key) => [key, like(key)]));
}

function assertHolds(actual: unknown, expected: unknown) {
  assert.deepEqual(fieldsLike(actual, expected), expected);
}

suite('released data', (test) => {
  test('every entry type is in a stored log, and every table has rows in a stored snapshot', async (context) => {
    // It is applied offline, so only its effect is ever stored. The golden log holds the entry itself.
    const types = new Set(['clusterRestore']);
    const tables = new Set<string>();
    for (const fixture of fixtures) {
      const sandbox = new Sandbox(context);
      const data = copyOf(sandbox, fixture, 'controller');
      const tail = await tailOf(sandbox, data);
      const founded = hasFounded(fixture) ? (await tailOf(sandbox, copyOf(sandbox, fixture, 'founded'))).types : [];
      for (const type of [...tail.types, ...founded]) types.add(type);
      for (const [name, { size }] of loadBackup(join(data, tail.metadata.snapshot.file)).state.tables)
        if (size > 0) tables.add(name);
    }
    assert.deepEqual(types, new Set(Object.keys(entryModes)));
    assert.deepEqual(tables, new Set(new State().tables.keys()));
  });

  for (const fixture of fixtures) {
    const expected = expectedOf(fixture);

    test(`${fixture}: the controller opens clean, and the worker reports its attempts and logs`, async (context) => {
      const site = await LoneController.prepare(context);
      const { status, client } = await site.open(copyOf(site, fixture, 'controller'), ...timeless);
      assert.deepEqual(status.recovery, clean);
      assertHolds(await viewOf(client), expected.controller);

      const worker = site.startWorker(copyOf(site, fixture, 'worker'));
      // Before the controller goes, or the worker would try the address on its record.
      context.defer(() => worker.end('SIGKILL'));
      for (const [id, end] of Object.entries(expected.ends)) {
        await eventually(`the end of job ${id}`, async () => (await client.getJob(id)).finishedAt);
        assertHolds(await client.getJob(id), end);
      }
      for (const [id, text] of Object.entries(expected.logs))
        assert.equal((await buffer(client.logs(id))).toString(), text);
    });

    if (hasFounded(fixture)) {
      test(`${fixture}: a cluster that was founded above level 1 opens clean, at its level`, async (context) => {
        const site = await LoneController.prepare(context);
        const { status } = await site.open(copyOf(site, fixture, 'founded'), ...timeless);
        assert.deepEqual([status.recovery, status.level], [clean, Number(/\d+/.exec(fixture)![0])]);
      });
    }

    test(`${fixture}: the backup restores, with its unfinished jobs held`, async (context) => {
      const site = await LoneController.prepare(context);
      await site.restore(copyOf(site, fixture, 'backup.snap'), 'restored');
      const { status, client } = await site.open('restored', ...timeless);
      assert.deepEqual(status.recovery, clean);
      const { jobs, queues } = expected.backup;
      assertHolds(await viewOf(client), {
        ...expected.backup,
        jobs: jobs.map((job) =>
          job.finishedAt ? job : { id: job.id, command: job.command, state: 'pending', reason: 'held' },
        ),
        queues: queues.map(({ name, priority, maxRunning }) => ({ name, priority, maxRunning })),
      });
    });
  }

  test('the writer refuses to write a released fixture again', async (context) => {
    const before = readdirSync(fixturesFolder, { recursive: true });
    const writer = [process.execPath, '--import', 'tsx', 'write.ts', 'format-1'];
    const { code, stderr } = await new Sandbox(context).spawn(writer, {}, fixturesFolder).ended;
    assert.equal(code, 1);
    assert.match(stderr, /format-1 exists, and a released fixture is never written again/);
    assert.deepEqual(readdirSync(fixturesFolder, { recursive: true }), before);
  });
});
