import assert from 'node:assert/strict';
import { chmodSync, mkdtempSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { eventually } from '../support/eventually.js';
import { ProcessCluster } from '../support/process-cluster.js';
import { suite } from '../support/suite.js';
import { temporaryFolder } from '../support/temporary.js';
import { clusterSuite } from './cluster-suite.js';
import { gatedJob, linesOf } from './witness.js';

const words = (text: string) => text.split(' ');

async function submit(cluster: ProcessCluster, flags: string, command = ['true']) {
  return (await cluster.output('submit', '-q', ...words(flags), '--', ...command)).trim();
}

const shown = async (cluster: ProcessCluster, id: string) => JSON.parse(await cluster.output('show', id, '--json'));

async function refusal(cluster: ProcessCluster, line: string, env?: Record<string, string>) {
  const { code, stderr } = await cluster.xce(words(line), env);
  assert.equal(code, 1, stderr);
  return stderr;
}

clusterSuite('a shared cluster', { workerFlags: words('--gpus a100:2 --label nvme') }, (test) => {
  test("a queue's policy meets a submit, an update and a retry alike", async (cluster) => {
    await cluster.output(...words('queues create short --owners ada --max-time-limit 1h --max-priority 5'));
    assert.match(await cluster.output('queues', 'list'), /owners=ada max-time-limit=1h max-priority=5/);
    const XCE_TOKEN = (await cluster.output(...words('token create --owner ada --role user'))).trim();
    assert.match(await refusal(cluster, 'submit --queue short -- true'), /not open to admin/);
    const id = (await cluster.xce(words('submit -q --queue short --hold -- true'), { XCE_TOKEN })).stdout.trim();
    assert.equal((await shown(cluster, id)).timeLimitMs, 3_600_000);
    assert.match(await refusal(cluster, `update ${id} --time-limit none`, { XCE_TOKEN }), /at most 1h/);
    await cluster.output('cancel', id);
    assert.match(await cluster.output('show', id), /cancelled by +admin/);
    assert.match(await refusal(cluster, `retry ${id} --priority 6`, { XCE_TOKEN }), /priority of at most 5/);
  });

  test('a job that nothing can run is told so at once, and runs once it is mended', async (cluster) => {
    const { stdout, stderr } = await cluster.xce(
      words('submit -q --gpus h100:1 --require nvme -- printenv CUDA_VISIBLE_DEVICES'),
    );
    const id = stdout.trim();
    assert.match(stderr, /nothing can run job \d+ now: .*h100/);
    await cluster.output('update', id, '--gpus', 'a100:2');
    await cluster.output('wait', id);
    assert.equal(await cluster.output('logs', id), '0,1\n');
  });

  test('a pool is drawn on, and given back', async (cluster) => {
    await cluster.output(...words('pools set seats 1'));
    const first = gatedJob(cluster.folder, 'seat');
    await submit(cluster, '--resource seats=1', first.command);
    await first.started();
    const second = await submit(cluster, '--resource seats=1');
    assert.match((await shown(cluster, second)).message, /pool seats/);
    assert.match(await cluster.metrics('c1'), /xce_pool_used{pool="seats"} 1/);
    first.finish();
    await cluster.output('wait', second);
  });

  test('a job waits for its begin', async (cluster) => {
    const id = await submit(cluster, '--begin now+1h');
    assert.equal((await shown(cluster, id)).reason, 'begin');
    await cluster.output('update', id, '--begin', 'now+1s');
    await cluster.output('wait', id);
    const { beginAt, startedAt } = await shown(cluster, id);
    assert.ok(startedAt >= beginAt);
  });

  test('filters and ranges pick the jobs and tasks to change', async (cluster) => {
    const array = await submit(cluster, '--name sweep --array 1-9 --begin now+1h');
    const [same, other] = [await submit(cluster, '--name sweep --hold'), await submit(cluster, '--name other --hold')];
    await cluster.output('cancel', `${array}_[5-9]`);
    assert.equal((await shown(cluster, array)).tasks.cancelled, 5);
    await cluster.output('cancel', '--name', 'sweep');
    const { jobs } = JSON.parse(
      await cluster.output(...words('jobs --json --name sweep --state cancelled,failed --since 1h')),
    );
    assert.deepEqual(
      jobs.map(({ id }: { id: string }) => id),
      [array, same],
    );
    await cluster.output('release', '--name', 'other');
    await cluster.output('wait', other);
  });

  test('the room of a preempted job goes to the job that it was made for, through a failover', async (cluster) => {
    await cluster.output(...words('queues create urgent --preempts default'));
    const log = join(mkdtempSync(join(cluster.folder, 'runs-')), 'log');
    const script = `trap 'echo warned >> $0' USR1; trap : TERM; echo "low $XCE_ATTEMPT" >> $0
      until [ -e $0.go ]; do sleep 0.05; done`;
    const low = await submit(cluster, '--cpus 4 --signal USR1@5m --grace 10m', ['sh', '-c', script, log]);
    await eventually('the first run', () => linesOf(log).length === 1);
    const rival = await submit(cluster, '--cpus 4 --priority 9', ['sh', '-c', 'echo rival >> $0', log]);
    const urgent = await submit(cluster, '--cpus 4 --queue urgent', ['sh', '-c', 'echo urgent >> $0', log]);
    await eventually('the warning', () => linesOf(log).includes('warned'));
    const leader = await cluster.leader();
    await cluster.kill(leader);
    cluster.start(leader);
    assert.match(await cluster.output('show', low), /running \(stopping: preempted\)/);
    writeFileSync(`${log}.go`, '');
    await cluster.output('wait', urgent, rival, low);
    assert.deepEqual(linesOf(log), ['low 1', 'warned', 'urgent', 'rival', 'low 2']);
    await cluster.ready();
  });
});

suite('--mail-command', (test) => {
  test('gets one letter for an array, with names as text, and harms nothing by failing', async (context) => {
    const mail = join(temporaryFolder(context), 'mail');
    writeFileSync(mail, `#!/bin/sh\n{ printf '%s|' "$@"; grep -c . ; } >> "$0.sent"\nexit 1\n`);
    chmodSync(mail, 0o755);
    const cluster = await ProcessCluster.start(context, { size: 1, controllerFlags: ['--mail-command', mail] });
    const xce = await cluster.client();
    const spec = { command: ['true'], name: '$(id) `id`', mail: { to: 'ada@example.org' } };
    await xce.wait((await xce.submit({ ...spec, array: { range: '1-3' } })).id);
    await cluster.process('c1').printed(/the mail command failed/);
    await xce.wait((await xce.submit({ ...spec, mail: { ...spec.mail, on: ['fail'] } })).id);
    await xce.wait((await xce.submit({ ...spec, command: ['false'], mail: { ...spec.mail, on: ['fail'] } })).id);
    await eventually('two letters', () => linesOf(`${mail}.sent`).length === 2);
    assert.deepEqual(
      linesOf(`${mail}.sent`).map((line) => line.split('|').slice(0, 3)),
      ['1 ($(id) `id`) done', '3 ($(id) `id`) failed'].map((subject) => ['-s', `xce job ${subject}`, spec.mail.to]),
    );
    await assert.rejects(xce.submit({ ...spec, mail: { to: '-oQ/tmp' } }), { code: 'invalid' });
  });
});
