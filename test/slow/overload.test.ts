// Careless and broken clients against real controllers.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { WebSocket } from 'ws';
import { limits } from '../../src/protocol/limits.js';
import { eventually } from '../support/eventually.js';
import { ProcessCluster } from '../support/process-cluster.js';
import { suite } from '../support/suite.js';

const job = { command: ['true'] };
const slow = { timeoutMs: 600_000 };
const cappedHeap = { NODE_OPTIONS: '--max-old-space-size=512' };

async function rawClient(cluster: ProcessCluster, name: string, token = cluster.token) {
  const socket = new WebSocket(`ws://${cluster.address(name)}/v1/client`, {
    headers: { authorization: `Bearer ${token}` },
  });
  await once(
    socket.on('error', () => {}),
    'open',
  );
  socket.send(JSON.stringify({ type: 'hello', versions: { min: 1, max: 1 } }));
  await once(socket, 'message');
  return socket;
}

const frameOf = (count: number, operation: string, input: unknown) =>
  JSON.stringify({ type: 'calls', calls: Array.from({ length: count }, (_, id) => ({ id, operation, input })) });

function tcp(cluster: ProcessCluster, name: string) {
  const [host, port] = cluster.address(name).split(':');
  return connect(Number(port), host).on('error', () => {});
}

const closeOf = (socket: NodeJS.EventEmitter) => new Promise((resolve) => socket.once('close', resolve));

function residentMiB(cluster: ProcessCluster, name: string) {
  return (
    Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${cluster.process(name).child.pid}/status`, 'utf8'))![1]) / 1024
  );
}

suite('overload', (test) => {
  test(
    'a controller with a 512 MiB heap keeps committing through 100,000 malformed requests and frames',
    async (context) => {
      const cluster = await ProcessCluster.start(context, { size: 1, workers: 0, env: cappedHeap });
      const xce = await cluster.client({ retryForMs: 0 });
      const post = (body: string, token = cluster.token) =>
        `POST /v1/jobs HTTP/1.1\r\nhost: x\r\nauthorization: Bearer ${token}\r\ncontent-length: ${body.length}\r\n\r\n${body}`;
      const requests = [
        post('{"command":'),
        post('[]'),
        post('{"command":7}'),
        post('{}', 'wrong'),
        post('['.repeat(5000)),
      ];
      const frames = [
        '{',
        'null',
        '{"type":"calls","calls":[{}]}',
        Buffer.from([0xff]),
        'x'.repeat(2 * limits.linesRequestBytes),
      ];
      let [sent, confirmed] = [0, 0];
      for (let round = 0; sent < 100_000; round++) {
        const http = tcp(cluster, 'c1');
        let answers = '';
        http.on('data', (bytes) => (answers += bytes));
        http.write(requests.join('').repeat(4));
        const socket = await rawClient(cluster, 'c1');
        socket.send(frameOf(30, round % 2 ? 'submit' : 'noSuchOperation', { command: { round } }));
        const [replies] = await once(socket, 'message');
        assert.doesNotMatch(String(replies), /"output"/);
        socket.send(frames[round % 100 === 0 ? 4 : round % 4]!);
        while (answers.split('HTTP/1.1 40').length <= 20) await once(http, 'data');
        http.write('\0 not HTTP\r\n\r\n');
        await Promise.all([closeOf(http), socket.readyState === socket.CLOSED || closeOf(socket)]);
        sent += 52;
        confirmed = Number((await xce.submit(job)).id);
        assert.equal(confirmed, round + 1);
      }
      assert.deepEqual(
        [(await cluster.status('c1')).term, cluster.logLines('c1').filter(({ level }) => level >= 50)],
        [1, []],
      );
    },
    slow,
  );

  test(
    "with a follower and a watcher frozen under load, the leader's memory levels off",
    async (context) => {
      const cluster = await ProcessCluster.start(context, {
        workers: 0,
        env: cappedHeap,
        controllerFlags: ['--retention', '1ms', '--commit-timeout', '5s'],
      });
      const leader = await cluster.leader();
      const xce = await cluster.client();
      const watcher = await rawClient(cluster, leader);
      watcher.pause();
      cluster.freeze((await cluster.followers())[0]!);
      const script = 'x'.repeat(200_000);
      /** Passes 200 MB through the log, and leaves nothing in the state. */
      const churn = async () => {
        let peak = 0;
        for (let round = 0; round < 100; round++) {
          await Promise.all(Array.from({ length: 10 }, async () => xce.cancel((await xce.submit({ script })).id)));
          if (watcher.readyState === watcher.OPEN) watcher.send(frameOf(10, 'listEvents', { last: 1000 }));
          peak = Math.max(peak, residentMiB(cluster, leader));
        }
        return peak;
      };
      const peaks = [];
      for (let stage = 0; stage < 6; stage++) peaks.push(await churn());
      assert.ok(
        Math.max(...peaks.slice(3)) < Math.max(...peaks.slice(0, 3)) + 100,
        `peaks in MiB: ${peaks.join(', ')}`,
      );
      watcher.resume();
      await eventually('the watcher to find itself dropped', () => watcher.readyState === watcher.CLOSED);
      cluster.thaw(...cluster.controllers);
      await cluster.converged();
    },
    slow,
  );

  test(
    'one flooding client causes no election and starves nobody',
    async (context) => {
      const cluster = await ProcessCluster.start(context, { workers: 0, controllerFlags: ['--vcpus', '1'] });
      const leader = await cluster.leader();
      const { term } = await cluster.status(leader);
      const { token } = (await cluster.http(leader, 'POST /v1/tokens', { body: { owner: 'flood', role: 'user' } }))
        .body;
      const floods = [
        frameOf(8000, 'submit', job),
        frameOf(8000, 'listJobs', { queue: 'none' }),
        frameOf(16_000, 'getJob', 0),
      ];
      let heard = 0;
      for (const frame of floods) {
        const socket = await rawClient(cluster, leader, token);
        context.defer(() => socket.terminate());
        const pour = () => socket.send(frame, (error) => error || setImmediate(pour));
        socket.on('message', () => heard++);
        pour();
      }
      await eventually('the flood to build up', async () => (await cluster.status(leader)).lastLsn > 10_000, 120_000);
      const xce = await cluster.client({ retryForMs: 10_000 });
      const heardBefore = heard;
      for (let count = 0; count < 30; count++)
        assert.equal((await xce.getJob((await xce.submit(job)).id)).owner, 'admin');
      assert.ok(heard > heardBefore, 'the flood went on throughout');
      assert.equal((await cluster.status(leader)).term, term);
    },
    slow,
  );

  test(
    'connections without a token are bounded in count, size and time, and shut nobody out',
    async (context) => {
      const cluster = await ProcessCluster.start(context, { size: 1, workers: 0 });
      const [oversized, pipelined] = [tcp(cluster, 'c1').resume(), tcp(cluster, 'c1').resume()];
      oversized.write(`GET / HTTP/1.1\r\nx: ${'x'.repeat(limits.headerBytes)}\r\n\r\n`);
      pipelined.write('GET /healthz HTTP/1.1\r\nhost: x\r\n\r\n'.repeat(200));
      await Promise.all([oversized, pipelined].map(closeOf));

      const idle = [];
      while (idle.length < limits.strangers + 100) {
        const batch = Array.from({ length: 100 }, () => tcp(cluster, 'c1').resume());
        await Promise.all(batch.map((socket) => once(socket, 'connect')));
        idle.push(...batch);
      }
      assert.equal((await cluster.http('c1', 'POST /v1/jobs', { body: job })).status, 201);
      await eventually('the oldest to go while the newest stay', () => idle[50]!.destroyed && !idle.at(-1)!.destroyed);
      await eventually('the rest to go', () => idle.every(({ destroyed }) => destroyed));
    },
    slow,
  );
});
