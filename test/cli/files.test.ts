import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { readTokenFile } from '../../src/cli/input/access.js';
import { readLines, readScript } from '../../src/cli/input/job-spec.js';
import { suite, type TestContext } from '../support/suite.js';
import { temporaryFolder } from '../support/temporary.js';

const crlf = (text: string) => text.replaceAll('\n', '\r\n');
const utf16 = (text: string) => Buffer.from(`\ufeff${crlf(text)}`, 'utf16le');

const savings: Record<string, (text: string) => string | Buffer> = {
  CRLF: crlf,
  CR: (text) => text.replaceAll('\n', '\r'),
  'a byte order mark': (text) => `\ufeff${text}`,
  'blank lines': (text) => `\n \n${text}\n\n`,
  'no final newline': (text) => text.trimEnd(),
  'CRLF with its last LF cut off': (text) => crlf(text).slice(0, -1),
};

function saved(context: TestContext, content: string | Buffer) {
  const path = join(temporaryFolder(context), 'file');
  writeFileSync(path, content);
  return path;
}

suite('files as people save them', (test) => {
  for (const [how, save] of Object.entries(savings)) {
    test(`a script, lines and a token read the same with ${how}`, (context) => {
      const script = '#!/usr/bin/env python3\nprint("é")';
      assert.equal(readScript(saved(context, save(`${script}\n`))).replace(/\n+$/, ''), script);
      assert.deepEqual(readLines(saved(context, save(' a b \n\n"é" $x\n# c\n'))), [' a b ', '"é" $x', '# c']);
      assert.equal(readTokenFile(saved(context, save('token\n'))), 'token');
    });
  }

  test('joined files lose their byte order marks', (context) => {
    assert.deepEqual(readLines(saved(context, '\ufeffa\r\n\ufeffb\r\n')), ['a', 'b']);
  });

  test('any encoding but UTF-8 is refused by name', (context) => {
    const files = [
      [utf16('a\n'), /UTF-16.*save it as UTF-8/],
      [utf16('a\n').swap16(), /UTF-16.*save it as UTF-8/],
      [Buffer.from('a\n', 'utf16le'), /NUL.*UTF-16.*save it as UTF-8/],
      [Buffer.from('café\n', 'latin1'), /Latin-1.*save it as UTF-8/],
    ] as const;
    for (const [bytes, message] of files) {
      for (const read of [readScript, readLines, readTokenFile])
        assert.throws(() => read(saved(context, bytes)), message);
    }
  });

  test('a file past a limit is refused', (context) => {
    assert.throws(() => readLines(saved(context, 'a\n'.repeat(1_000_001))), /at most 1000000 tasks/);
    assert.throws(() => readLines('/dev/zero'), /limit of 16777216 bytes/);
  });
});
