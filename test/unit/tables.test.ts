import assert from 'node:assert/strict';
import { hash } from 'node:crypto';
import fc from 'fast-check';
import { Checksum } from '../../src/state/checksum.js';
import { witnessOf } from '../../src/state/digest.js';
import type { ProgressRow } from '../../src/state/rows.js';
import { Table } from '../../src/state/table.js';
import { TaskTexts } from '../../src/state/task-texts.js';
import { copyThroughSnapshot, Ledger } from '../support/ledger.js';
import { suite } from '../support/suite.js';

function sumOf(texts: Iterable<string>) {
  const checksum = new Checksum();
  for (const text of texts) checksum.add(text);
  return String(checksum);
}

const value = fc.constantFrom<unknown>(
  undefined,
  null,
  NaN,
  -0,
  1,
  'é',
  [undefined],
  { a: undefined },
  'x'.repeat(3000),
);
const step = fc.record({
  act: fc.constantFrom('change', 'change', 'change', 'delete', 'look'),
  key: fc.nat(2),
  field: fc.constantFrom('a', 'b', 'c'),
  value,
});

suite('tables', (test) => {
  test('rows read and print the same, however seldom their changes are written', () => {
    const property = fc.property(fc.array(step, { maxLength: 40, size: 'max' }), (steps) => {
      const table = new Table<number, { key: number }>({ keyOf: ({ key }) => key, overheadBytes: 0 });
      const texts = new Map<number, string>();
      const parsed = (key: number) => (texts.has(key) ? JSON.parse(texts.get(key)!) : undefined);
      for (const { act, key, field, value } of steps) {
        if (act === 'look') assert.equal(table.lengthOf(key), texts.get(key)?.length ?? 0);
        else if (act === 'delete') for (const each of [table, texts]) each.delete(key);
        else {
          table.put({ key, ...table.get(key), [field]: value });
          texts.set(key, JSON.stringify({ key, ...parsed(key), [field]: value }));
        }
        assert.deepEqual(table.get(key), parsed(key));
      }
      assert.equal(String(table.checksum), sumOf(texts.values()));
      assert.deepEqual([table.texts(), table.bytes], [[...texts.values()], [...texts.values()].join('').length]);
    });
    fc.assert(property, { seed: 1, numRuns: 500 });
  });

  test('a long row is hashed in slices, to the sum that hashing it at once gives', () => {
    const text = 'a😀'.repeat(500_000);
    const [checksum, bytes] = [new Checksum(), hash('sha256', text, 'buffer')];
    checksum.add(text);
    assert.ok([...checksum.catchUp()].length > 4 && !checksum.isBehind);
    assert.equal(String(checksum), `${bytes.readInt32BE(0)},${bytes.readInt32BE(4)}`);
    checksum.add(text, -1);
    assert.equal(String(checksum), '0,0');
  });

  test('packed tasks can be read, changed and deleted, and a view sees none of that', () => {
    const [tasks, plain] = [new TaskTexts(), new Map<string, string>()];
    const change = fc.tuple(fc.constantFrom('1', '12'), fc.nat(3000), fc.nat(9));
    const everyId = ['1', '12'].flatMap((job) => Array.from({ length: 3001 }, (_, index) => `${job}_${index}`));
    for (let round = 0; round < 4; round++) {
      const [view, before] = [tasks.view(), [...plain.values()]];
      for (const [job, index, kind] of fc.sample(change, { seed: round, numRuns: 15_000, unbiased: true })) {
        const [id, text] = [`${job}_${index}`, `строка ${job} ${index} ${round} ${kind}`];
        if (kind === 0) for (const each of [tasks, plain]) each.delete(id);
        else for (const each of [tasks, plain]) each.set(id, text, { end: kind === 1 ? null : {} } as ProgressRow);
      }
      assert.deepEqual([...view].sort(), before.sort());
      assert.equal(tasks.size, plain.size);
      for (const id of everyId) assert.deepEqual([tasks.has(id), tasks.get(id)], [plain.has(id), plain.get(id)]);
    }
  });

  test('an array whose tasks are packed survives a snapshot, a retry and a purge', () => {
    const ledger = Ledger.withWorker({ cpus: 500 });
    const id = ledger.submit({ array: { range: '1-10000' } });
    assert.equal(ledger.runAll((task) => Number(task.endsWith('77'))).length, 10_000);
    assert.deepEqual(witnessOf(copyThroughSnapshot(ledger.state)), witnessOf(ledger.state));
    ledger.change('jobRetry', id);
    assert.equal(ledger.runAll().length, 100);
    assert.deepEqual([ledger.job(id).state, ledger.job(`${id}_77`).attempts.length], ['done', 2]);
    assert.equal(String(ledger.state.tasks.checksum), sumOf(ledger.state.tasks.texts()));
    ledger.apply({ type: 'purge', jobs: [Number(id)], receipts: [] });
    ledger.upkeep();
    assert.deepEqual([ledger.state.tasks.size, ledger.state.tasks.bytes, ledger.state.tasks.texts()], [0, 0, []]);
  });
});
