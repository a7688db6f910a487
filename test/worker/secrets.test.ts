import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { ProcessCluster } from '../support/process-cluster.js';
import { suite } from '../support/suite.js';

suite('worker secrets', (test) => {
  test("the token is in no log, no arguments and no job's environment, nor a job's variable in a log", async (context) => {
    const cluster = await ProcessCluster.start(context, { size: 1 });
    const variables = { PASSWORD: 'hunter2' };
    const submit = (...command: string[]) => cluster.xce(['submit', '--wait', '--quiet', '--', ...command], variables);
    const [shown, failed] = await Promise.all([
      submit('sh', '-c', 'cat /proc/$$/environ /proc/$PPID/environ /proc/$PPID/cmdline'),
      submit('no-such-program'),
    ]);
    assert.equal(shown.code, 0, shown.stderr);
    assert.notEqual(failed.code, 0);
    const output = readFileSync(`${cluster.dataDir('w1')}/output/${shown.stdout.trim()}.1.log`, 'utf8');
    assert.match(output, /PASSWORD=hunter2[^]*keeper\.js/);
    assert.ok(!output.includes(cluster.token));

    await cluster.process('w1').printed(/no-such-program/);
    for (const { stdout, stderr, child } of [cluster.process('c1'), cluster.process('w1')]) {
      const visible = stdout + stderr + readFileSync(`/proc/${child.pid}/cmdline`, 'utf8');
      for (const secret of [cluster.token, variables.PASSWORD]) assert.ok(!visible.includes(secret), visible);
    }
  });
});
