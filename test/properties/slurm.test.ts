import assert from 'node:assert/strict';
import fc from 'fast-check';
import { expandText, hasUnknownField } from '../../src/protocol/job-context.js';
import { columnsByLetter, ledgerLines, tableLines, type Field } from '../../src/slurm/report/columns.js';
import { jobOptions } from '../../src/slurm/submit/job-options.js';
import { demandOf, firstShares, layOut } from '../../src/slurm/submit/placement.js';
import { chooseShape } from '../../src/slurm/submit/shape.js';
import { parseConstraint } from '../../src/slurm/submit/spec.js';
import { filePattern, requestVariables } from '../../src/slurm/submit/variables.js';
import { formatMemory, parseCounted, parseMemory } from '../../src/slurm/syntax/amounts.js';
import { directivesOf, splitWords } from '../../src/slurm/syntax/directives.js';
import * as lists from '../../src/slurm/syntax/lists.js';
import { BadOption, parseOptions } from '../../src/slurm/syntax/options.js';
import * as times from '../../src/slurm/syntax/times.js';
import type { Job } from '../../src/protocol/jobs.js';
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

const optionsOf = (line: string) => parseOptions(jobOptions, line.split(' ').filter(Boolean));

suite("Slurm's sizes", (test) => {
  const workerOf = (cpus: number, mebibytes: number, gpus: number) =>
    ({ cpus, gpus, gpuTypes: Array(gpus).fill('a100'), memoryBytes: mebibytes * 2 ** 20 }) as Worker;
  const workers = [workerOf(16, 16_000, 4), workerOf(8, 4000, 4), workerOf(2, 4000, 0)];
  const shapeOf = (line: string, warn: (text: string) => void = assert.fail) =>
    chooseShape(optionsOf(line), async () => workers, warn);

  test('an exclusive job counts all of the smallest worker that is large enough', async () => {
    const cases = [
      ['--mem-per-cpu=100', 200, '2', undefined],
      ['-c4 --mem-per-cpu=100', 800, '2', '4'],
      ['-c4 --mem-per-cpu=900', 4000, '2', '4'],
      ['-c4 --mem-per-cpu=1500', 16_000, '4', '4'],
      ['-N2 -G2 --mem-per-gpu=100', 400, '8(x2)', '4'],
      ['-n3 --mem=50', 50, '3', '4'],
    ] as const;
    for (const [line, ...expected] of cases) {
      const shape = await shapeOf(`--exclusive ${line}`);
      const { SLURM_TASKS_PER_NODE, SLURM_GPUS_ON_NODE } = requestVariables(optionsOf(line), shape, 'kim');
      assert.deepEqual([shape.memoryBytes! / 2 ** 20, SLURM_TASKS_PER_NODE, SLURM_GPUS_ON_NODE], expected, line);
    }
  });

  test('GPUs follow from tasks, have one type, and are not rounded up in silence', async () => {
    assert.equal((await shapeOf('-n5 --ntasks-per-gpu=2')).gpus, 3);
    assert.equal((await shapeOf('-G2 --ntasks-per-gpu=2')).tasks, 4);
    for (const line of ['--gres=gpu:a100:1,gpu:v100:1', '--gres=gpu:a100:1 -G v100:1'])
      await assert.rejects(shapeOf(line), /several types .* a100, v100/);
    const warnings: string[] = [];
    await shapeOf('--gpus=5', (text) => warnings.push(text));
    assert.deepEqual(warnings, ['each of the 2 nodes gets 3 GPUs, so the job holds 6 and not 5']);
  });

  /** Each task's worker and GPUs, in a job of four tasks on `a` and `b`. */
  function tasksOf(line: string, env: NodeJS.ProcessEnv) {
    const job = { workers: ['a', 'b'], nodes: 2, ranksPerNode: 2, labels: {} } as Job;
    const demand = demandOf(optionsOf(line), job, env, () => ({ cpus: 8, gpus: 4 }));
    return layOut(firstShares(demand), demand).map(({ worker, gpus }) => worker + gpus.join(''));
  }

  test("a task sees the GPUs that it is bound to, and a step takes its defaults from the job's variables", () => {
    const cases = [
      ['', { SLURM_GPUS_PER_TASK: '1' }, 'a0 a1 b0 b1'],
      ['--gpu-bind=none', { SLURM_GPUS_PER_TASK: '1' }, 'a01 a01 b01 b01'],
      ['-N1 -n4', { SLURM_NTASKS_PER_GPU: '2' }, 'a0 a0 a1 a1'],
      ['-N1 -n4 --gpu-bind=none', { SLURM_NTASKS_PER_GPU: '2' }, 'a01 a01 a01 a01'],
      ['-N1 --gres=gpu:2 --ntasks-per-gpu=2', {}, 'a0 a0 a1 a1'],
      ['-N1 -n5 --gres=gpu:2 --gpu-bind=verbose,single:2', {}, 'a0 a0 a1 a1 a0'],
      ['-N1 --gpu-bind=per_task:2', {}, 'a01 a23'],
      ['-N1 -n4 --gpu-bind=map_gpu:3*2,1', {}, 'a3 a3 a1 a3'],
      ['-N1 --gpu-bind=mask_gpu:0x3,c', {}, 'a01 a23'],
      ['-G0', { SLURM_NNODES: '1', SLURM_JOB_NUM_NODES: '2' }, 'a a'],
      ['-G0 -n3', { SLURM_NNODES: '2', SLURM_JOB_NUM_NODES: '1' }, 'a a a'],
      ['-G0 -N2', { SLURM_NNODES: '1' }, 'a a b b'],
      ['-G0', { SLURM_NTASKS: '4', SLURM_NTASKS_PER_NODE: '1' }, 'a b'],
      ['-G0', { SLURM_NTASKS_PER_NODE: '3' }, 'a a a b b b'],
      ['-G0 -n2', { SLURM_NTASKS_PER_NODE: '2' }, 'a b'],
    ] as const;
    for (const [line, env, expected] of cases) assert.equal(tasksOf(line, env).join(' '), expected, line);
    assert.throws(() => tasksOf('--gpu-bind=single:0', {}), /Invalid --gpu-bind/);
  });
});
