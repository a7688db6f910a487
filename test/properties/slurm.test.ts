import assert from 'node:assert/strict';
import fc from 'fast-check';
import { expandText, hasUnknownField } from '../../src/protocol/job-context.js';
import { columnsByLetter, ledgerLines, tableLines, type Field } from '../../src/slurm/report/columns.js';
import { jobOptions } from '../../src/slurm/submit/job-options.js';
import { chooseShape } from '../../src/slurm/submit/shape.js';
import { parseConstraint } from '../../src/slurm/submit/spec.js';
import { filePattern } from '../../src/slurm/submit/variables.js';
import { formatMemory, parseCounted, parseMemory } from '../../src/slurm/syntax/amounts.js';
import { directivesOf, splitWords } from '../../src/slurm/syntax/directives.js';
import * as lists from '../../src/slurm/syntax/lists.js';
import { BadOption, parseOptions } from '../../src/slurm/syntax/options.js';
import * as times from '../../src/slurm/syntax/times.js';
import type { Worker } from '../../src/protocol/workers.js';
import { holds } from '../support/properties.js';
import { suite } from '../support/suite.js';

const textOf = (alphabet: string, maxLength = 12) => fc.string({ unit: fc.constantFrom(...alphabet), maxLength });
const word = textOf(`ab1-= \t'"\\#$é%{}`);
const between = (min: number, max: number) => fc.integer({ min, max });

suite("Slurm's syntax", (test) => {
  test('every spelling of an option gives the same value', () => {
    const valued = Object.entries(jobOptions.honoured).filter(([, form]) => form.endsWith('='));
    const spelt = fc.tuple(fc.constantFrom(...valued), word, between(0, 3));
    holds(
      fc.property(fc.array(spelt), fc.array(word), (options, rest) => {
        const words = options.flatMap(([[name, form], value, way]) => {
          if (way < 2 || form === '=' || value === '') return way % 2 ? [`--${name}=${value}`] : [`--${name}`, value];
          return way % 2 ? [`-${form[0]}${value}`] : [`-${form[0]}`, value];
        });
        const { given, operands } = parseOptions(jobOptions, [...words, 'job.sh', ...rest]);
        assert.deepEqual(
          given,
          options.map(([[name], value]) => [name, value]),
        );
        assert.deepEqual(operands, ['job.sh', ...rest]);
      }),
    );
  });

  test('any command line is read, or refused as a bad option', () => {
    holds(
      fc.property(
        fc.array(fc.oneof(textOf('-=nNtmeH1', 5), fc.constantFrom('--constructor', '--__proto__'))),
        (words) => {
          try {
            for (const [name] of parseOptions(jobOptions, words).given)
              assert.ok(Object.hasOwn({ ...jobOptions.honoured, ...jobOptions.hints }, name));
          } catch (error) {
            assert.ok(error instanceof BadOption, String(error));
          }
        },
      ),
      1000,
    );
  });

  test('quoted words come back from a directive, whatever comment follows', () => {
    const quote = (text: string, mark: string) => mark + text.replace(/["'\\]/g, '\\$&') + mark;
    holds(
      fc.property(fc.array(word), fc.constantFrom('"', "'"), word, (words, mark, comment) =>
        assert.deepEqual(splitWords(` ${words.map((each) => quote(each, mark)).join(' \t')} #${comment}`), words),
      ),
    );
    const script = '#!/bin/sh\n#SBATCH -a\n\n # note\n #SBATCH -b\n##SBATCH -c\n#SBATCH -d\ntrue\n#SBATCH -e\n';
    assert.deepEqual(directivesOf(script, '#SBATCH'), [['-a'], ['-d']]);
  });

  test('a time limit is read back from both of its printed forms', () => {
    holds(
      fc.property(between(1, 1_000_000), (minutes) => {
        const limitMs = minutes * 60_000;
        for (const text of [times.longDuration(limitMs), times.shortDuration(limitMs), `${minutes}`])
          assert.equal(times.parseTimeLimit(text), limitMs, text);
      }),
    );
    const minutes = ['0:05', '2-3', '1-0:30', '0:10:0', '1:01'].map((text) => times.parseTimeLimit(text)! / 60_000);
    assert.deepEqual(minutes, [1, 3060, 1470, 10, 2]);
    assert.deepEqual(['0', 'UNLIMITED', '1h', '', '1:2:3:4'].map(times.parseTimeLimit), [
      null,
      null,
      undefined,
      undefined,
      undefined,
    ]);
  });

  test('a printed moment is read back, and a time of day is the next such', () => {
    holds(
      fc.property(between(0, 4_000_000_000), (seconds) => {
        const text = times.formatMoment(seconds * 1000, '');
        assert.equal(times.formatMoment(times.parseMoment(text, 'past')!, ''), text);
      }),
    );
    const now = new Date(2030, 0, 15, 13, 0);
    const read = (text: string) => times.formatMoment(times.parseMoment(text, 'future', now)!, '');
    assert.deepEqual(['now+90', 'now-2days', 'noon', '4:30PM', 'tomorrow', '02/03/31-08:00', '0301'].map(read), [
      '2030-01-15T13:01:30',
      '2030-01-13T13:00:00',
      '2030-01-16T12:00:00',
      '2030-01-15T16:30:00',
      '2030-01-16T00:00:00',
      '2031-02-03T08:00:00',
      '2030-03-01T00:00:00',
    ]);
    for (const text of ['', 'soon', '25:00', '2030-02-30', 'now+1fortnight'])
      assert.equal(times.parseMoment(text, 'past'), undefined);
  });

  test('memory is the same in every unit, and is printed without loss', () => {
    holds(
      fc.property(between(1, 100_000), fc.constantFrom('G', 'g', 'GB', 'gb'), (count, unit) => {
        assert.equal(parseMemory(`${count}${unit}`), count * 1024);
        assert.equal(parseMemory(`${count * 1024}K`), parseMemory(`${count}`));
        const printed = formatMemory(count);
        assert.equal(parseFloat(printed) * (printed.endsWith('G') ? 1024 : 1), count);
      }),
    );
    for (const text of ['1.5G', '', 'G', '-1', '1X']) assert.equal(parseMemory(text), undefined);
  });

  test('a generic resource has an optional type and count', () => {
    holds(
      fc.property(fc.constantFrom(undefined, 'a100', '1080ti', '6000'), between(0, 99), (type, count) =>
        assert.deepEqual(parseCounted(`gpu:${type ? `${type}:` : ''}${count},tape`), [
          { name: 'gpu', type, count },
          { name: 'tape', type: undefined, count: 1 },
        ]),
      ),
    );
  });

  test('a list of hosts is the same after compressing and expanding', () => {
    const host = fc.tuple(fc.constantFrom('n', 'gpu-', 'r1n', 'x.y'), textOf('0129', 3)).map((parts) => parts.join(''));
    holds(
      fc.property(fc.array(host, { maxLength: 30 }), (hosts) =>
        assert.deepEqual(lists.expandHosts(lists.compressHosts(hosts)), hosts),
      ),
      1000,
    );
    assert.equal(lists.compressHosts(['n8', 'n9', 'n10', 'g01', 'g02', 'g04', 'login']), 'n[8-10],g[01-02,04],login');
    assert.deepEqual(lists.expandHosts('r[1-2]n[1,3]'), ['r1n1', 'r1n3', 'r2n1', 'r2n3']);
    for (const text of ['n[1-', 'n[3-1]', 'n[a]', 'n[1-999999999]']) assert.equal(lists.expandHosts(text), undefined);
  });

  test("an array's indexes are the same after compressing and expanding", () => {
    holds(
      fc.property(fc.uniqueArray(between(0, 60), { minLength: 1, maxLength: 50 }), (indexes) => {
        const sorted = indexes.toSorted((a, b) => a - b);
        assert.deepEqual(lists.expandIndexes([...indexes, ...indexes].join()), sorted);
        assert.deepEqual(
          lists.expandJobIds(`7_[${lists.compressIndexes(sorted)}%2]`),
          sorted.map((index) => `7_${index}`),
        );
      }),
    );
    for (const text of ['', '3-1', '1-5:0', '1-1:0', '0-1000000', 'x'])
      assert.equal(lists.expandIndexes(text), undefined);
  });

  test("a file's name keeps all that is not one of Slurm's fields", () => {
    const plain = fc
      .array(fc.constantFrom('{', '}', 'id', 'brace', '$', 'x', '{id}', '{}'))
      .map((parts) => parts.join(''));
    holds(
      fc.property(plain, plain, (before, after) => {
        const pattern = filePattern(`${before}%A_%3a.%j%%${after}`, { user: 'kim', isArray: true });
        assert.ok(!hasUnknownField(pattern), pattern);
        const values = { id: '12_3', taskIndex: 3, number: 15, attempt: 1, name: 'n' };
        assert.equal(expandText(pattern, values), `${before}12_003.15%${after}`);
      }),
      1000,
    );
  });

  test('a constraint becomes requirements, unless its meaning would change', () => {
    assert.deepEqual(['a&b', '[a|b]', 'a&(b|c)', 'a*2,ARCH:X86'].map(parseConstraint), [
      ['a', 'b'],
      ['a|b'],
      ['a', 'b|c'],
      ['a', 'ARCH=X86'],
    ]);
    for (const text of ['a&b|c', '(a&b)|c', 'a&', 'a/b']) assert.equal(parseConstraint(text), undefined, text);
  });

  test("a column has its width, and no user's text breaks a line", () => {
    const field: Field<string> = ['j', 'NAME', (name) => name];
    holds(
      fc.property(textOf('ab\n\x1b|'), between(1, 20), fc.boolean(), (name, width, isRight) => {
        const [line] = tableLines(columnsByLetter([field], `<%${isRight ? '.' : ''}${width}j>`), [name], false);
        const style = { hasHeader: false, delimiter: undefined, endsWithDelimiter: false };
        const [entry] = ledgerLines([['Name', isRight ? width : -width, (row: string) => row]], [name], style);
        assert.deepEqual([line!.length, entry!.length], [width + 2, width + 1]);
        assert.match(line! + entry!, /^[ -~]*$/);
      }),
    );
  });

  test('tasks get their CPUs on the fewest workers that are large enough', async () => {
    const sizes = fc.tuple(between(1, 40), between(1, 4), between(4, 16), between(1, 12));
    for (const [tasks, perTask, cpus, count] of fc.sample(sizes, { seed: 7401, numRuns: 200 })) {
      const workers = Array(count).fill({ cpus, gpus: 0, memoryBytes: 1 }) as Worker[];
      const options = parseOptions(jobOptions, [`-n${tasks}`, `-c${perTask}`]);
      const shape = await chooseShape(options, async () => workers, assert.fail);
      const fewest = Math.ceil(tasks / Math.floor(cpus / perTask));
      assert.equal(shape.nodes, fewest <= count ? fewest : 1);
      assert.ok(Math.floor(shape.cpus / perTask) * shape.nodes >= tasks);
    }
  });
});
