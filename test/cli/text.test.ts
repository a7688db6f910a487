import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { formatDuration, parseDuration } from '../../src/cli/input/duration.js';
import { printable, quoted } from '../../src/cli/terminal/printable.js';
import { table } from '../../src/cli/terminal/table.js';
import { suite } from '../support/suite.js';

suite('text in and out of the command line', (test) => {
  test('a duration is a run of numbers with units, and nothing else', () => {
    const valid = ['500ms', '30s', '1h30m', '1.5s', '2d', '1m1ms', '0'];
    assert.deepEqual(valid.map(parseDuration), [500, 30_000, 5_400_000, 1500, 172_800_000, 60_001, 0]);
    for (const text of ['', '30', 's', '-1s', '1h30', '1 s', 'x1s', '1e3s', `${'9'.repeat(30)}d`]) {
      assert.equal(parseDuration(text), undefined, text);
    }
  });

  test('a duration is shown in its two largest units', () => {
    const durationsMs = [-5, 999, 1550, 59_999, 60_000, 5_430_000, 90_000_000];
    assert.deepEqual(durationsMs.map(formatDuration), ['0ms', '999ms', '1.5s', '59.9s', '1m', '1h30m', '1d1h']);
  });

  test('control characters are escaped, in a way that keeps JSON valid and columns straight', () => {
    const hostile = 'é\x1b[2J\x9b\r\u202e';
    assert.equal(printable(hostile), 'é\\u001b[2J\\u009b\\r\\u202e');
    assert.equal(JSON.parse(printable(JSON.stringify(hostile))), hostile);
    assert.deepEqual(table(['a\nb'], { A: (text) => text, B: () => null }), ['A     B', 'a\\nb  -']);
  });

  test('a quoted word reaches a shell unchanged', () => {
    const words = ['plain', '', "it's", '$HOME *', 'a"b\\'];
    const echoed = execFileSync('sh', ['-c', `printf '%s\\n' ${words.map(quoted).join(' ')}`], { encoding: 'utf8' });
    assert.deepEqual(echoed.split('\n').slice(0, -1), words);
  });
});
