import assert from 'node:assert/strict';
import { survey } from '../../src/actors/consensus/recovery.js';
import { fillDirectory } from '../../src/cli/offline/rewrite.js';
import { StateLoader } from '../../src/state/snapshot.js';
import { State } from '../../src/state/state.js';
import { openSystemDisk } from '../../src/wal/system-disk.js';
import { suite } from '../support/suite.js';
import { temporaryFolder } from '../support/temporary.js';

suite('a restore', (test) => {
  test('that fails while it writes its snapshot can be run again', async (context) => {
    const disk = openSystemDisk(temporaryFolder(context));
    const full: typeof disk = {
      ...disk,
      open(name) {
        const file = disk.open(name);
        if (name.endsWith('.snap')) file.write = (_bytes, _position, done) => setImmediate(done, new Error('full'), 0);
        context.defer(() => file.close());
        return file;
      },
    };
    const identity = { name: 'c1', incarnation: 'i' };
    const members = [{ ...identity, address: '127.0.0.1:0', voter: true }];
    const membership = { cluster: { id: 'c', founders: members }, members, keys: [] };
    const vote = { term: 1, votedFor: null };
    await assert.rejects(
      fillDirectory(full, { identity, vote, state: new State(), term: 1, membership, entries: [] }),
      /full/,
    );
    assert.equal(survey(disk, new StateLoader()).kind, 'empty');
  });
});
