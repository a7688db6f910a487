import assert from 'node:assert/strict';
import { startServer } from '../../src/api/server.js';
import { systemClock as clock } from '../../src/cli/daemon/system-ports.js';
import { operations } from '../../src/protocol/operations.js';
import { refuse } from '../../src/protocol/result.js';
import { eventually } from '../support/eventually.js';
import { suite } from '../support/suite.js';
import { answer, clientOf, deadAddress, logger, open, relayTo, scriptedNode, secret } from './scripted.js';

async function ask(node: { address: string }, route: string, body?: string, headers = {}) {
  const [method, path] = route.split(' ');
  const response = await fetch(`http://${node.address}${path}`, {
    method,
    body,
    headers: { authorization: `Bearer ${secret}`, ...headers },
  });
  const text = await response.text();
  const json = response.headers.get('content-type')?.includes('json') ? JSON.parse(text) : undefined;
  return { status: response.status, headers: response.headers, text, json };
}

const verdict = ({ status, json: { error } }: Awaited<ReturnType<typeof ask>>) =>
  `${status} ${error.code} ${error.outcome}`;

suite('http', (test) => {
  test('a server holds its port and is alive, but not ready, before it serves', async (context) => {
    const node = await scriptedNode(context, { isServing: false, isLeading: false });
    const taken = startServer({ host: '127.0.0.1', port: node.server.port, secret, logger, clock });
    await assert.rejects(taken, new RegExp(`${node.address}: the port is in use`));
    const probe = async (path: string) => (await fetch(`http://${node.address}${path}`)).status;
    const early = await ask(node, 'GET /v1/status');
    assert.deepEqual([verdict(early), early.headers.get('retry-after')], ['503 not_ready rejected', '1']);
    assert.deepEqual([await probe('/healthz'), await probe('/readyz')], [200, 503]);
    node.serve();
    assert.deepEqual([await probe('/readyz'), (await ask(node, 'GET /v1/status')).status], [503, 200]);
    node.isLeading = true;
    assert.equal(await probe('/readyz'), 200);
  });

  test('every operation has a route, with input from the path, the query and the body', async (context) => {
    const node = await scriptedNode(context);
    const rows = Object.entries(operations).filter(([name]) => name !== 'status');
    for (const [, { route }] of rows) await ask(node, route.replace(' ', ' /v1').replace(/:\w+/, '7'));
    assert.deepEqual(
      node.calls.map(({ operation }) => operation),
      rows.map(([name]) => name),
    );

    const list = await ask(node, 'GET /v1/jobs?limit=5&after=12&state=&stale=true');
    assert.deepEqual([list.json, node.calls.at(-1)!.stale], [{ limit: 5, after: '12' }, true]);
    const name = 'q'.repeat(128);
    for (const type of ['application/x-www-form-urlencoded', 'nonsense']) {
      const headers = { 'content-type': type, 'idempotency-key': 'k' };
      const update = await ask(node, `POST /v1/queues/${name}/update`, '{"priority":3}', headers);
      const { key, caller } = node.calls.at(-1)!;
      assert.deepEqual([update.json, key, caller], [{ name, priority: 3 }, 'k', { owner: 'admin', role: 'admin' }]);
    }
    assert.equal((await ask(node, 'POST /v1/jobs/1/hold', '', { 'content-type': 'application/json' })).status, 200);
  });

  test('every error has one shape, and none reaches the service', async (context) => {
    const node = await scriptedNode(context);
    const refusals = [
      [ask(node, 'GET /v1/jobs', undefined, { authorization: '' }), '401 unauthenticated'],
      [ask(node, 'GET /v1/jobs', undefined, { authorization: 'Bearer wrong' }), '401 unauthenticated'],
      [ask(node, 'DELETE /v1/jobs/1'), '404 not_found'],
      [ask(node, 'GET /v1/jobs/%zz'), '400 invalid'],
      [ask(node, 'GET /v1/jobs?stale=yes'), '400 invalid'],
      [ask(node, 'GET /v1/jobs', undefined, { padding: 'x'.repeat(20_000) }), '400 invalid'],
      [ask(node, 'POST /v1/jobs', '{'), '400 invalid'],
      [ask(node, 'POST /v1/jobs', '[]'), '400 invalid'],
      [ask(node, 'POST /v1/jobs?hold=true', '{}'), '400 invalid'],
      [ask(node, 'POST /v1/queues/a/update', '{"name":"b"}'), '400 invalid'],
      [ask(node, 'POST /v1/jobs', 'x'.repeat(5_000_000)), '413 too_large'],
    ] as const;
    for (const [response, expected] of refusals) assert.equal(verdict(await response), `${expected} rejected`);
    assert.deepEqual(node.calls, []);
  });

  test('a follower waits for a leader and forwards to it, over one connection and one hop', async (context) => {
    const leader = await scriptedNode(context);
    const relay = await relayTo(context, leader);
    const follower = await scriptedNode(context, { isLeading: false });
    leader.script = ({ key }, reply) => reply(answer({ key }, leader.calls.length > 1));
    const submit = () => ask(follower, 'POST /v1/jobs', '{"script":"é"}', { 'idempotency-key': 'k' });
    const first = submit();
    await ask(follower, 'GET /v1/jobs/1?stale=true');
    follower.leader = relay.address;
    assert.deepEqual([(await first).status, (await first).json, (await submit()).status], [201, { key: 'k' }, 200]);
    assert.deepEqual([leader.calls[0]!.input, relay.connections()], [{ script: 'é' }, 1]);
    leader.script = (_call, reply) => reply(refuse('commit_timeout', 'slow'));
    assert.equal(verdict(await submit()), '503 commit_timeout unknown');

    const third = await scriptedNode(context, { isLeading: false });
    third.leader = follower.address;
    assert.equal(verdict(await ask(third, 'POST /v1/jobs', '{}')), '503 no_leader rejected');
    assert.equal(leader.calls.length, 3);
  });

  test('a forward is rejected if it was never sent, and unknown if it may have been', async (context) => {
    const leader = await scriptedNode(context);
    const [frozen, dying] = [await relayTo(context, leader), await relayTo(context, leader)];
    frozen.freeze();
    leader.script = dying.kill;
    const verdicts = [undefined, await deadAddress(context), frozen.address, dying.address].map(async (address) => {
      const follower = Object.assign(await scriptedNode(context, { isLeading: false }), { leader: address });
      return verdict(await ask(follower, 'POST /v1/jobs', '{}'));
    });
    const [rejected, unknown] = ['503 no_leader rejected', '503 leader_unreachable unknown'];
    assert.deepEqual(await Promise.all(verdicts), [rejected, rejected, unknown, unknown]);
  });

  test('logs stream as plain text from one attempt, and a break is not passed off as the end', async (context) => {
    const leader = await scriptedNode(context);
    const follower = Object.assign(await scriptedNode(context, { isLeading: false }), { leader: leader.address });
    const output = Buffer.from('<b>héllo</b>');
    leader.script = ({ input: { id, offset = 0 } }, reply) => {
      if (id === '2' || (id === '3' && offset > 0)) return reply(refuse('worker_unreachable', 'gone'));
      reply(answer({ data: output.toString('base64', offset, offset + 5), size: output.length, attempt: 2 }));
    };
    const { text, headers } = await ask(follower, 'GET /v1/jobs/1/logs');
    assert.deepEqual(
      [text, headers.get('content-type'), headers.get('x-content-type-options')],
      ['<b>héllo</b>', 'text/plain; charset=utf-8', 'nosniff'],
    );
    assert.deepEqual(leader.calls.at(-1)!.input, { id: '1', attempt: 2, offset: 10 });
    assert.equal(verdict(await ask(follower, 'GET /v1/jobs/2/logs')), '502 worker_unreachable rejected');
    await assert.rejects(ask(follower, 'GET /v1/jobs/3/logs'));
  });

  test('closing lets replies leave, ends long polls, and gives up on a reply that never comes', async (context) => {
    const node = await scriptedNode(context);
    const held: (() => void)[] = [];
    node.script = ({ operation }, reply) => {
      const finish = () => reply(answer({ operation }));
      if (operation === 'submit') held.push(finish);
      return operation === 'awaitJob' && finish;
    };
    const client = await clientOf(context, [node]);
    const peer = await open(node.address, 'peer');
    const overHttp = [ask(node, 'POST /v1/jobs'), ask(node, 'GET /v1/jobs/1/wait')];
    const overSocket = [client.submit({}), client.call('awaitJob', { id: '1' })];
    const stuck = assert.rejects(ask(node, 'POST /v1/jobs/1/hold'));
    await eventually('the calls', () => node.calls.length === 5);
    const closed = node.server.close();
    await overHttp[1];
    for (const finish of held) finish();
    await Promise.all([closed, stuck]);
    const expected = [{ operation: 'submit' }, { operation: 'awaitJob' }];
    assert.deepEqual(await Promise.all(overHttp.map(async (response) => (await response).json)), expected);
    assert.deepEqual(await Promise.all(overSocket), expected);
    await eventually('both ends to be told', () => peer.closes.length && node.accepted.peer![0]!.closes.length);
  });
});
