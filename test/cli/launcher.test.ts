import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { copyFileSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { builtExecutable } from '../support/built.js';
import { suite } from '../support/suite.js';
import { temporaryFolder } from '../support/temporary.js';

suite('the launcher', (test) => {
  test('only the Node that made the bytecode reads it', (context) => {
    const [built, folder] = [dirname(builtExecutable()), temporaryFolder(context)];
    for (const name of ['xce.js', 'everyday.js', 'package.json']) copyFileSync(join(built, name), join(folder, name));
    // A folder in the cache's place makes any attempt to read it fail.
    mkdirSync(
      join(
        folder,
        readdirSync(built).find((name) => /^everyday\.js.*\.cache$/.test(name))!,
      ),
    );

    function runAs(differences: object) {
      const disguise = `for (const [name, value] of ${JSON.stringify(Object.entries(differences))})
        Object.defineProperty(process, name, { value });`;
      writeFileSync(join(folder, 'disguise.js'), disguise);
      const args = ['--require', './disguise.js', 'xce.js', 'submit', '--help'];
      return spawnSync(process.execPath, args, { cwd: folder, encoding: 'utf8' });
    }

    assert.match(runAs({}).stderr, /EISDIR/);
    for (const other of [{ version: 'v20.0.0' }, { arch: 'other' }, { execPath: '/bin/sh' }]) {
      assert.match(runAs(other).stdout, /^Usage: xce submit/);
    }
  });
});
