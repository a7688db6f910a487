import assert from 'node:assert/strict';
import { text } from 'node:stream/consumers';
import { refuse } from '../../src/protocol/result.js';
import { eventually } from '../support/eventually.js';
import { ProcessCluster } from '../support/process-cluster.js';
import { suite } from '../support/suite.js';
import { answer, clientOf, relayTo, scriptedNode } from './scripted.js';

const spec = { command: ['true'] };

suite('a watch from now', (test) => {
  test('sees the calls made after it, in order, though its first answer is lost in a failover', async (context) => {
    const [old, next] = [await scriptedNode(context), await scriptedNode(context, { isLeading: false })];
    const relay = await relayTo(context, old);
    old.members = [{ address: next.address }];
    const log: { lsn: number; name: string }[] = [];
    next.script = ({ operation, input: { name, from = log.length + 1 } }, reply) => {
      if (operation === 'submit') reply(answer(log.push({ lsn: log.length + 1, name: name! })));
      else reply(answer({ events: log.slice(from - 1), next: log.length + 1 }));
    };
    old.script = (call, reply) => {
      if (call.operation === 'submit') return next.script(call, reply);
      setTimeout(() => {
        relay.kill();
        next.isLeading = true;
      }, 50);
    };
    const client = await clientOf(context, [relay]);
    const before = client.submit({ ...spec, name: 'before' });
    const watch = client.watch();
    await Promise.all([before, ...['one', 'two'].map((name) => client.submit({ ...spec, name }))]);
    await watch.started;
    await client.submit({ ...spec, name: 'last' });
    const seen = [];
    for await (const event of watch) {
      seen.push('name' in event && event.name);
      if (seen.at(-1) === 'last') break;
    }
    assert.deepEqual(seen, ['one', 'two', 'last']);
  });

  test('holds a later call no longer than its patience, nor once it is aborted', async (context) => {
    const node = await scriptedNode(context);
    node.script = ({ operation }, reply) => reply(operation === 'submit' ? answer('ok') : refuse('demoted', 'no'));
    const client = await clientOf(context, [node], { retryForMs: 300 });
    const abort = new AbortController();
    const { started } = client.watch({ signal: abort.signal });
    await assert.rejects(client.submit(spec), { outcome: 'rejected', retriable: true });
    assert.ok(node.calls.every(({ operation }) => operation === 'listEvents'));
    const held = client.submit(spec);
    abort.abort();
    await assert.rejects(started, { code: 'aborted' });
    assert.equal(await held, 'ok');
  });
});

suite('following output whose worker was removed', (test) => {
  test('goes on to a later attempt or ends, and says what is gone', async (context) => {
    const cluster = await ProcessCluster.start(context, { size: 1, controllerFlags: ['--worker-grace', '2s'] });
    const client = await cluster.client();
    const array = await client.submit({ command: ['echo', 'lost'], array: { range: '1-1' } });
    const failsOnce = 'if mkdir tried; then echo first; exit 1; else echo second; fi 2>/dev/null';
    const { id } = await client.submit({ command: ['sh', '-c', failsOnce], cwd: cluster.folder });
    await Promise.all([client.wait(array.id), client.wait(id)]);
    await cluster.kill('w1');
    await eventually('the removal', () => client.removeWorker('w1'));

    const gone: string[] = [];
    const onOutputGone = (attempt: number, { message }: Error) => gone.push(`${attempt}: ${message}`);
    assert.equal(await text(client.logs(id, { follow: true, onOutputGone })), '');
    await client.retry(id);
    cluster.start('w2');
    assert.equal(await text(client.logs(id, { follow: true, attempt: 1, onOutputGone })), 'second\n');
    assert.deepEqual(gone, Array(2).fill('1: the worker w1, which had the output, is no longer in the cluster'));
    await assert.rejects(text(client.logs(id, { follow: true, attempt: 9 })), { code: 'not_found' });
    await assert.rejects(text(client.logs(id, { attempt: 1 })), { code: 'not_found' });

    const { code, stdout, stderr } = await cluster.xce(['logs', '--follow', array.id]);
    assert.deepEqual([code, stdout], [1, '']);
    assert.match(stderr, /the output of attempt 1 of job 1_1 is gone: the worker w1/);
    const single = await cluster.xce(['logs', '--follow', '--attempt', '1', id]);
    assert.equal(single.stdout, 'second\n');
    assert.match(single.stderr, /the output of attempt 1 of job 2 is gone: the worker w1/);
  });
});
