import assert from 'node:assert/strict';
import { operations } from '../../src/protocol/operations.js';
import { eventually } from '../support/eventually.js';
import { clusterSuite } from '../process/cluster-suite.js';

clusterSuite('monitoring', { workers: 0 }, (test) => {
  test('metrics follow what happens, and need a token', async (cluster) => {
    const leader = await cluster.leader();
    const [follower] = await cluster.followers();
    const sample = async (name: string) => {
      const lines = String((await cluster.http(leader, 'GET /metrics')).body).split('\n');
      return Number(lines.find((line) => line.startsWith(`${name} `))?.split(' ')[1]);
    };
    for (let count = 0; count < 3; count++)
      await cluster.http(leader, 'POST /v1/jobs', { body: { command: ['true'] } });
    const names = [
      'role{role="leader"}',
      'jobs{state="pending"}',
      'commit_resolutions_total{outcome="ack"}',
      'commit_duration_seconds_count',
      'fenced',
    ];
    assert.deepEqual(await Promise.all(names.map((name) => sample(`xce_${name}`))), [1, 3, 3, 3, 0]);
    assert.equal((await cluster.http(leader, 'GET /metrics', { token: 'wrong' })).status, 401);

    cluster.kill(follower!);
    await cluster.http(leader, 'POST /v1/jobs', { body: { command: ['true'] } });
    await eventually('the lag', async () => (await sample(`xce_standby_lag_entries{member="${follower}"}`)) > 0);
    cluster.start(follower!);
    await cluster.ready();
  });

  test('the OpenAPI document has every operation, with the bounds that are enforced', async (cluster) => {
    const { paths } = (await cluster.http('c1', 'GET /openapi.json')).body;
    const described = Object.values(paths).flatMap((methods) =>
      Object.values(methods as object).map(({ operationId }) => operationId),
    );
    assert.deepEqual(described.sort(), [...Object.keys(operations), 'logs'].sort());
    const { maximum } = paths['/v1/jobs'].get.parameters.find(({ name }: { name: string }) => name === 'limit').schema;
    const statuses = [maximum, maximum + 1].map(
      async (limit) => (await cluster.http('c1', `GET /v1/jobs?limit=${limit}`)).status,
    );
    assert.deepEqual(await Promise.all(statuses), [200, 400]);
  });

  test('a page on another member may ask, and is shown refusals too', async (cluster) => {
    const url = `http://${cluster.address('c2')}/v1/status`;
    const origin = `http://${cluster.address('c1')}`;
    const preflight = await fetch(url, {
      method: 'OPTIONS',
      headers: { origin, 'access-control-request-method': 'GET' },
    });
    const refusal = await fetch(url, { headers: { origin } });
    assert.deepEqual(
      [preflight.status, refusal.status, refusal.headers.get('access-control-allow-origin')],
      [204, 401, '*'],
    );
  });
});
