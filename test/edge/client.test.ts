import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { getEventListeners } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { build } from 'esbuild';
import { devHome, discover } from '../../src/client/discovery.js';
import { refuse } from '../../src/protocol/result.js';
import { projectRoot } from '../support/built.js';
import { eventually } from '../support/eventually.js';
import { suite } from '../support/suite.js';
import { temporaryFolder } from '../support/temporary.js';
import { answer, clientOf, deadAddress, relayTo, scriptedNode, secret } from './scripted.js';

const spec = { command: ['true'] };

async function textOf(chunks: AsyncIterable<Uint8Array>) {
  let text = '';
  for await (const chunk of chunks) text += Buffer.from(chunk).toString();
  return text;
}

suite('client', (test) => {
  test('status and stale reads need no leader, and a command follows the hint to one', async (context) => {
    const [leader, follower] = [await scriptedNode(context), await scriptedNode(context, { isLeading: false })];
    const retries: string[] = [];
    const client = await clientOf(context, [follower], { onRetry: ({ message }) => retries.push(message) });
    const created = client.createQueue('q', { priority: 2 });
    assert.equal((await client.status()).id, follower.address);
    assert.deepEqual(await client.getJob('1', { stale: true }), { id: '1' });
    assert.match(await eventually('a retry', () => retries[0]), /no leader was found.*does not lead/);
    follower.leader = leader.address;
    assert.deepEqual(await created, { name: 'q', priority: 2 });
  });

  test('a flood of calls stays within the limits, and an oversized one fails alone', async (context) => {
    const node = await scriptedNode(context);
    node.script = ({ key }, reply) => void setImmediate(reply, answer(key));
    const retries: unknown[] = [];
    const client = await clientOf(context, [node], { onRetry: (error) => retries.push(error) });
    const { signal } = new AbortController();
    const small = Array.from({ length: 20_000 }, () => client.submit(spec, { signal }));
    const large = Array.from({ length: 40 }, () => client.submit({ script: 'é'.repeat(300_000) }));
    await assert.rejects(client.submit({ script: 'é'.repeat(600_000) }), { code: 'too_large', outcome: 'rejected' });
    await assert.rejects(client.submit(spec, { key: 7 as never }), { code: 'invalid' });
    assert.equal(new Set(await Promise.all([...small, ...large])).size, 20_040);
    assert.deepEqual([node.calls.length, retries, getEventListeners(signal, 'abort')], [20_040, [], []]);
  });

  test('array lines may fill 16 MiB, and nothing else may', async (context) => {
    const node = await scriptedNode(context);
    node.script = ({ input }, reply) => reply(answer(JSON.stringify(input).length));
    const client = await clientOf(context, [node]);
    const withLine = (length: number) => ({ ...spec, array: { lines: ['x'.repeat(length)] } });
    const specs = [spec, withLine(16 * 2 ** 20 - 200), withLine(15 * 2 ** 20), spec];
    assert.deepEqual(
      await Promise.all(specs.map((each) => client.submit(each))),
      specs.map((each) => JSON.stringify(each).length),
    );
    for (const oversized of [withLine(16 * 2 ** 20), { ...withLine(1), name: 'x'.repeat(2 ** 20) }]) {
      await assert.rejects(client.submit(oversized), { code: 'too_large', outcome: 'rejected', message: /16777216/ });
    }
  });

  for (const fault of ['kill', 'freeze'] as const) {
    test(`a command is resent with its key to another member when the leader meets a ${fault}`, async (context) => {
      const [old, next] = [await scriptedNode(context), await scriptedNode(context, { isLeading: false })];
      const [relay, frozen] = [await relayTo(context, old), await relayTo(context, old)];
      frozen.freeze();
      old.members = [frozen, next].map(({ address }) => ({ address }));
      old.script = () => {
        relay[fault]();
        next.isLeading = true;
      };
      const client = await clientOf(context, [relay]);
      assert.deepEqual(await client.submit(spec), spec);
      assert.ok(old.calls[0]!.key);
      const [first, again] = [old, next].map(({ calls }) => calls.map(({ key, input }) => ({ key, input })));
      assert.deepEqual(again, first);
    });
  }

  test('a leader that was only stalled is not sent its calls twice', async (context) => {
    const [leader, follower] = [await scriptedNode(context), await scriptedNode(context, { isLeading: false })];
    const [relay, other] = [await relayTo(context, leader), await relayTo(context, follower)];
    leader.members = [{ address: other.address }];
    const client = await clientOf(context, [relay]);
    relay.freeze();
    const submitted = client.submit(spec);
    assert.equal((await client.status()).id, follower.address);
    relay.thaw();
    await submitted;
    assert.equal(leader.calls.length, 1);
  });

  test('an outcome that was once unknown stays so until the call is answered', async (context) => {
    const node = await scriptedNode(context);
    const relay = await relayTo(context, node);
    const client = await clientOf(context, [relay], { retryForMs: 500 });
    const cases = [
      [['no_quorum'], 'no_quorum', 'rejected'],
      [['commit_timeout', 'no_quorum'], 'commit_timeout', 'unknown'],
      [['demoted', 'forbidden'], 'forbidden', 'unknown'],
      [['demoted', 'conflict'], 'conflict', 'unknown'],
    ] as const;
    for (const [index, [codes, code, outcome]] of cases.entries()) {
      const script = [...codes];
      node.script = (_call, reply) => reply(refuse(script.length > 1 ? script.shift()! : script[0]!, 'scripted'));
      await assert.rejects(client.submit(spec, { key: `k${index}` }), { code, outcome, key: `k${index}` });
    }
    node.script = relay.kill;
    await assert.rejects(client.submit(spec, { key: 'lost' }), { code: 'leader_unreachable', outcome: 'unknown' });
    await assert.rejects(client.submit(spec), { code: 'no_leader', outcome: 'rejected' });
  });

  test('an abort or a close says whether the command had left', async (context) => {
    const node = await scriptedNode(context);
    node.script = () => {};
    const client = await clientOf(context, [node]);
    const abort = new AbortController();
    const { signal } = abort;
    const checks = [
      assert.rejects(client.submit(spec, { signal, key: 'a' }), { code: 'aborted', outcome: 'unknown', key: 'a' }),
      assert.rejects(client.wait('1', { signal }), { code: 'aborted', outcome: 'rejected', key: undefined }),
      assert.rejects(client.cancel('1'), { code: 'closed', outcome: 'unknown' }),
    ];
    await eventually('the calls', () => node.calls.length === 3);
    checks.push(assert.rejects(client.submit(spec, { signal }), { code: 'aborted', outcome: 'rejected' }));
    abort.abort();
    await client.status();
    await client.close();
    await Promise.all([...checks, assert.rejects(client.status(), { code: 'closed' })]);
    assert.equal(node.calls.length, 3);
  });

  test('connecting fails on a wrong token or dead addresses, and waits for a starting node', async (context) => {
    const node = await scriptedNode(context);
    await assert.rejects(clientOf(context, [node], { token: 'no', retryForMs: Infinity }), { code: 'unauthenticated' });
    const starting = await scriptedNode(context, { isServing: false });
    const waiting = clientOf(context, [starting]);
    const dead = [{ address: await deadAddress(context) }, { address: await deadAddress(context) }];
    const message = new RegExp(`^no controller accepted a connection.*${dead[0]!.address}.*${dead[1]!.address}`);
    await assert.rejects(clientOf(context, dead, { retryForMs: 600_000 }), { message });
    starting.serve();
    assert.equal((await (await waiting).status()).id, starting.address);
  });

  test('wait and watch outlast retryForMs, and watch keeps its place until the cursor expires', async (context) => {
    const node = await scriptedNode(context);
    const client = await clientOf(context, [node], { retryForMs: 0 });
    const outage = refuse('demoted', 'scripted');
    const page = (next: number, ...lsns: number[]) => answer({ next, events: lsns.map((lsn) => ({ lsn })) });
    const script = [
      ...[answer({ state: 'running' }), outage, answer({ state: 'done' })],
      ...[page(5), outage, page(7, 5, 6), page(7), page(8, 7), refuse('cursor_expired', 'scripted')],
    ];
    node.script = (_call, reply) => reply(script.shift()!);
    assert.equal((await client.wait('1')).state, 'done');
    const seen: number[] = [];
    const watching = async () => {
      for await (const { lsn } of client.watch()) seen.push(lsn);
    };
    await assert.rejects(watching, { code: 'cursor_expired' });
    assert.deepEqual(seen, [5, 6, 7]);
    const cursors = node.calls.slice(3).map(({ input }) => (input as { from?: number }).from);
    assert.deepEqual(cursors, [undefined, 5, 5, 7, 7, 8]);
  });

  test('following logs waits for the start, and goes through outages and later attempts', async (context) => {
    const node = await scriptedNode(context);
    const client = await clientOf(context, [node], { retryForMs: 0 });
    const stages = [
      { state: 'pending', outputs: [''] },
      { state: 'running', outputs: ['first '] },
      { state: 'running', outputs: ['first try;', 'second'] },
      { state: 'done', outputs: ['first try;', 'second try'] },
    ];
    let stage = stages.shift()!;
    node.script = ({ operation, input }, reply) => {
      if (node.calls.length === 5) return reply(refuse('worker_unreachable', 'scripted'));
      if (input.waitMs) stage = stages.shift()!;
      const { state, outputs } = stage;
      if (operation === 'awaitJob') return reply(answer({ state, attempt: outputs.length }));
      const { attempt = outputs.length, offset = 0 } = input;
      const output = outputs[attempt - 1]!;
      const ended = state === 'done' || attempt < outputs.length;
      reply(answer({ data: btoa(output.slice(offset, offset + 4)), size: output.length, attempt, ended }));
    };
    assert.equal(await textOf(client.logs('1', { follow: true })), 'first try;second try');
    assert.equal(await textOf(client.logs('1')), 'second try');
    assert.equal(await textOf(client.logs('1', { attempt: 1 })), 'first try;');
  });

  test('following logs ends when the job is cancelled between attempts', async (context) => {
    const node = await scriptedNode(context);
    node.script = ({ operation, input }, reply) => {
      if (operation === 'readOutput') reply(refuse('not_found', 'no such attempt'));
      else reply(answer(input.waitMs ? { state: 'cancelled', attempt: 1 } : { state: 'pending', attempt: 2 }));
    };
    const client = await clientOf(context, [node]);
    assert.equal(await textOf(client.logs('1', { follow: true })), '');
  });

  test('discovery prefers what is given, and keeps the dev secret for the dev cluster', (context) => {
    const { env } = process;
    context.defer(() => (process.env = env));
    process.env = { XDG_STATE_HOME: temporaryFolder(context) };
    assert.throws(() => discover({}), /XCE_CONTROLLERS.*xce dev/);
    const controllers = ['127.0.0.1:1', '127.0.0.1:2'];
    const tokenFile = join(devHome(), 'secret');
    mkdirSync(devHome());
    writeFileSync(tokenFile, 'dev\n');
    writeFileSync(join(devHome(), 'dev.json'), JSON.stringify({ version: 1, controllers, tokenFile }));
    assert.deepEqual(discover({}), { controllers, token: 'dev', ca: undefined });
    assert.equal(discover({ controllers: ['127.0.0.1:2'] }).token, 'dev');
    process.env.XCE_CONTROLLERS = '127.0.0.1:1, [::1]:3';
    assert.throws(() => discover({}), { code: 'unauthenticated' });
    process.env.XCE_TOKEN = 'mine';
    assert.deepEqual(discover({}), { controllers: ['127.0.0.1:1', '[::1]:3'], token: 'mine', ca: undefined });
    assert.throws(() => discover({ controllers: ['http://host:1'] }), /HOST:PORT/);
  });

  test('the client loads no package but ws, and lets its process exit after close', async (context) => {
    const node = await scriptedNode(context, { isLeading: false });
    const { outputFiles, metafile } = await build({
      stdin: {
        resolveDir: projectRoot,
        contents: `
          import { connect } from './src/client/index.ts';
          const xce = await connect({ onRetry: () => xce.close() });
          await xce.wait('1').catch(({ code }) => console.log(code));`,
      },
      ...{ bundle: true, packages: 'external', platform: 'node', format: 'esm', write: false, metafile: true },
    });
    const imports = Object.values(metafile.outputs).flatMap(({ imports }) => imports.map(({ path }) => path));
    const required = [...outputFiles[0]!.text.matchAll(/createRequire\(.*?\)\("(.*?)"\)/g)].map(([, name]) => name!);
    assert.deepEqual([...new Set([...imports, ...required].filter((path) => !path.startsWith('node:')))], ['ws']);
    const { stdout } = await promisify(execFile)(
      process.execPath,
      ['--input-type=module', '-e', outputFiles[0]!.text],
      {
        cwd: projectRoot,
        env: { XCE_CONTROLLERS: node.address, XCE_TOKEN: secret },
        timeout: 20_000,
      },
    );
    assert.equal(stdout, 'closed\n');
  });
});
