import assert from 'node:assert/strict';
import { existsSync, statSync, writeFileSync } from 'node:fs';
import { eventually } from '../support/eventually.js';
import { suite } from '../support/suite.js';
import { awaitFile, shell } from '../worker/processes.js';
import { workerBench } from '../worker/scripted-leader.js';

const gigabyte = 1e9;

suite('large output', (test) => {
  test('a worker serves on while a job prints 1 GB, and holds none of it', async (context) => {
    const { join, folder, dataDir } = workerBench(context);
    const { leader } = await join({ keepOutputBytes: gigabyte / 2 });
    const log = `${dataDir}/output/1.1.log`;
    const peakBefore = process.resourceUsage().maxRSS * 1024;
    leader.launch(1, { command: shell(`yes | head -c ${gigabyte}; echo end; ${awaitFile('go')}`), cwd: folder });
    await eventually('the first output', () => leader.output(1));

    let id = 1;
    do {
      leader.launch(++id, { command: ['echo', 'small'] });
      await leader.end(id);
      assert.equal(await leader.output(id), 'small\n');
    } while (statSync(log).size <= gigabyte);
    assert.equal(await leader.output(1, gigabyte - 2), 'y\nend\n');

    writeFileSync(`${folder}/go`, '');
    assert.equal((await leader.end(1)).exitCode, 0);
    await eventually('the log to be pruned', () => !existsSync(log));
    assert.equal(await leader.output(2), 'small\n');
    assert.ok(process.resourceUsage().maxRSS * 1024 - peakBefore < gigabyte / 5);
  });
});
