import assert from 'node:assert/strict';
import { once } from 'node:events';
import { request } from 'node:http';
import { createMachine } from 'xstate';
import { supervisionTree } from '../../scripts/visualize/tree.js';
import { eventually } from '../support/eventually.js';
import { ProcessCluster } from '../support/process-cluster.js';
import { suite } from '../support/suite.js';

async function statusOf(url: string, method: string, headers: Record<string, string>) {
  const [response] = await once(request(url, { method, headers, agent: false }).end(), 'response');
  return response.resume().statusCode;
}

suite('xce inspect', (test) => {
  test('relays the whole tree of a running leader, without secrets, to its own page alone', async (context) => {
    const cluster = await ProcessCluster.start(context);
    const leader = await cluster.leader();
    // No browser opens the page here, so nothing fetches the Inspector.
    const start = async (...flags: string[]) =>
      (await cluster.startXce(['inspect', ...flags]).printed(/open (\S+)\n/))[1]!;
    const poll = (page: string, query = '') =>
      fetch(`${page}/records${query}`, { method: 'POST', headers: { origin: new URL(page).origin } });
    const url = await start();
    const { origin, port } = new URL(url);

    const first = await (await poll(url)).json();
    assert.equal(first.node, leader);
    const messages = [...first.messages];
    let { cursor } = first;
    const xce = await cluster.client();
    await xce.wait((await xce.submit({ command: ['echo', 'private-word'], env: { KEY: 'private-value' } })).id);
    await eventually('a commit to be shown', async () => {
      const page = await (await poll(url, `?cursor=${cursor}`)).json();
      ({ cursor } = page);
      messages.push(...page.messages);
      return messages.some(({ event, snapshot }) => event?.type === 'ack' && snapshot?.value === 'committed');
    });
    assert.doesNotMatch(JSON.stringify(messages), new RegExp(`private-|${cluster.token}`));

    const names = new Map<string, string>();
    const seen = new Set<string>();
    for (const { type, sessionId, parentId, rootId, name, definition, snapshot, _version } of messages) {
      if (type === '@xstate.actor') {
        const chart = createMachine(JSON.parse(definition));
        if (snapshot.value)
          assert.deepEqual(chart.resolveState({ value: snapshot.value, context: {} }).value, snapshot.value);
        names.set(sessionId, name.split(/[ -]/)[0]);
        seen.add([names.get(parentId), names.get(sessionId), snapshot.value && chart.id].join());
      }
      assert.deepEqual([names.has(sessionId), names.get(rootId), typeof _version], [true, 'controller', 'string']);
    }
    assert.deepEqual(seen, new Set(supervisionTree.map(({ parent, name, chart }) => [parent, name, chart].join())));

    assert.equal(await statusOf(url, 'GET', {}), 200);
    assert.equal(await statusOf(`${origin}/`, 'GET', {}), 404);
    assert.equal(await statusOf(`${origin}/${'a'.repeat(32)}/records`, 'POST', { origin }), 404);
    assert.equal(await statusOf(url, 'GET', { host: `other.test:${port}` }), 403);
    assert.equal(await statusOf(`${url}/records`, 'POST', { origin: 'http://other.test' }), 403);
    assert.equal(await statusOf(`${url}/records`, 'POST', {}), 403);
    assert.equal((await cluster.http(leader, 'GET /v1/inspect', { token: 'wrong' })).status, 401);

    const [taken, badUrl] = await Promise.all([
      cluster.xce(['inspect', '--port', port]),
      cluster.xce(['inspect', '--inspector-url', 'nowhere']),
    ]);
    assert.deepEqual([taken.code, badUrl.code], [1, 2]);
    assert.match(taken.stderr, /address already in use/);

    const follower = (await cluster.followers())[0]!;
    const pinned = await start('--node', cluster.address(follower));
    assert.equal((await (await poll(pinned)).json()).node, follower);
    await cluster.kill(follower);
    assert.equal((await poll(pinned)).status, 502);
    cluster.start(follower);
    const again = await eventually('the follower to be back', async () => (await poll(pinned)).json());
    assert.equal(again.node, follower);
  });
});
