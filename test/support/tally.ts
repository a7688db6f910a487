import assert from 'node:assert/strict';
import { join } from 'node:path';
import { linesOf } from '../process/witness.js';

/** A job that writes down each of its runs, so that they are counted without asking the cluster. */
export function tally(folder: string, name: string, then = 'true') {
  const path = join(folder, `${name}.tally`);
  const line = `echo "$XCE_TASK_INDEX" >> '${path}'; ${then}`;
  return {
    line,
    command: ['sh', '-c', line],
    runs: () => linesOf(path).length,
    /** For an array of the range `1-size`. */
    assertEachRanOnce(size: number) {
      const ran = linesOf(path).map(Number);
      assert.deepEqual(
        ran.sort((a, b) => a - b),
        Array.from({ length: size }, (_, index) => index + 1),
      );
    },
  };
}
