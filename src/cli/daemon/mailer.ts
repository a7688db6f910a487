// The program that runs a controller's mail command: `mailer.js COMMAND`. It reads letters, one JSON text a line, prints
// a line for each that fails, and ends with its input.

import { spawnSync } from 'node:child_process';
import { createInterface } from 'node:readline';
import type { Letter } from '../../api/mail.js';

const timeoutMs = 30_000;

const [, , command = ''] = process.argv;

// It blocks on each letter, so a slow command holds the rest back in the controller, which bounds them.
createInterface(process.stdin).on('line', (line) => {
  const { to, subject, body } = JSON.parse(line) as Letter;
  const { status, signal, error } = spawnSync(command, ['-s', subject, ...to.split(',')], {
    input: body,
    stdio: ['pipe', 'ignore', 'ignore'],
    timeout: timeoutMs,
    killSignal: 'SIGKILL',
  });
  if (status !== 0) console.log(`${subject}: ${error?.message ?? signal ?? `exit code ${status}`}`);
});
