import { execFileSync } from 'node:child_process';
import { rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const projectRoot = fileURLToPath(new URL('../..', import.meta.url));

/** The path of a fresh build of the `xce` executable, shared with child processes and removed on exit. */
export function builtExecutable() {
  if (!process.env.TEST_EXECUTABLE) {
    const out = `${projectRoot}.build/${process.pid}`;
    execFileSync(process.execPath, ['scripts/build.mjs', '--out', out], { cwd: projectRoot, stdio: 'inherit' });
    process.on('exit', () => rmSync(out, { recursive: true, force: true }));
    process.env.TEST_EXECUTABLE = `${out}/xce.js`;
  }
  return process.env.TEST_EXECUTABLE;
}

export const builtKeeper = () => join(dirname(builtExecutable()), 'keeper.js');
