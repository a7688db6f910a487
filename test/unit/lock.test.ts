import assert from 'node:assert/strict';
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { join } from 'node:path';
import { lockDirectory } from '../../src/wal/lock.js';
import { suite, type TestContext } from '../support/suite.js';
import { temporaryFolder } from '../support/temporary.js';

/** The paths that are synced from now on. The syncs still happen. */
function watchSyncs(context: TestContext) {
  const { fsyncSync } = fs;
  const paths: string[] = [];
  const use = (sync: typeof fsyncSync) => {
    fs.fsyncSync = sync;
    syncBuiltinESMExports();
  };
  use((descriptor) => {
    fsyncSync(descriptor);
    paths.push(fs.readlinkSync(`/proc/self/fd/${descriptor}`));
  });
  context.defer(() => use(fsyncSync));
  return paths;
}

suite('a new data directory', (test) => {
  test('has its name synced in each folder that was made for it', (context) => {
    const root = fs.realpathSync(temporaryFolder(context));
    const synced = watchSyncs(context);
    context.defer(lockDirectory(join(root, 'xce', 'c1'), 'controller c1'));
    assert.deepEqual(synced.sort(), [root, join(root, 'xce')]);
  });
});
