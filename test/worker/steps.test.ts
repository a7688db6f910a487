import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { systemClock } from '../../src/cli/daemon/system-ports.js';
import type { Launch } from '../../src/protocol/worker-messages.js';
import type { WorkerDaemonOptions } from '../../src/worker/daemon.js';
import { eventually } from '../support/eventually.js';
import { suite, type TestContext } from '../support/suite.js';
import { Caller } from './caller.js';
import { awaitFile, hold, isRunning, pidIn, shell } from './processes.js';
import { workerBench } from './scripted-leader.js';

/** A worker on which job 1 holds an allocation. */
async function allocated(context: TestContext, launch: Partial<Launch> = {}, options?: Partial<WorkerDaemonOptions>) {
  const bench = workerBench(context);
  const { leader, daemon } = await bench.join(options);
  leader.launch(1, { command: ['touch', 'ran'], cwd: bench.folder, workers: ['w0', 'w1'], nodeRank: 1, ...launch });
  await leader.started(1);
  return { ...bench, leader, daemon, read: (file: string) => readFileSync(`${bench.folder}/${file}`, 'utf8') };
}

/** On this clock a caller's 20 s of silence pass in about one. */
const hurried = {
  ...systemClock,
  after: (ms: number, task: () => void) => systemClock.after(ms === 1000 ? 50 : ms, task),
};

const exited = (rank: number, exitCode: number) => ({ rank, exitCode, signal: null });
const killed = (rank: number, signal: string) => ({ rank, exitCode: null, signal });

suite("a worker's steps", (test) => {
  test('ranks know their place, and the command of a later node never runs', async (context) => {
    const launch = { cpus: 2, gpus: [1, 3], env: { OWN: 'job' }, envPatterns: { WHERE: '{worker}:{rank3}' } };
    const { leader, folder } = await allocated(context, { ...launch, output: 'out' }, { gpus: 4 });
    const names = 'XCE_RANK XCE_LOCAL_RANK XCE_NODE_RANK XCE_RANKS XCE_NODES XCE_CPUS CUDA_VISIBLE_DEVICES OWN WHERE';
    const command = shell(`echo ${names.replace(/\w+/g, '$$$&')}; echo oops > /dev/stderr; exit $XCE_RANK`);
    const step = new Caller(leader, 1, 1, { command, ranks: [2, 3], size: 4, gpus: [[1], [0, 1]] });
    assert.deepEqual(await step.ended(), [exited(2, 2), exited(3, 3)]);
    assert.equal(step.text(2), '2 0 1 4 w0,w1 2 3 job w1:002\n');
    assert.equal(step.text(3), '3 1 1 4 w0,w1 2 1,3 job w1:003\n');
    assert.equal(step.text(3, 'stderr'), 'oops\n');
    assert.ok(!existsSync(`${folder}/ran`) && !existsSync(`${folder}/out`));
  });

  test('a rank that cannot start says why, and its job goes on', async (context) => {
    const { leader } = await allocated(context);
    const [exit] = await new Caller(leader, 1, 1, { command: ['no-such-program'], inputTo: [0] }).ended();
    assert.match(exit!.problem!, /cannot run no-such-program/);
    const tooLong = new Caller(leader, 1, 2, {
      command: ['true', 'x'.repeat(200_000)],
      terminal: { rows: 1, columns: 1 },
    });
    assert.match((await tooLong.ended())[0]!.problem!, /E2BIG/);
    assert.deepEqual(await new Caller(leader, 1, 3, { command: ['true'], ranks: [0, 0] }).ended(), [exited(0, 0)]);
    assert.equal(await leader.callStep(1, { step: 4, taken: 0 }), undefined);
    assert.equal(await leader.callStep(2, { step: 0 }), undefined);
  });

  test('a step starts once and loses no byte, whatever is resent and though the worker restarts', async (context) => {
    const { leader, daemon, join, read } = await allocated(context);
    const step = new Caller(leader, 1, 1, { command: shell('echo >> starts; cat'), inputTo: [0] });
    await step.type('one ');
    await step.call({ input: { offset: 0, data: btoa('one '), isEnd: false } });
    await step.until(/one /);
    await step.type('two ');
    await daemon.stop();
    step.leader = (await join()).leader;
    await step.call({ input: { offset: 4, data: btoa('two thr'), isEnd: false } });
    await step.type('three', true);
    assert.deepEqual(await step.ended(), [exited(0, 0)]);
    assert.equal(step.text(), 'one two three');
    await step.call({ taken: step.events.length });
    assert.deepEqual(await step.call({ taken: 0, waitMs: 1000 }), { events: [], inputOffset: null, isOver: true });
    assert.equal(read('starts'), '\n');
  });

  test('the last output outlasts its job, while the worker is down', async (context) => {
    const { leader, daemon, join, folder } = await allocated(context, {
      nodeRank: 0,
      command: shell(awaitFile('end')),
    });
    const step = new Caller(leader, 1, 1, { command: shell('echo last words; echo $$ > pid; exec sleep 600') });
    await step.call({});
    const pid = await pidIn(`${folder}/pid`);
    await daemon.stop();
    writeFileSync(`${folder}/end`, '');
    await eventually('the rank to go with its job', () => !isRunning(pid));
    step.leader = (await join()).leader;
    assert.equal((await step.leader.end(1)).exitCode, 0);
    assert.deepEqual(await step.ended(), [killed(0, 'SIGKILL')]);
    assert.equal(step.text(), 'last words\n');
  });

  test('a rank waits for a stalled reader, and a writer for a stalled rank', async (context) => {
    const { leader, folder } = await allocated(context);
    const command = shell(`seq 1000000; touch printed; ${awaitFile('go')}; wc -c`);
    const step = new Caller(leader, 1, 1, { command, inputTo: [0] });
    const data = Buffer.alloc(32_768).toString('base64');
    let offset = 0;
    while ((await step.call({ input: { offset, data, isEnd: false }, waitMs: 500 })).inputOffset! > offset) {
      assert.ok((offset += 32_768) < 2 ** 20, 'input is refused in the end');
    }
    assert.ok(!existsSync(`${folder}/printed`));
    writeFileSync(`${folder}/go`, '');
    await step.call({ input: { offset, data: '', isEnd: true } });
    await step.ended();
    const expected = `${Array.from({ length: 1e6 }, (_, index) => index + 1).join('\n')}\n${offset}\n`;
    const digest = (text: string) => createHash('sha256').update(text).digest('hex');
    assert.equal(digest(step.text()), digest(expected));
  });

  test('a step ends alone, with all that it has left behind', async (context) => {
    const { leader, folder } = await allocated(context, { graceMs: 200 });
    const stubborn = shell(`trap '' TERM; (setsid sh -c 'echo $$ > stray; exec sleep 600' &); sleep 600`);
    const [one, other] = [
      new Caller(leader, 1, 1, { command: stubborn }),
      new Caller(leader, 1, 2, { command: ['cat'], inputTo: [0] }),
    ];
    await Promise.all([one.call({}), other.type('still ')]);
    const stray = await pidIn(`${folder}/stray`);
    await one.call({ stop: true });
    assert.deepEqual(await one.ended(), [killed(0, 'SIGKILL')]);
    assert.ok(!isRunning(stray));
    await other.type('here', true);
    assert.deepEqual([await other.ended(), other.text()], [[exited(0, 0)], 'still here']);
  });

  test("ranks count towards their job's memory and CPU time", async (context) => {
    const { leader } = await allocated(context, { memoryBytes: 40 * 2 ** 20 });
    const step = new Caller(leader, 1, 1, { command: shell(`${hold(25)}; sleep 600`), ranks: [0, 1] });
    assert.deepEqual(await step.ended(), [killed(0, 'SIGKILL'), killed(1, 'SIGKILL')]);
    const { exceeded, usage } = await leader.end(1);
    assert.equal(exceeded, 'memory-limit');
    assert.ok(usage.cpuMs > 10);
  });

  test('ranks write to files, and only the first empties one that they share', async (context) => {
    const { leader, folder, read } = await allocated(context);
    for (const file of ['all', 'err-01']) writeFileSync(`${folder}/${file}`, 'old\n');
    const command = shell('echo out; echo $XCE_RANK >&2');
    const files = { output: 'all', error: 'err-{rank2}', truncate: true };
    await new Caller(leader, 1, 1, { command, ranks: [0, 1], ...files }).ended();
    await new Caller(leader, 1, 2, { command, ranks: [2], ...files }).ended();
    assert.deepEqual(['all', 'err-00', 'err-01', 'err-02'].map(read), ['out\nout\nout\n', '0\n', '1\n', '2\n']);
  });

  test('a terminal has job control, Ctrl-C and a size that changes', async (context) => {
    const { leader } = await allocated(context, { env: { TERM: 'dumb' } });
    const terminal = { rows: 30, columns: 100 };
    const step = new Caller(leader, 1, 1, { command: ['bash', '--norc'], terminal, inputTo: [0] });
    await step.type('stty size\n');
    await step.until(/30 100\r\n/);
    await step.call({ resize: { rows: 50, columns: 132 } });
    await step.type(
      `stty size; sh -c 'trap "echo back\\$((1+1))" CONT; echo up$((1+1)); while :; do sleep 0.1; done'\n`,
    );
    await step.until(/50 132\r\nup2/);
    await step.type('\x1a');
    await step.until(/Stopped/);
    await step.type('fg\n');
    await step.until(/back2/);
    await step.type('\x03');
    await step.until(/\^C[^]*[$#] $/);
    await step.type('echo code $?; (exit 7)\n', true);
    assert.deepEqual(await step.ended(), [exited(0, 7)]);
    assert.match(step.text(), /code 130/);
  });

  test('a terminal loses nothing that is printed just before the end, nor blocks on input', async (context) => {
    const { leader } = await allocated(context);
    const terminal = { rows: 24, columns: 80 };
    const deaf = new Caller(leader, 1, 1, {
      command: shell('stty raw -echo; echo up; sleep 600'),
      terminal,
      inputTo: [0],
    });
    await deaf.until(/up/);
    await deaf.type('x'.repeat(200_000));
    const step = new Caller(leader, 1, 2, { command: ['seq', '30000'], terminal });
    await step.ended();
    assert.ok(step.text() === Array.from({ length: 30_000 }, (_, index) => `${index + 1}\r\n`).join(''));
  });

  test('what a silent caller started ends, but not for the time without a leader', async (context) => {
    const bench = workerBench(context);
    const first = await bench.join();
    first.leader.launch(1, { command: ['false'], attached: true, cwd: bench.folder });
    first.leader.launch(2, { command: ['sleep', '600'], cwd: bench.folder });
    await Promise.all([1, 2].map((id) => first.leader.started(id)));
    const command = shell(`trap '' TERM; echo $$ > pid; exec sleep 600`);
    await new Caller(first.leader, 2, 1, { command, terminal: { rows: 24, columns: 80 } }).call({});
    const pid = await pidIn(`${bench.folder}/pid`);
    await first.daemon.stop();

    bench.start({ clock: hurried });
    const leader = await bench.accept();
    await sleep(1500);
    assert.ok(isRunning(pid));
    const { exceeded } = await leader.welcome().end(1);
    assert.equal(exceeded, 'caller-gone');
    await eventually('the rank to end', () => !isRunning(pid));
    leader.kill(2);
    assert.equal(
      (await leader.end(2)).exceeded,
      undefined,
      'a job that is not attached outlives the callers of its steps',
    );
  });

  test('silence is not held against a caller that has announced it, or whose job is suspended', async (context) => {
    let isHurried = false;
    const after = (ms: number, task: () => void) => (isHurried ? hurried : systemClock).after(ms, task);
    const clock = { ...systemClock, after };
    const { leader, folder } = await allocated(context, { nodeRank: 0, attached: true }, { clock });
    leader.launch(2, { command: ['sleep', '600'], cwd: folder });
    await leader.started(2);
    const signal = (number: number, signal: 'SIGSTOP' | 'SIGCONT') =>
      leader.send({ type: 'signal', id: '2', attempt: 1, number, signal });
    const command = shell('echo $$ > pid$XCE_JOB_ID; exec sleep 600');
    const absent = new Caller(leader, 1, 1, { command });
    await absent.call({ absentMs: 3_600_000 });
    await absent.call({});
    await new Caller(leader, 2, 1, { command }).call({});
    const pids = [await pidIn(`${folder}/pid1`), await pidIn(`${folder}/pid2`)];
    signal(1, 'SIGSTOP');
    isHurried = true;
    await sleep(2500);
    assert.deepEqual(pids.map(isRunning), [true, true]);
    await absent.call({ absentMs: 0 });
    signal(2, 'SIGCONT');
    await eventually('the ranks to end', () => !pids.some(isRunning));
  });
});
