import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { WebSocket } from 'ws';
import { operations, type OperationName } from '../../src/protocol/operations.js';
import type { Role } from '../../src/protocol/roles.js';
import { eventually } from '../support/eventually.js';
import type { ProcessCluster } from '../support/process-cluster.js';
import { clusterSuite } from './cluster-suite.js';

// Written out, so that a change to the table of operations has to be made twice.
const forViewers = `status telemetry whoAmI getJob listJobs listJobFields listTasks mapTasks usage awaitJob readOutput
  listQueues listPools listWorkers getWorker listEvents`.split(/\s+/);
const forUsers = [
  ...forViewers,
  ...'submit cancel hold release retry update signal requeue finish startStep callStep'.split(' '),
];
const allowed: Record<Role, string[]> = {
  worker: [],
  viewer: forViewers,
  user: forUsers,
  admin: Object.keys(operations),
};

async function tokenFor(cluster: ProcessCluster, owner: string, role: Role, key?: string) {
  const { body } = await cluster.http('c1', 'POST /v1/tokens', { body: { owner, role }, key });
  // A follower that has not applied the token yet asks its holder to try again.
  await cluster.converged();
  return body as { id: string; token: string };
}

/** The socket, or the status that refused it. */
function upgrade(cluster: ProcessCluster, name: string, channel: string, token: string, origin?: string) {
  const socket = new WebSocket(`ws://${cluster.address(name)}/v1/${channel}`, {
    headers: { authorization: `Bearer ${token}` },
    origin,
  });
  return new Promise<WebSocket | number>((resolve) => {
    socket.on('open', () => resolve(socket)).on('error', () => {});
    socket.on('unexpected-response', (request, { statusCode }) => resolve((request.destroy(), statusCode!)));
  });
}

clusterSuite('tokens and roles', {}, (test) => {
  test('every operation is open to just its roles, over HTTP and WebSocket', async (cluster, context) => {
    const [follower] = await cluster.followers();
    for (const role of Object.keys(allowed) as Role[]) {
      const { token } = await tokenFor(cluster, `a-${role}`, role);
      const client = role === 'worker' ? undefined : await cluster.client({ token }, context);
      for (const [name, { route }] of Object.entries(operations)) {
        // A field that no operation has: those who may call it are told so, and nothing changes.
        const expected = allowed[role].includes(name) ? 'invalid' : 'forbidden';
        const request = route.replace(' ', ' /v1').replace(/:\w+/, '1');
        const isPost = route.startsWith('POST');
        const { body } = await cluster.http(follower!, isPost ? request : `${request}?stray=1`, {
          token,
          body: isPost ? { stray: 1 } : undefined,
        });
        assert.equal(body.error.code, expected, `${name} as ${role} over HTTP`);
        if (client)
          await assert.rejects(
            client.call(name as OperationName, { stray: 1 } as never),
            { code: expected },
            `${name} as ${role}`,
          );
      }
      assert.equal((await cluster.http(follower!, 'GET /metrics', { token })).status, role === 'worker' ? 403 : 200);

      const opened = [];
      for (const channel of ['peer', 'worker', 'client']) {
        const socket = await upgrade(cluster, follower!, channel, token);
        if (typeof socket === 'number') assert.equal(socket, 403);
        else opened.push((socket.terminate(), channel));
      }
      assert.deepEqual(opened, [role === 'worker' ? 'worker' : 'client']);
    }
  });

  test('a user changes, and sees inside, only their own jobs, and keys are per owner', async (cluster, context) => {
    const clientOf = async (owner: string, role: Role) =>
      cluster.client({ token: (await tokenFor(cluster, owner, role)).token }, context);
    const [ann, bob, boss] = await Promise.all([
      clientOf('ann', 'user'),
      clientOf('bob', 'user'),
      clientOf('boss', 'admin'),
    ]);
    const spec = { script: 'echo private', env: { PRIVATE: '1' }, hold: true };
    const { id } = await ann.submit(spec, { key: 'same' });
    assert.notEqual((await bob.submit(spec, { key: 'same' })).id, id);

    const inside = async (client: typeof ann) =>
      (({ owner, script, env }) => [owner, script, env])(await client.getJob(id));
    assert.deepEqual(await inside(bob), ['ann', undefined, undefined]);
    for (const client of [ann, boss]) assert.deepEqual(await inside(client), ['ann', spec.script, spec.env]);
    for (const name of ['cancel', 'hold', 'release', 'retry', 'update', 'readOutput'] as const)
      await assert.rejects(bob.call(name, { id }), { code: 'forbidden' });
    assert.doesNotMatch(
      JSON.stringify([await bob.listJobs({}), await bob.call('listEvents', { from: 1 })]),
      /private/i,
    );
    assert.equal((await boss.cancel(id)).state, 'cancelled');
  });

  test('a token is stored only as a hash, is the same on a resend, and dies with its connections', async (cluster) => {
    const { id, token } = await tokenFor(cluster, 'eve', 'user', 'once');
    assert.equal((await tokenFor(cluster, 'eve', 'user', 'once')).token, token);
    assert.equal((await cluster.http('c1', 'POST /v1/tokens', { body: { owner: 'admin', role: 'user' } })).status, 400);
    await cluster.converged();
    for (const name of cluster.controllers) {
      const files = readdirSync(cluster.dataDir(name)).map((file) =>
        readFileSync(join(cluster.dataDir(name), file), 'latin1'),
      );
      const everything = JSON.stringify([
        files,
        cluster.logLines(name),
        (await cluster.http(name, 'GET /v1/tokens')).body,
      ]);
      assert.deepEqual(
        [id, token.split('.')[2]!, cluster.token].map((text) => everything.includes(text)),
        [true, false, false],
      );
    }
    assert.equal((await cluster.http('c1', 'GET /v1/jobs', { token: `xce.${id}.${'A'.repeat(43)}` })).status, 401);

    const sockets = (await Promise.all(
      cluster.controllers.map((name) => upgrade(cluster, name, 'client', token)),
    )) as WebSocket[];
    const closed = Promise.all(sockets.map((socket) => once(socket, 'close')));
    await cluster.http('c1', `POST /v1/tokens/${id}/revoke`);
    await closed;
    for (const name of cluster.controllers)
      await eventually('a 401', async () => (await cluster.http(name, 'GET /v1/status', { token })).status === 401);
  });

  test('an upgrade from a page of another origin is refused', async (cluster) => {
    assert.equal(await upgrade(cluster, 'c1', 'client', cluster.token, 'https://elsewhere.example'), 403);
    (
      (await upgrade(cluster, 'c1', 'client', cluster.token, `http://${cluster.address('c1')}`)) as WebSocket
    ).terminate();
  });
});
