import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { Worker } from 'node:worker_threads';
import { OwnChildren } from '../../src/worker/system/proc.js';
import { builtKeeper } from '../support/built.js';
import { eventually } from '../support/eventually.js';
import { suite } from '../support/suite.js';
import { awaitFile, hold, isRunning, keeperOf, pidIn, shell } from './processes.js';
import { workerBench, type Leader } from './scripted-leader.js';

const mebibyte = 2 ** 20;
/** Shell text that runs `$1` with no parent, session, environment or descriptor in common with its job. */
const detach = '(setsid env -i sh -c "$1" <&- >&- 2>&- &)';
const detaching = (inner: string, then: string) => [...shell(`${detach}; ${then}`), 'sh', inner];

suite('containment', (test) => {
  test("a detached process ends before its job does, however short, and spares another job's", async (context) => {
    const { join, folder } = workerBench(context);
    const { leader } = await join();
    leader.launch(99, { command: detaching('echo $$ > kept; exec sleep 600', awaitFile('go')), cwd: folder });
    const kept = await pidIn(`${folder}/kept`);
    const ids = Array.from({ length: 20 }, (_, index) => index + 1);
    for (const id of ids)
      leader.launch(id, { command: shell(`(setsid env -i sleep 600 & echo $! > ${id})`), cwd: folder });
    for (const id of ids) {
      assert.equal((await leader.end(id)).exitCode, 0);
      assert.ok(!isRunning(await pidIn(`${folder}/${id}`)));
    }
    assert.ok(isRunning(kept));
    writeFileSync(`${folder}/go`, '');
    await leader.end(99);
    assert.ok(!isRunning(kept));
  });

  test('a detached process counts toward memory and CPU time, and gets TERM and its grace', async (context) => {
    const { join, folder } = workerBench(context);
    const { leader } = await join({ killGraceMs: 600_000 });
    const burn =
      'until [ $(cut -d" " -f14 /proc/$$/stat) -ge 20 ]; do i=0; while [ $((i += 1)) -lt 9999 ]; do :; done; done';
    const tidy = `trap 'sleep 0.3; touch tidied; exit' TERM; echo $$ > polite; ${awaitFile('never')}`;
    leader.launch(1, { command: detaching(`${hold(30)}; sleep 600; :`, 'sleep 600'), memoryBytes: 16 * mebibyte });
    leader.launch(2, { command: detaching(`${burn}; touch burnt`, awaitFile('burnt')), cwd: folder });
    leader.launch(3, { command: detaching(tidy, 'sleep 600'), cwd: folder });
    await pidIn(`${folder}/polite`);
    leader.kill(3);
    assert.equal((await leader.end(1)).exceeded, 'memory-limit');
    assert.ok((await leader.end(2)).usage.cpuMs >= 200);
    assert.equal((await leader.end(3)).signal, 'SIGTERM');
    assert.equal(readFileSync(`${folder}/tidied`, 'utf8'), '');
  });

  test('a process that also drops its mark, or keeps forking away, does not outlive its job', async (context) => {
    const { join, folder } = workerBench(context);
    const { leader } = await join();
    const unmarked = `exec prlimit --locks=unlimited: sh -c 'echo $$ > unmarked; exec sleep 600'`;
    writeFileSync(`${folder}/hop`, '#!/bin/sh\necho >> hops; setsid ./hop &\n', { mode: 0o700 });
    leader.launch(1, { command: detaching(unmarked, 'until [ -s unmarked ]; do sleep 0.01; done'), cwd: folder });
    leader.launch(2, { command: shell('./hop; until [ $(wc -l < hops) -gt 20 ]; do :; done'), cwd: folder });
    for (const id of [1, 2]) assert.equal((await leader.end(id)).exitCode, 0);
    assert.ok(!isRunning(await pidIn(`${folder}/unmarked`)));
    const hops = readFileSync(`${folder}/hops`).length;
    leader.launch(3, { command: ['sleep', '0.2'] });
    await leader.end(3);
    assert.equal(readFileSync(`${folder}/hops`).length, hops);
  });

  test("the peak is the job's own, even of one too short to be sampled", async (context) => {
    const { leader } = await workerBench(context).join();
    leader.launch(1, { command: ['dd', 'if=/dev/zero', 'of=/dev/null', 'bs=200M', 'count=1'] });
    leader.launch(2, { command: ['true'] });
    const [large, small] = [(await leader.end(1)).usage.maxRssBytes, (await leader.end(2)).usage.maxRssBytes];
    assert.ok(large > 195 * mebibyte && large < 210 * mebibyte && small < 4 * mebibyte, `${large} and ${small}`);
  });

  for (const isWorkerDown of [false, true]) {
    test(`a killed keeper costs its running jobs and no more, with the worker ${isWorkerDown ? 'down' : 'up'}`, async (context) => {
      const { join, folder, dataDir } = workerBench(context);
      const first = await join();
      first.leader.appliesReports = false;
      leaveRunning(first.leader, folder);
      first.leader.launch(2, { command: shell(`${awaitFile('go')}; exit 7`), cwd: folder });
      const pids = await Promise.all(['main', 'detached'].map((name) => pidIn(`${folder}/${name}`)));
      if (isWorkerDown) await first.daemon.stop();
      writeFileSync(`${folder}/go`, '');
      await eventually('a saved result', () => readFileSync(`${dataDir}/run/2.1.status`, 'utf8').includes('\nend '));
      process.kill(await keeperOf(dataDir), 'SIGKILL');

      const { leader } = isWorkerDown ? await join() : first;
      leader.appliesReports = true;
      if (!isWorkerDown) leader.send({ type: 'applied' });
      const { reason, message } = await leader.end(1);
      assert.deepEqual([reason, message], ['worker-lost', 'its keeper died, so it was killed']);
      assert.ok(!pids.some(isRunning));
      assert.equal((await leader.end(2)).exitCode, 7);
      leader.launch(3, { command: ['true'] });
      assert.equal((await leader.end(3)).exitCode, 0);
    });
  }

  test('a probe leaves no live process, which the next launch could take for its own', async (context) => {
    const thread = new Worker(`${dirname(builtKeeper())}/errand-thread.js`, { trackUnmanagedFds: false });
    context.defer(() => thread.terminate());
    const answer = async () => JSON.parse((await once(thread, 'message'))[0]);
    const { threadId } = await answer();
    const children = new OwnChildren();
    context.defer(() => children.forgetAllBut([]));
    for (let probes = 1; probes <= 20; probes++) {
      thread.postMessage(JSON.stringify({ name: 'probe', input: null }));
      assert.equal((await answer()).type, 'done');
      const pids = children.of(threadId);
      assert.deepEqual([pids.length, pids.filter(isRunning)], [probes, []]);
    }
  });

  test('the keeper ignores TERM, and leaves once it has neither worker nor job', async (context) => {
    const { join, folder, dataDir } = workerBench(context);
    const { leader, daemon } = await join();
    leader.launch(1, { command: shell(`echo $$ > pid; ${awaitFile('go')}; exit 3`), cwd: folder });
    await pidIn(`${folder}/pid`);
    const keeper = await keeperOf(dataDir);
    process.kill(keeper, 'SIGTERM');
    await daemon.stop();
    writeFileSync(`${folder}/go`, '');
    await eventually('the keeper to leave', () => !isRunning(keeper));
    assert.equal((await (await join()).leader.end(1)).exitCode, 3);
  });
});

function leaveRunning(leader: Leader, cwd: string) {
  leader.launch(1, { command: detaching('echo $$ > detached; exec sleep 600', 'echo $$ > main; sleep 600'), cwd });
}
