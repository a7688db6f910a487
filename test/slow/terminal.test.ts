// Needs python3: Node cannot open a pseudo-terminal.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { suite } from '../support/suite.js';

const openTerminal = 'import os, sys; print(os.ttyname(os.openpty()[1]), flush=True); sys.stdin.read()';

/** Reads a file as the worker reads a job's program, and prints the number of its own terminal, which is 0 for none. */
const reader = `import { readFileSync } from 'node:fs';
import { readPart } from ${JSON.stringify(new URL('../../src/worker/system/files.ts', import.meta.url))};
try { readPart(process.argv[1], 0, 1); } catch (error) { if (error.syscall !== 'read') throw error; }
console.log(readFileSync('/proc/self/stat', 'utf8').split(') ')[1].split(' ')[4]);`;

suite("a user's path that leads to a terminal", (test) => {
  test('does not give the user a terminal from which to signal the worker', async (context) => {
    const holder = spawn('python3', ['-c', openTerminal]);
    context.defer(() => holder.kill());
    const [terminal] = await once(createInterface(holder.stdout), 'line');
    // A daemon leads its own session, and so takes the first terminal that it opens.
    const daemon = spawn(process.execPath, ['--import', 'tsx', '--input-type=module', '-e', reader, terminal], {
      detached: true,
      stdio: ['ignore', 'pipe', 'inherit'],
    });
    assert.equal(await text(daemon.stdout), '0\n');
  });
});
