// A whole site of release 1.0.0, at work, is upgraded as docs/upgrading.md says. Its users keep their old tools.
import assert from 'node:assert/strict';
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '../../src/client/index.js';
import { gatedJob, linesOf } from '../process/witness.js';
import { eventually } from '../support/eventually.js';
import { install } from '../support/installed.js';
import { ProcessCluster, type Launcher } from '../support/process-cluster.js';
import { releasedExample, releasedExecutable, releasedLibrary } from '../support/released.js';
import { suite, type TestContext } from '../support/suite.js';
import { tally } from '../support/tally.js';
import { temporaryFolder } from '../support/temporary.js';

const old: Launcher = { executable: releasedExecutable() };
const daemons = ['c1', 'c2', 'c3', 'w1', 'w2'];

async function oldClient(context: TestContext, cluster: ProcessCluster, token: string) {
  const client = await releasedLibrary().connect({ controllers: cluster.addresses, token });
  context.defer(() => client.close());
  return client;
}

async function oldCommand(cluster: ProcessCluster, args: string[]) {
  const { code, stdout, stderr } = await cluster.startWith(args, old).ended;
  assert.equal(code, 0, `${args.join(' ')}: ${stderr}`);
  return stdout;
}

/** One small array after another, of which no call may fail, and a watch that must hear of each end once. */
function startWork(cluster: ProcessCluster, xce: Client) {
  const [ended, heard]: [string[], string[]] = [[], []];
  let isOver = false;
  const listening = (async () => {
    for await (const event of xce.watch()) {
      if (event.type === 'job.done') heard.push(event.id);
      if (event.type === 'queue.created') return;
    }
  })();
  const working = (async () => {
    for (; !isOver; await sleep(50)) {
      const tasks = tally(cluster.folder, `array-${ended.length}`, 'sleep 0.1');
      const { id } = await xce.submit({ command: tasks.command, array: { range: '1-4' } });
      assert.equal((await xce.wait(id)).state, 'done');
      tasks.assertEachRanOnce(4);
      ended.push(id);
    }
  })();
  const failure = new Promise<never>((_, reject) => Promise.all([listening, working]).catch(reject));
  failure.catch(() => {});
  return {
    advances(count = ended.length + 2) {
      return Promise.race([eventually('more arrays to end', () => ended.length >= count), failure]);
    },
    async finish() {
      isOver = true;
      await working;
      await xce.createQueue('the-end');
      await listening;
      assert.deepEqual(
        heard.filter((id) => ended.includes(id)),
        ended,
      );
      return ended;
    },
  };
}

/** Its four first jobs wait for the file `go`. */
function startSnakemake(cluster: ProcessCluster) {
  cpSync(releasedExample('snakemake'), cluster.folder, { recursive: true });
  const env = { ...install(cluster, releasedExecutable()), CI: 'true' };
  const gate = 'pause=until test -e go; do sleep 0.2; done';
  return cluster.spawn(['snakemake', '--profile', 'profile', '--config', gate], env);
}

suite('a rolling upgrade from release 1.0.0', (test) => {
  test(
    'under load it loses and repeats nothing, and the old command, client, tokens, hooks, profile and backups work',
    async (context) => {
      const failedJobs = join(temporaryFolder(context), 'failed.jsonl');
      const cluster = await ProcessCluster.start(context, {
        workers: 2,
        launchers: Object.fromEntries(daemons.map((name) => [name, old])),
        controllerFlags: ['--snapshot-every', '100', '--hooks', releasedExample('hooks.mjs')],
        env: { FAILED_JOBS_FILE: failedJobs },
      });
      const userToken = (await oldCommand(cluster, ['token', 'create', '--owner', 'kim', '--role', 'user'])).trim();
      const [xce, kim] = [
        await oldClient(context, cluster, cluster.token),
        await oldClient(context, cluster, userToken),
      ];

      const snakemake = startSnakemake(cluster);
      const ruleRuns = () => linesOf(join(cluster.folder, 'runs.log'));
      await eventually("Snakemake's jobs to run", () => ruleRuns().length === 4, 180_000);
      const long = gatedJob(cluster.folder, 'long', 7);
      const { id: longId } = await xce.submit({ command: long.command }, { key: 'long' });
      await long.started();
      const work = startWork(cluster, xce);
      await work.advances();
      const backUp = async (file: string) => {
        await oldCommand(cluster, ['cluster', 'backup', file]);
        return join(cluster.folder, file);
      };
      const backups = [await backUp('from-old-controllers')];

      for (const name of daemons) {
        await cluster.terminate(name);
        cluster.launchers[name] = {};
        cluster.start(name);
        await (name.startsWith('w') ? cluster.process(name).printed(/joined the leader/) : cluster.ready([name]));
        await work.advances();
      }
      backups.push(await backUp('from-new-controllers'));
      assert.match(await cluster.output('cluster', 'upgrade'), /at level 2/);
      await work.advances();

      long.finish();
      writeFileSync(join(cluster.folder, 'go'), '');
      assert.deepEqual([(await xce.wait(longId)).exitCode, long.runs().length], [7, 1]);
      assert.equal((await xce.submit({ command: long.command }, { key: 'long' })).id, longId);
      await eventually('the hook to hear of that', () =>
        linesOf(failedJobs).some((line) => JSON.parse(line).id === longId),
      );
      await assert.rejects(xce.submit({ command: ['true'], cpus: 17 }), { message: /at most 16 cpus/ });
      assert.equal((await kim.getJob(longId)).state, 'failed');
      await assert.rejects(kim.cancel(longId), { code: 'forbidden' });
      assert.equal(await oldCommand(cluster, ['submit', '--follow', '--quiet', '--', 'echo', 'ran']), 'ran\n');
      assert.equal((await snakemake.ended).code, 0, snakemake.stderr);
      assert.equal(readFileSync(join(cluster.folder, 'sum.txt'), 'utf8'), '30\n');
      assert.deepEqual(ruleRuns().sort(), ['square 1', 'square 2', 'square 3', 'square 4', 'sum']);
      const [firstArray] = await work.finish();
      assert.equal(await cluster.output('run', '--quiet', '--nodes', '2', '--', 'echo', 'new'), 'new\nnew\n');
      await cluster.converged();
      for (const name of daemons) assert.doesNotMatch(cluster.process(name).stdout, /"level":"error"/, name);

      await cluster.kill(...daemons);
      for (const backup of backups) {
        await cluster.output('cluster', 'restore', backup, '--data', `${backup}.data`, '--yes');
        cluster.startAs('c1', ['controller', '--data', `${backup}.data`, '--listen', cluster.address('c1')]);
        await cluster.ready(['c1']);
        const jobOf = async (id: string) => (await cluster.http('c1', `GET /v1/jobs/${id}`, { token: userToken })).body;
        assert.deepEqual([(await jobOf(firstArray!)).state, (await jobOf(longId)).reason], ['done', 'held']);
        await cluster.kill('c1');
      }
    },
    { timeoutMs: 600_000 },
  );
});
