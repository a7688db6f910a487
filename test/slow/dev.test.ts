import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { reservePorts } from '../../scripts/free-ports.js';
import { builtExecutable, projectRoot } from '../support/built.js';
import { eventually } from '../support/eventually.js';
import { Sandbox, type Run } from '../support/process-cluster.js';
import { suite } from '../support/suite.js';
import { gatedJob, isAlive } from '../process/witness.js';

function runScript(sandbox: Sandbox, name: string, ...flags: string[]) {
  const commandLine = [process.execPath, '--import', 'tsx', `scripts/${name}.ts`, ...flags];
  return sandbox.spawn(commandLine, { TEST_EXECUTABLE: builtExecutable() }, projectRoot);
}

async function startJob(sandbox: Sandbox) {
  const job = gatedJob(sandbox.folder, 'endless');
  assert.equal((await sandbox.xce(['submit', '--', ...job.command])).code, 0);
  return job.started();
}

const allEnded = (pids: number[]) => eventually('every process to end', () => !pids.some(isAlive));

suite('xce dev', (test) => {
  test('npm start prints commands that work, Ctrl-C leaves no process, and a drain is explained', async (context) => {
    const sandbox = new Sandbox(context);
    const start = runScript(sandbox, 'start', '--port', `${await reservePorts()}`);
    await start.printed(/Ctrl-C/);
    assert.match(start.stdout, /^Hello from job 1 on /m);
    const suggestions = start.stdout.match(/^ {2}node .*/gm)!;
    const tried = await Promise.all(
      suggestions.map((line) => sandbox.spawn(['sh', '-c', line], {}, projectRoot).ended),
    );
    for (const { code, stdout, stderr } of tried) assert.ok(code === 0 && stdout !== '', stderr);

    const pids = [...start.stdout.matchAll(/\(pid (\d+)\)/g)].map(([, pid]) => Number(pid));
    assert.equal(pids.length, 4);
    const jobPid = await startJob(sandbox);
    await sandbox.xce(['workers', 'drain', 'w1']);
    assert.equal((await start.end('SIGINT')).code, 0);
    assert.deepEqual(pids.filter(isAlive), []);
    await allEnded([jobPid]);
    assert.ok(!existsSync(join(sandbox.folder, 'state/xce/dev.json')));

    // The worker was left drained, so this time the first job waits.
    const again = runScript(sandbox, 'start');
    await again.printed(/every worker that is large enough is draining/);
    assert.match(again.stdout, /^Dashboard: http:\S+#token=\S+$/m);
    const [, undo] = /^The worker w1 was left drained\. To undo that, run: (.*)/m.exec(again.stdout)!;
    await sandbox.spawn(['sh', '-c', undo!], {}, projectRoot).ended;
    await again.printed(/Hello from job[^]*Ctrl-C/);
    assert.equal((await again.end('SIGINT')).code, 0);
  });

  test('it restarts a daemon, refuses a twin, leaves no process when killed, and keeps its jobs', async (context) => {
    const sandbox = new Sandbox(context);
    const port = await reservePorts();
    const pidsOf = (run: Run, name = '') =>
      run.logLines.filter((line) => line.childPid && line.child.startsWith(name)).map((line) => line.childPid);
    const dev = sandbox.startXce(['dev', '--size', '1', '--data', 'mine', '--port', `${port}`]);
    await dev.printed(/is ready/);
    const jobPid = await startJob(sandbox);

    process.kill(pidsOf(dev, 'c1')[0], 'SIGKILL');
    const [twin, resized, crowded] = await Promise.all([
      sandbox.xce(['dev', '--data', 'mine']),
      sandbox.xce(['dev', '--data', 'mine', '--size', '3']),
      sandbox.xce(['dev', '--data', 'other', '--size', '1', '--port', `${port - 1}`]),
    ]);
    assert.deepEqual([twin.code, resized.code, crowded.code], [1, 2, 1]);
    assert.match(twin.stderr, new RegExp(`in use by xce dev \\(pid ${dev.child.pid}\\)`));
    assert.match(crowded.stderr, /another --port/);
    await eventually('the job to show as running', async () =>
      /running/.test((await sandbox.xce(['show', '1'])).stdout),
    );
    assert.equal(pidsOf(dev, 'c1').length, 2);

    await dev.end('SIGKILL');
    await allEnded([...pidsOf(dev), jobPid]);

    const again = sandbox.startXce(['dev', '--data', 'mine']);
    await again.printed(/is ready/);
    assert.match((await sandbox.xce(['wait', '1'])).stdout, /failed/);
    assert.equal((await again.end('SIGINT')).code, 0);
    assert.deepEqual(pidsOf(again).filter(isAlive), []);
  });

  test('npm run demo survives the death of the leader', async (context) => {
    const { code, stdout, stderr } = await runScript(new Sandbox(context), 'demo').ended;
    assert.equal(code, 0, stdout + stderr);
    assert.match(stdout, /killed the leader[^]*leads in term[^]*each of the 200 confirmed jobs ran exactly once/);
  });
});
