import assert from 'node:assert/strict';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import type { Signal } from '../../src/protocol/signals.js';
import { WarningTimer } from '../../src/worker/core/stopping.js';
import { SimProcess, SimTime } from '../sim/time.js';
import { eventually } from '../support/eventually.js';
import { suite } from '../support/suite.js';
import { Caller } from './caller.js';
import { awaitFile, pidIn, shell } from './processes.js';
import { workerBench } from './scripted-leader.js';

const signal = (number: number, given: Signal) => ({ type: 'signal', id: '1', attempt: 1, number, ...given }) as const;

/** Shell text that notes each of these signals in a file of that name, until there is a file `end`. */
const listener = (name: string, signals = ['USR1', 'USR2']) =>
  `${signals.map((each) => `trap 'echo ${each} >> ${name}' ${each};`).join(' ')} echo $$ > ${name}.pid; ${awaitFile('end')}`;

const heard = (path: string, text: string) =>
  eventually(`${JSON.stringify(text)} in ${path}`, () => existsSync(path) && readFileSync(path, 'utf8') === text);

suite("a worker's signals", (test) => {
  test('each is delivered once, through a restart, and spares a shell that would die of it', async (context) => {
    const { join, folder } = workerBench(context);
    const first = await join();
    first.leader.launch(1, { command: [...shell('sh -c "$0"; exit 5'), listener('inner')], cwd: folder });
    await pidIn(`${folder}/inner.pid`);
    first.leader.send(signal(1, { signal: 'SIGUSR1' }));
    await heard(`${folder}/inner`, 'USR1\n');
    await first.daemon.stop();
    const { leader } = await join();
    leader.send(signal(1, { signal: 'SIGUSR1' }));
    leader.send(signal(2, { signal: 'SIGUSR2' }));
    await heard(`${folder}/inner`, 'USR1\nUSR2\n');
    writeFileSync(`${folder}/end`, '');
    const { exitCode, wasStopped } = await leader.end(1);
    assert.deepEqual([exitCode, wasStopped], [5, undefined]);
  });

  test('one that nobody handles reaches every process but a holder', async (context) => {
    const { leader } = await workerBench(context).join();
    leader.launch(1, { command: ['false'], nodeRank: 1 });
    await leader.started(1);
    for (const [index, name] of (['SIGUSR1', 'SIGKILL'] as const).entries()) {
      const step = new Caller(leader, 1, index + 1, { command: ['sleep', '600'] });
      await step.call({ waitMs: 10_000 });
      leader.send(signal(index + 1, { signal: name }));
      assert.equal((await step.ended())[0]!.signal, name);
    }
    leader.kill(1);
    const end = await leader.end(1);
    assert.deepEqual([end.signal, end.wasStopped], ['SIGTERM', true]);
  });

  test('one can be meant for the command alone, or for the ranks', async (context) => {
    const { join, folder } = workerBench(context);
    const { leader } = await join();
    leader.launch(1, { command: shell(listener('command')), cwd: folder });
    await leader.started(1);
    await new Caller(leader, 1, 1, { command: shell(listener('rank')) }).call({ waitMs: 10_000 });
    for (const name of ['command', 'rank']) await pidIn(`${folder}/${name}.pid`);
    leader.send(signal(1, { signal: 'SIGUSR1', to: 'command' }));
    leader.send(signal(2, { signal: 'SIGUSR2', to: 'ranks' }));
    await heard(`${folder}/command`, 'USR1\n');
    await heard(`${folder}/rank`, 'USR2\n');
  });

  test('a job has its own grace, even if it was suspended, and a preemption sends its warning', async (context) => {
    const { join, folder } = workerBench(context);
    const { leader } = await join({ killGraceMs: 1 });
    const terms = { cwd: folder, graceMs: 600_000, warning: { signal: 'SIGUSR1', beforeMs: 1 } } as const;
    leader.launch(1, { command: shell(listener('a', ['USR1', 'TERM'])), ...terms });
    leader.launch(2, { command: shell(listener('b', ['USR1', 'TERM'])), ...terms });
    const pid = await pidIn(`${folder}/a.pid`);
    await pidIn(`${folder}/b.pid`);
    leader.send(signal(1, { signal: 'SIGSTOP', to: 'command' }));
    await eventually('it to be suspended', () => / T /.test(readFileSync(`/proc/${pid}/stat`, 'utf8')));
    leader.kill(1);
    leader.send({ type: 'kill', id: '2', attempt: 1, warns: true });
    await heard(`${folder}/a`, 'TERM\n');
    await heard(`${folder}/b`, 'USR1\n');
    writeFileSync(`${folder}/end`, '');
    for (const { signal, wasStopped } of [await leader.end(1), await leader.end(2)])
      assert.deepEqual([signal, wasStopped], [null, true]);
  });

  test('a preempted job has the notice of its warning as its grace, and TERM if that would reach nobody', async (context) => {
    const { join, folder } = workerBench(context);
    const { leader } = await join({ killGraceMs: 1 });
    const warning = { signal: 'SIGUSR1', beforeMs: 600_000 } as const;
    leader.launch(1, { command: shell(listener('a', ['USR1', 'TERM'])), cwd: folder, warning });
    const forRanks = { graceMs: 600_000, warning: { ...warning, to: 'ranks' } } as const;
    leader.launch(2, { command: shell(listener('b', ['USR1', 'TERM'])), cwd: folder, ...forRanks });
    for (const name of ['a', 'b']) await pidIn(`${folder}/${name}.pid`);
    for (const id of ['1', '2']) leader.send({ type: 'kill', id, attempt: 1, warns: true });
    await heard(`${folder}/a`, 'USR1\n');
    await heard(`${folder}/b`, 'TERM\n');
    writeFileSync(`${folder}/end`, '');
    assert.equal((await leader.end(1)).signal, null);
  });

  test('the warning and the time limit come while the worker is down, and the next one tells', async (context) => {
    const { join, folder } = workerBench(context);
    const first = await join();
    const terms = { graceMs: 600_000, warning: { signal: 'SIGUSR1', beforeMs: 1000 } } as const;
    const launchedAt = performance.now();
    first.leader.launch(1, { command: shell(listener('job', ['USR1', 'TERM'])), cwd: folder, ...terms });
    await pidIn(`${folder}/job.pid`);
    const timeLimitMs = Math.ceil(performance.now() - launchedAt) + 3000;
    first.leader.send({ type: 'timeLimit', id: '1', attempt: 1, timeLimitMs });
    await first.leader.read(1);
    await first.daemon.stop();
    await eventually('both signals', () => readFileSync(`${folder}/job`, 'utf8').length === 'USR1 TERM '.length);
    const { leader } = await join();
    await eventually('the excess', () => leader.facts.some((fact) => fact.type === 'jobUsage' && fact.exceeded));
    writeFileSync(`${folder}/end`, '');
    assert.equal((await leader.end(1)).exceeded, 'time-limit');
    assert.equal(readFileSync(`${folder}/job`, 'utf8'), 'USR1\nTERM\n');
  });

  test('a warning comes once for a limit, however often that is repeated, and never at the very start', () => {
    const time = new SimTime();
    const { clock } = new SimProcess('keeper', time);
    const [start, warnedAt] = [clock.monotonic(), [] as number[]];
    const timer = new WarningTimer(clock, 90, () => warnedAt.push(Math.round(clock.monotonic() - start)));
    for (const limitMs of [60, 60, 500, Infinity, 480, 480, 470]) {
      timer.limitTo(start, limitMs);
      const until = clock.monotonic() + 80;
      clock.after(80, () => {});
      while (clock.monotonic() < until) time.step(Infinity);
    }
    assert.deepEqual(warnedAt, [30, 390]);
  });
});
