import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { ESLint } from 'eslint';
import tseslint from 'typescript-eslint';
import { projectRoot } from '../support/built.js';
import { suite } from '../support/suite.js';

// The rules under test need no types, which take long to load.
const eslint = new ESLint({ cwd: projectRoot, overrideConfig: tseslint.configs.disableTypeChecked });

/** What the project's own rules say of `file` with one more line in it. */
async function complaints(file: string, line: string) {
  const filePath = projectRoot + file;
  const [result] = await eslint.lintText(`${line}\n${readFileSync(filePath, 'utf8')}`, { filePath });
  return result!.messages.filter(({ ruleId }) => ruleId?.startsWith('imports/')).map(({ message }) => message);
}

suite('the linter', (test) => {
  test('refuses a circle, even of types', async () => {
    const found = await complaints('src/actors/consensus/log-store.ts', "import type { Replica } from './replica.js';");
    assert.deepEqual(found, [
      'This import leads back here: src/actors/consensus/replica.ts → src/actors/consensus/log-store.ts',
    ]);
  });

  test('refuses consensus a path to the jobs, even through another file', async () => {
    const file = 'src/actors/consensus/meters.ts';
    assert.deepEqual(await complaints(file, "import '../../raft/quorum.js';"), []);
    assert.match((await complaints(file, "import '../event-feed.js';")).join(), /out of bounds/);
    assert.match((await complaints(file, "import '../../state/state.js';")).join(), /out of bounds/);
  });
});
