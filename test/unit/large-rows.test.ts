import assert from 'node:assert/strict';
import { allAtOnce } from '../../src/protocol/sliced.js';
import { listJobs } from '../../src/state/job-queries.js';
import { witnessOf } from '../../src/state/digest.js';
import { copyThroughSnapshot, Ledger } from '../support/ledger.js';
import { suite } from '../support/suite.js';

const shell = Object.fromEntries(Array.from({ length: 100 }, (_, index) => [`NAME_${index}`, 'x'.repeat(1000)]));

function purge(ledger: Ledger, ids: string[]) {
  for (const id of ids) ledger.change('jobCancel', id);
  ledger.apply({ type: 'purge', jobs: ids.map(Number), receipts: [] });
}

function charactersParsedBy(act: () => unknown) {
  const { parse } = JSON;
  let characters = 0;
  JSON.parse = (text) => ((characters += text.length), parse(text));
  try {
    act();
  } finally {
    JSON.parse = parse;
  }
  return characters;
}

suite('large rows', (test) => {
  test('environments that differ in one variable share the rest, from level 2 on', () => {
    const bytes = [new Ledger(), new Ledger().upgrade()].map((ledger) => {
      for (let seed = 0; seed < 50; seed++) {
        for (const env of [
          { ...shell, SEED: `${seed}` },
          { OTHER: 'y'.repeat(100_000), [`RUN_${seed}`]: '' },
        ])
          assert.deepEqual(ledger.job(ledger.submit({ env })).env, env);
      }
      return ledger.state.bytes;
    });
    assert.ok(bytes[0]! > 10_000_000 && bytes[1]! < 350_000, `${bytes}`);
  });

  test('patterns and a context are stored once with the variables, and each job reads back its own', () => {
    const ledger = new Ledger().upgrade();
    const [envPatterns, context] = [{ WHERE: '{worker}' }, { umask: 0o27 }];
    const environments = [
      { env: shell, envPatterns, context },
      { env: shell, envPatterns },
      { env: { ...shell, SEED: '1' }, context },
      { env: shell },
      { envPatterns },
      { context },
      { env: {}, context },
    ];
    const ids = [...environments, ...environments].map((environment) => {
      const id = ledger.submit(environment);
      const { env, envPatterns, context } = ledger.job(id);
      assert.equal(JSON.stringify({ env, envPatterns, context }), JSON.stringify(environment));
      return id;
    });
    assert.equal(ledger.state.environments.size, environments.length);
    assert.ok(ledger.state.environments.bytes < 1.5 * JSON.stringify(shell).length);
    assert.doesNotMatch(ledger.state.jobs.texts().join(), /WHERE|umask/);
    purge(ledger, ids);
    assert.equal(ledger.state.environments.size, 0);
  });

  test('a base outlasts its own job, goes with its last user, and is chosen alike after a snapshot', () => {
    const ledger = new Ledger().upgrade();
    const { NAME_0, ...fewer } = shell;
    const envs = [shell, fewer, { ...fewer, toString: 'z' }];
    const [first, ...rest] = envs.map((env) => ledger.submit({ env }));
    purge(ledger, [first!]);
    assert.deepEqual(
      rest.map((id) => ledger.job(id).env),
      envs.slice(1),
    );
    const copy = Object.assign(new Ledger(), { state: copyThroughSnapshot(ledger.state) });
    for (const each of [ledger, copy]) rest[2] = each.submit({ env: { ...shell, NEW: '1' } });
    assert.deepEqual(witnessOf(copy.state), witnessOf(ledger.state));
    purge(ledger, rest);
    assert.deepEqual(
      [ledger.state.environments.size, ledger.state.environments.bytes, ledger.state.jobs.bytes],
      [0, 0, 0],
    );
  });

  test('a row with lines is the very text that plain JSON gives, and each line reads back', () => {
    const ledger = Ledger.withWorker();
    const awkward = ['', '"]}', '","', '\\', '\\"', '"lines":["', '世界\ud83d', ']', '\n'];
    const lines = Array.from({ length: 3000 }, (_, index) => `${awkward[index % awkward.length]}`.repeat(index % 4));
    const spec = { name: '"lines":["x"]', script: '#'.repeat(5000), array: { lines, maxRunning: 2 } };
    const id = ledger.submit({ ...spec, command: undefined }, { key: 'k' });
    const row = { id: 1, lsn: 2, at: ledger.now, owner: 'admin', key: 'k', spec };
    assert.deepEqual(ledger.state.jobs.texts(), [JSON.stringify(row)]);
    ledger.state = copyThroughSnapshot(ledger.state);
    assert.deepEqual(
      lines.map((_, index) => ledger.job(`${id}_${index + 1}`).line),
      lines,
    );
    assert.equal(ledger.job(id).script, spec.script);

    const repeat = (again: string[]) =>
      ledger.request({ type: 'jobSubmit', spec: { ...spec, array: { ...spec.array, lines: again } } }, { key: 'k' });
    const answers = () => [repeat(lines).id, repeat(lines.with(2999, 'other')).code];
    assert.deepEqual(answers(), [id, 'conflict']);
    purge(ledger, [id]);
    assert.deepEqual(answers(), [id, 'conflict']);
  });

  test('one entry that touches hundreds of jobs reads none of their texts', () => {
    const ledger = Ledger.withWorker({ cpus: 300 });
    const root = ledger.submit();
    for (let count = 0; count < 300; count++) ledger.submit({ command: ['x'.repeat(100_000)], afterOk: [root] });
    ledger.state = copyThroughSnapshot(ledger.state);
    ledger.schedule();
    const characters = charactersParsedBy(() => {
      ledger.finish(root);
      assert.equal(ledger.schedule().length, 300);
    });
    assert.ok(characters < 1_000_000, `${characters}`);
  });

  test('a page ends early when its jobs have cost a look at many workers', () => {
    const ledger = new Ledger();
    for (let index = 0; index < 1000; index++) ledger.join(`w${index}`, { cpus: 1 });
    for (let count = 0; count < 300; count++) ledger.submit({ cpus: 2 });
    for (let cpus = 3; cpus < 300; cpus++) ledger.submit({ cpus });
    const { jobs, next } = allAtOnce(listJobs(ledger.state, { limit: 1000 }));
    assert.deepEqual([jobs.length, next], [400, '400']);
  });
});
