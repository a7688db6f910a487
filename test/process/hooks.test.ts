import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { loadHooks } from '../../src/api/hooks.js';
import { projectRoot } from '../support/built.js';
import { eventually } from '../support/eventually.js';
import { ProcessCluster } from '../support/process-cluster.js';
import { suite } from '../support/suite.js';
import { temporaryFolder } from '../support/temporary.js';
import { linesOf } from './witness.js';

suite('--hooks', (test) => {
  test('the example refuses a large job and records a failed one', async (context) => {
    const failures = join(temporaryFolder(context), 'failed.jsonl');
    const cluster = await ProcessCluster.start(context, {
      size: 1,
      controllerFlags: ['--hooks', `${projectRoot}examples/hooks.mjs`],
      env: { FAILED_JOBS_FILE: failures },
    });
    const xce = await cluster.client();
    await assert.rejects(xce.submit({ command: ['true'], cpus: 17 }), { outcome: 'rejected', message: /16/ });
    await xce.wait((await xce.submit({ command: ['true'] })).id);
    const { id } = await xce.submit({ command: ['sh', '-c', 'exit 3'] });

    await eventually('the hook to write', () => linesOf(failures).length > 0);
    const recorded = linesOf(failures).map((line) => JSON.parse(line));
    assert.deepEqual(
      recorded.map((event) => [event.type, event.id, event.exitCode]),
      [['job.failed', id, 3]],
    );
    assert.equal((await xce.listJobs({})).jobs.length, 2);

    const held = await xce.submit({ command: ['true'], hold: true });
    await assert.rejects(xce.update(held.id, { cpus: 17 }), { message: /at most 16/ });
    await assert.rejects(xce.retry(id, { changes: { cpus: 17 } }), { message: /at most 16/ });
  });

  test('a misspelt hook is refused by name, and a helper beside a hook is left alone', async (context) => {
    const load = (exports: string[]) => {
      const file = join(temporaryFolder(context), 'hooks.mjs');
      writeFileSync(file, exports.map((name) => `export function ${name}() {}`).join('\n'));
      return loadHooks(file);
    };
    for (const name of ['beforesubmit', 'before_submit', 'beforeSumbit', 'afterSubmit'])
      await assert.rejects(load(['afterApply', name]), new RegExp(`exports ${name}, which is no hook`));
    assert.ok((await load(['beforeSubmit', 'checkSubmit', 'afterHours'])).beforeSubmit);
  });

  test("a hook's uncaught errors and open timers neither end a controller nor keep it from stopping", async (context) => {
    const hooks = join(temporaryFolder(context), 'careless.mjs');
    writeFileSync(
      hooks,
      `setInterval(() => {}, 1000);
      export function afterApply() {
        setTimeout(() => { throw new Error('from a timer'); });
        Promise.reject(new Error('from a promise'));
      }`,
    );
    const cluster = await ProcessCluster.start(context, { size: 1, workers: 0, controllerFlags: ['--hooks', hooks] });
    const xce = await cluster.client();
    await xce.submit({ command: ['true'] });
    await cluster.process('c1').printed(/from a timer/);
    await cluster.process('c1').printed(/from a promise/);
    assert.equal((await xce.submit({ command: ['true'] })).id, '2');
    assert.equal((await cluster.terminate('c1')).code, 0);
  });
});
