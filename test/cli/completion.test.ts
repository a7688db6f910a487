import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { builtExecutable } from '../support/built.js';
import { suite } from '../support/suite.js';

suite('xce completion', (test) => {
  test('bash completes commands, flags and choices, and leaves the rest to file names', () => {
    const script = execFileSync(process.execPath, [builtExecutable(), 'completion', 'bash'], { encoding: 'utf8' });
    const tab = 'COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _xce; echo -n "${COMPREPLY[*]}"';
    const offered = (line: string) =>
      execFileSync('bash', ['-c', `${script}\n${tab}`, 'bash', ...line.split(' ')], { encoding: 'utf8' });
    const expected = {
      'xce sub': 'submit',
      'xce queues cl': 'close',
      'xce queues create gpu --max-g': '--max-gpus-per-owner',
      'xce worker --gp': '--gpus',
      'xce jobs --state p': 'pending',
      'xce completion z': 'zsh',
      'xce submit ': '',
      'xce submit -- ls --a': '',
    };
    assert.deepEqual(Object.fromEntries(Object.keys(expected).map((line) => [line, offered(line)])), expected);
  });
});
