import assert from 'node:assert/strict';
import { join } from 'node:path';
import { reservePorts } from '../../scripts/free-ports.js';
import { eventually } from '../support/eventually.js';
import { clusterSuite } from '../process/cluster-suite.js';

clusterSuite('daemons in the wrong place', {}, (test) => {
  test('a data directory or a port in use is refused, naming who has it', async (cluster) => {
    const elsewhere = ['--listen', `127.0.0.1:${await reservePorts()}`];
    const [controller, worker, port] = await Promise.all([
      cluster.xce(['controller', '--id', 'intruder', '--data', cluster.dataDir('c1'), ...elsewhere]),
      cluster.xce(['worker', '--name', 'intruder', '--data', cluster.dataDir('w1')]),
      cluster.xce(['controller', '--data', 'spare', '--listen', cluster.address('c1')]),
    ]);
    assert.deepEqual([controller.code, worker.code, port.code], [1, 1, 1]);
    assert.match(controller.stderr, new RegExp(`intruder.*controller c1 \\(pid ${cluster.process('c1').child.pid}\\)`));
    assert.match(worker.stderr, /intruder.*worker w1/);
    assert.ok(port.stderr.includes(cluster.address('c1')), port.stderr);
  });

  test("a controller is refused another's directory, and a crash leaves no stale lock", async (cluster) => {
    await cluster.kill('c2', 'c3');
    const swapped = await cluster.xce([...cluster.commandLine('c3'), '--data', cluster.dataDir('c2')]);
    assert.equal(swapped.code, 1);
    assert.match(swapped.stderr.replaceAll(cluster.dataDir('c2'), 'DIR'), /^(?=.*\bc2\b)(?=.*\bc3\b)/);
    cluster.start('c2', 'c3');
    await cluster.converged();
  });

  test("a member of another cluster on a member's port is refused, naming both clusters", async (cluster, context) => {
    await cluster.kill('c3');
    const stranger = ['controller', '--id', 'c3', '--data', join(cluster.folder, 'stranger'), '--listen'];
    const apart = cluster.startXce([...stranger, `127.0.0.1:${await reservePorts()}`]);
    await apart.printed(/member of a cluster/);
    await apart.end('SIGTERM');
    cluster.startAs('c3', [...stranger, cluster.address('c3')]);
    await cluster.ready(['c3']);

    const [ours, theirs] = [(await cluster.status('c1')).clusterId!, (await cluster.status('c3')).clusterId!];
    assert.notEqual(ours, theirs);
    const namesBoth = (text: string) => text.includes(ours) && text.includes(theirs);
    await eventually('a warning', async () => (await cluster.status('c1')).warnings.some(namesBoth));
    await eventually('a log line', () => cluster.logLines('c3').some(({ msg }) => namesBoth(msg)));

    const xce = await cluster.client({ controllers: cluster.addresses.slice(0, 2) }, context);
    const { id } = await xce.submit({ command: ['true'] });
    assert.equal((await xce.wait(id)).state, 'done');
    assert.equal((await cluster.http('c3', `GET /v1/jobs/${id}`)).status, 404);
    await cluster.kill('c3');
    cluster.start('c3');
    await cluster.converged();
  });
});
