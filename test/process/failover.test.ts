import assert from 'node:assert/strict';
import { join } from 'node:path';
import { eventually } from '../support/eventually.js';
import { clusterSuite } from './cluster-suite.js';
import { gatedJob, isAlive, linesOf } from './witness.js';

clusterSuite('three controller processes', {}, (test) => {
  test('nothing is confirmed without a majority, and work resumes when it is back', async (cluster) => {
    const leader = await cluster.leader();
    const followers = await cluster.followers();
    const ledger = join(cluster.folder, 'minority');
    const submit = ['submit', '--key', 'minority', '--json', '--', 'sh', '-c', `echo ran >> ${ledger}`];
    const before = await cluster.status(leader);

    // Frozen followers keep their sockets open, so the leader appends and waits in vain.
    cluster.freeze(...followers);
    const doubtful = await cluster.http(leader, 'POST /v1/jobs', {
      body: { command: submit.slice(-3) },
      key: 'minority',
    });
    assert.equal(doubtful.status, 503);
    assert.equal(doubtful.body.error.retriable, true);
    assert.ok(doubtful.headers.has('retry-after'));

    await cluster.kill(...followers);
    await eventually('the leader to give up', async () => !(await cluster.status(leader)).ready);
    const refused = await cluster.http(leader, 'POST /v1/jobs', { body: { command: ['true'] } });
    assert.deepEqual([refused.status, refused.body.error.outcome], [503, 'rejected']);
    const gaveUp = await cluster.xce(submit.toSpliced(1, 0, '--retry-for', '200ms'));
    assert.deepEqual([gaveUp.code, gaveUp.stdout], [1, '']);
    assert.equal((await cluster.xce(['queues', 'list', '--stale'])).code, 0);
    assert.equal((await cluster.status(leader)).committedLsn, before.committedLsn);
    assert.deepEqual(linesOf(ledger), []);

    const patient = cluster.startXce(submit.toSpliced(1, 0, '--wait'));
    cluster.start(...followers);
    assert.equal(JSON.parse((await patient.ended).stdout).state, 'done');
    assert.deepEqual(linesOf(ledger), ['ran']);
    await cluster.converged();
  });

  test('kill -9 of every controller under load, then a restart, keeps every confirmed job', async (cluster, context) => {
    const xce = await cluster.client({ retryForMs: 0 }, context);
    await xce.listJobs({});
    const confirmed = new Map<string, string>();
    let sent = 0;
    let isOver = false;
    const submitters = Array.from({ length: 16 }, async () => {
      while (!isOver) {
        const name = `kept-${sent++}`;
        const receipt = await xce.submit({ command: ['true'], name, hold: true }).catch(() => undefined);
        if (receipt) confirmed.set(name, receipt.id);
      }
    });
    context.defer(() => (isOver = true));
    await eventually('200 confirmations', () => confirmed.size >= 200);
    const killed = cluster.kill(...cluster.controllers);
    isOver = true;
    await Promise.all([killed, ...submitters]);

    cluster.start(...cluster.controllers);
    await cluster.converged();
    const reader = await cluster.client({}, context);
    for (const [name, id] of confirmed) assert.equal((await reader.getJob(id)).name, name);
  });

  test('a job that ends while no leader exists is recorded once, with its true exit code', async (cluster, context) => {
    const xce = await cluster.client({}, context);
    const job = gatedJob(cluster.folder, 'orphan', 7);
    const { appliedLsn: lsn } = await cluster.status(await cluster.leader());
    const waiter = cluster.startXce(['submit', '--wait', '--retry-for', '1s', '--', ...job.command]);
    const id = (await waiter.printed(/submitted job (\d+)/))[1]!;
    const pid = await job.started();

    await cluster.kill(...cluster.controllers);
    job.finish();
    await eventually('the job to exit', () => !isAlive(pid));
    await waiter.printed(/still trying/);
    cluster.start(...cluster.controllers);

    assert.equal((await waiter.ended).code, 7);
    const { state, exitCode, attempt } = await xce.getJob(id);
    assert.deepEqual({ state, exitCode, attempt }, { state: 'failed', exitCode: 7, attempt: 1 });
    const { events } = await xce.call('listEvents', { from: lsn });
    assert.deepEqual(
      events.filter((event) => 'id' in event && event.id === id).map((event) => event.type),
      ['job.submitted', 'job.assigned', 'job.started', 'job.failed'],
    );
    assert.deepEqual(job.runs(), [pid]);
    await cluster.converged();
  });

  test('watch() crosses a failover with no gap and no repeat', async (cluster, context) => {
    const [xce, watcher] = [await cluster.client({}, context), await cluster.client({}, context)];
    const submit = () => xce.submit({ command: ['true'], hold: true });
    const first = await submit();
    const seen: string[] = [];
    const stop = new AbortController();
    const watching = (async () => {
      for await (const event of watcher.watch({ from: first.lsn, signal: stop.signal })) {
        if (event.type === 'job.submitted') seen.push(event.id);
      }
    })().catch((error) => assert.ok(stop.signal.aborted, error));
    context.defer(() => (stop.abort(), watching));

    const leader = await cluster.leader();
    const ids = [first.id];
    while (ids.length < 60) {
      if (ids.length === 30) void cluster.kill(leader);
      ids.push((await submit()).id);
    }
    await eventually('the last event', () => seen.includes(ids.at(-1)!));
    assert.deepEqual(seen, ids);
    cluster.start(leader);
    await cluster.converged();
  });

  test('SIGTERM ends a leader cleanly, and a worker leaves its job running to adopt it', async (cluster, context) => {
    const xce = await cluster.client({}, context);
    const job = gatedJob(cluster.folder, 'adopted');
    const { id } = await xce.submit({ command: job.command });
    const pid = await job.started();
    const leader = await cluster.leader();
    assert.equal((await cluster.terminate(leader)).code, 0);
    assert.equal((await cluster.terminate('w1')).code, 0);
    assert.ok(isAlive(pid));

    cluster.start(leader, 'w1');
    job.finish();
    assert.equal((await xce.wait(id)).state, 'done');
    assert.deepEqual(job.runs(), [pid]);
    await cluster.converged();
  });

  test('a follower serves HTTP as the leader does', async (cluster) => {
    const [follower] = await cluster.followers();
    const post = (body: unknown, token?: string) =>
      cluster.http(follower!, 'POST /v1/jobs', { body, key: 'http', token });
    const spec = { command: ['echo', 'hello'] };

    const [created, repeated, changed] = [await post(spec), await post(spec), await post({ ...spec, cpus: 2 })];
    assert.deepEqual([created.status, repeated.status, changed.status], [201, 200, 409]);
    assert.equal(repeated.body.id, created.body.id);
    assert.match(changed.body.error.message, /cpus/);
    assert.deepEqual((await cluster.http(follower!, `GET /v1/jobs/${created.body.id}`)).body.command, spec.command);

    const [stranger, garbled] = [await post(spec, 'wrong'), await post('{"command":')];
    assert.deepEqual([stranger.status, stranger.body.error.code], [401, 'unauthenticated']);
    assert.deepEqual([garbled.status, garbled.body.error.code], [400, 'invalid']);
    const status = await cluster.xce(['status', '--node', cluster.address(follower!), '--json']);
    assert.equal(JSON.parse(status.stdout).id, follower);
    const viaFollower = await cluster.xce(['status', '--controllers', cluster.address(follower!), '--json']);
    assert.equal(JSON.parse(viaFollower.stdout).role, 'leader');
  });
});
