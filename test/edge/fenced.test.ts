import assert from 'node:assert/strict';
import { deriveToken, hashToken } from '../../src/api/authentication.js';
import { statusSchema } from '../../src/protocol/status.js';
import { ProcessCluster } from '../support/process-cluster.js';
import { suite } from '../support/suite.js';
import { restartCorrupt } from './corrupt-member.js';
import { clientOf, scriptedNode, secret } from './scripted.js';

const tokenId = '0123456789abcdef';
const token = deriveToken(secret, 'key', tokenId);
const tokenRow = { owner: 'ops', role: 'admin', hash: hashToken(token) } as const;

suite('a client of fenced controllers', (test) => {
  test('it hears fenced with every reason, and no_leader once one has healed', async (context) => {
    const nodes = [];
    for (const fenced of ['a bad disk', 'a bad state']) {
      nodes.push(Object.assign(await scriptedNode(context, { isLeading: false }), { fenced }));
    }
    const client = await clientOf(context, nodes, { retryForMs: 0 });
    const submit = () => client.submit({ command: ['true'] });
    await assert.rejects(submit, { code: 'fenced', outcome: 'rejected', message: /a bad disk.*a bad state/ });
    nodes[1]!.fenced = null;
    await assert.rejects(submit, { code: 'no_leader', message: /is fenced: a bad disk.*does not lead/ });
  });
});

suite('a controller that cannot check a token', (test) => {
  test('if corrupt, it tells status, metrics and the command line that it is fenced, and nothing else', async (context) => {
    const cluster = await ProcessCluster.start(context, { size: 1, workers: 0 });
    const { token } = (await cluster.http('c1', 'POST /v1/tokens', { body: { owner: 'ops', role: 'viewer' } })).body;
    await restartCorrupt(cluster, 'c1');
    const { fenced, recovery } = await cluster.status('c1');

    const metrics = await cluster.http('c1', 'GET /metrics', { token });
    assert.deepEqual([metrics.status, metrics.body.match(/^xce_.*/gm)], [200, ['xce_ready 0', 'xce_fenced 1']]);
    const { status, body, headers } = await cluster.http('c1', 'GET /v1/status', { token });
    assert.deepEqual([status, headers.get('access-control-allow-origin')], [200, '*']);
    const shown = statusSchema.parse(body);
    assert.deepEqual([shown.id, shown.fenced, shown.recovery, shown.ready], ['c1', fenced, recovery, false]);
    for (const request of ['GET /v1/telemetry', 'GET /v1/jobs?stale=true', 'POST /v1/jobs', 'GET /openapi.json']) {
      const refused = await cluster.http('c1', request, { token });
      assert.deepEqual(
        [refused.status, Object.keys(refused.body), refused.body.error.code],
        [503, ['error'], 'fenced'],
      );
    }
    for (const path of ['/metrics', '/v1/status']) {
      assert.equal((await cluster.http('c1', `GET ${path}`, { token: token.slice(1) })).status, 401);
      assert.equal((await fetch(`http://${cluster.address('c1')}${path}`)).status, 401);
    }

    const view = await cluster.xce(['status', '--node', cluster.address('c1')], { XCE_TOKEN: token });
    assert.equal(view.code, 0, view.stderr);
    assert.ok(view.stdout.includes(fenced!));
    const client = await cluster.client({ token, retryForMs: 0 });
    await assert.rejects(client.listJobs(), { code: 'fenced', message: /every controller is fenced.* at offset/ });
  });

  test('if fenced, it hides its members, and a client goes on to another, or back to it once healed', async (context) => {
    const [broken, healthy] = [await scriptedNode(context, { isLeading: false }), await scriptedNode(context)];
    Object.assign(broken, { fenced: 'a bad log', members: [{ address: healthy.address }] });
    healthy.tokens.set(tokenId, tokenRow);
    const client = await clientOf(context, [broken, healthy], { token });
    assert.deepEqual([(await client.status()).id, await client.getJob('1')], [healthy.address, { id: '1' }]);
    await assert.rejects(clientOf(context, [broken, healthy], { token: deriveToken(secret, 'other', tokenId) }), {
      code: 'unauthenticated',
    });

    const lonely = await clientOf(context, [broken], { token });
    const { fenced, members } = await lonely.status();
    assert.deepEqual([fenced, members], ['a bad log', []]);
    const job = lonely.getJob('2');
    Object.assign(broken, { fenced: null, isLeading: true }).tokens.set(tokenId, tokenRow);
    assert.deepEqual(await job, { id: '2' });
  });

  test('if only out of touch, it shows nothing and does not claim to be fenced', async (context) => {
    const node = await scriptedNode(context, { isLeading: false });
    for (const path of ['/metrics', '/v1/status']) {
      const response = await fetch(`http://${node.address}${path}`, { headers: { authorization: `Bearer ${token}` } });
      assert.match(`${response.status} ${await response.text()}`, /^503 {"error":{"code":"not_ready"/);
    }
  });
});
