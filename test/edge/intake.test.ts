import assert from 'node:assert/strict';
import { request } from 'node:http';
import { Intake } from '../../src/api/edge/intake.js';
import { limits } from '../../src/protocol/limits.js';
import { eventually } from '../support/eventually.js';
import { suite } from '../support/suite.js';
import { answer, clientOf, scriptedNode, secret } from './scripted.js';

const headers = { authorization: `Bearer ${secret}` };

suite('large requests and answers', (test) => {
  test("whole requests fill only their owner's share, and small ones always pass", () => {
    const intake = new Intake();
    const first = { owner: 'ann' };
    const holds = (owner: string, bytes = limits.requestBytes) => intake.hold({ owner }, bytes);
    assert.ok(intake.hold(first, limits.intakeBytesPerOwner));
    assert.deepEqual([holds('ann'), holds('ann', 100)], [false, true]);
    assert.deepEqual([holds('bob', limits.intakeBytes - limits.intakeBytesPerOwner), holds('eve')], [true, false]);
    intake.release(first);
    assert.ok(holds('ann'));
  });

  test('uploads that have stalled give way to one that is moving', async (context) => {
    const node = await scriptedNode(context);
    node.script = (_call, reply) => reply(answer({}));
    const url = `http://${node.address}/v1/jobs`;
    const part = Buffer.alloc(limits.linesRequestBytes, ' ');
    const statuses: unknown[] = [];
    for (let sent = 0; sent <= limits.intakeBytesPerOwner; sent += part.length) {
      const upload = request(url, { method: 'POST', headers }, ({ statusCode }) => statuses.push(statusCode));
      context.defer(() => upload.on('error', () => {}).destroy());
      await new Promise((written) => upload.write(part, written));
    }
    assert.equal(await eventually('an upload to be dropped', () => statuses[0]), 503);
    const body = JSON.stringify({ script: 'x'.repeat(900_000) });
    assert.equal((await fetch(url, { method: 'POST', headers, body })).status, 201);
  });

  test('a long answer arrives whole, directly, forwarded and over a WebSocket', async (context) => {
    const leader = await scriptedNode(context);
    const follower = Object.assign(await scriptedNode(context, { isLeading: false }), { leader: leader.address });
    const page = { jobs: Array.from({ length: 1000 }, (_, id) => ({ id, name: 'é'.repeat(2000) })), next: null };
    leader.script = (_call, reply) => reply(answer(page));
    for (const { address } of [leader, follower])
      assert.deepEqual(await (await fetch(`http://${address}/v1/jobs`, { headers })).json(), page);
    assert.deepEqual(await (await clientOf(context, [leader])).listJobs(), page);
  });

  test('calls start in the order in which they were sent, whatever their size', async (context) => {
    const node = await scriptedNode(context);
    const client = await clientOf(context, [node]);
    const lengths = [900_000, 1, 200_000, 900_001, 2, 20_000, 3];
    await Promise.all(lengths.map((length) => client.submit({ script: 'x'.repeat(length) })));
    assert.deepEqual(
      node.calls.map(({ input }) => (input as { script: string }).script.length),
      lengths,
    );
  });
});
