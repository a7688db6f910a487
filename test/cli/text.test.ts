import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { parseDuration } from '../../src/cli/input/duration.js';
import { formatDuration } from '../../src/protocol/time.js';
import { moment } from '../../src/cli/input/moment.js';
import { formatSize, parseSize } from '../../src/cli/input/size.js';
import { printable, quoted } from '../../src/cli/terminal/output.js';
import { table } from '../../src/cli/terminal/table.js';
import { suite } from '../support/suite.js';

suite('text in and out of the command line', (test) => {
  test('a duration is a run of numbers with units, and nothing else', () => {
    const valid = ['500ms', '30s', '1h30m', '1.5s', '2d', '1m1ms', '0'];
    assert.deepEqual(valid.map(parseDuration), [500, 30_000, 5_400_000, 1500, 172_800_000, 60_001, 0]);
    assert.deepEqual(['2-12', '1:2:3'].map(parseDuration), [60 * 3_600_000, 3_723_000]);
    for (const text of [
      '',
      '30',
      's',
      '-1s',
      '1h30',
      '1 month',
      '01:30',
      '2-',
      '1:2:3:4',
      '1,5h',
      'x1s',
      '1e3s',
      `${'9'.repeat(30)}d`,
    ]) {
      assert.equal(parseDuration(text), undefined, text);
    }
  });

  test('a duration may be typed as on a clock, or in words', () => {
    for (const text of ['01:30:00', '1:30:00', '00:90:00', '0-01:30', '1H30M', '1h 30m', '90 min', '1.5 hours']) {
      assert.equal(parseDuration(text), 5_400_000, text);
    }
    assert.deepEqual(['2-00:00:00', '1-2:03:04', '1w'].map(parseDuration), [172_800_000, 93_784_000, 604_800_000]);
  });

  test('every unit of size is a power of 1,024', () => {
    for (const text of ['4G', '4gb', '4096M', '4GiB', '4Gi', '4 GB', '4.0g', '4294967296B']) {
      assert.equal(parseSize(text), 4 * 2 ** 30, text);
    }
    assert.deepEqual(['1.5G', '.5k', '0'].map(parseSize), [1536 * 2 ** 20, 512, 0]);
    for (const text of ['', '4', '1,5G', '-4G', 'G', '4GG', '4ib', '1e3M', '9999P']) {
      assert.equal(parseSize(text), undefined, text);
    }
    assert.deepEqual([0, 1023, 1536, 4 * 2 ** 30].map(formatSize), ['0', '1023B', '1.5K', '4G']);
  });

  test('a period is in local time, and includes its last day whole', (context) => {
    const zone = process.env.TZ;
    context.defer(() => (zone === undefined ? delete process.env.TZ : (process.env.TZ = zone)));
    process.env.TZ = 'Europe/Berlin';
    const now = new Date('2026-03-30T10:00:00Z');
    const edges = (text: string) => (['start', 'end'] as const).map((edge) => moment(edge, now)(text).slice(5, 16));
    // The clocks went forward on the 29th.
    for (const day of ['yesterday', '2026-03-29', '2026/3/29']) {
      assert.deepEqual(edges(day), ['03-28T23:00', '03-29T22:00'], day);
    }
    assert.deepEqual(edges('2026-02'), ['01-31T23:00', '02-28T23:00']);
    const instants = ['2026-03-23 11:00', '2026-03-23T10:00:00.000Z', '2026-03-23 5:00 -05:00', '7d', '1 week ago'];
    for (const text of instants) assert.deepEqual(edges(text), ['03-23T10:00', '03-23T10:00'], text);
    for (const text of ['2026-02-30', '2026-02-30 10:00', '2026-03-01 25:00', '2026-03 10:00', '09:00:00', '7', '']) {
      assert.throws(() => edges(text), /a date that exists/, text);
    }
    assert.throws(() => edges('01/02/2026'), /the day or the month/);
  });

  test('a duration is shown in its two largest units', () => {
    const durationsMs = [-5, 999, 1550, 59_999, 60_000, 5_430_000, 90_000_000];
    assert.deepEqual(durationsMs.map(formatDuration), ['0ms', '999ms', '1.5s', '59.9s', '1m', '1h30m', '1d1h']);
  });

  test('control characters are escaped, in a way that keeps JSON valid and columns straight', () => {
    const hostile = 'é\x1b[2J\x9b\r\u202e';
    assert.equal(printable(hostile), 'é\\u001b[2J\\u009b\\r\\u202e');
    assert.equal(JSON.parse(printable(JSON.stringify(hostile))), hostile);
    for (let code = 0; code < 0x3000; code++) {
      const character = String.fromCharCode(code);
      assert.equal(printable(character) !== character, /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/u.test(character));
    }
    assert.deepEqual(table(['a\nb'], { A: (text) => text, B: () => null }), ['A     B', 'a\\nb  -']);
  });

  test('a quoted word reaches a shell unchanged', () => {
    const words = ['plain', '', "it's", '$HOME *', 'a"b\\'];
    const echoed = execFileSync('sh', ['-c', `printf '%s\\n' ${words.map(quoted).join(' ')}`], { encoding: 'utf8' });
    assert.deepEqual(echoed.split('\n').slice(0, -1), words);
  });
});
