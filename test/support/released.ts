// Release 1.0.0 as it shipped, built from git by its own build script.
import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { connect } from '../../src/client/index.js';
import { projectRoot } from './built.js';

const commit = 'a3865f4';
/** Inside the project, where the build finds its libraries. */
const folder = `${projectRoot}.build/release-${commit}`;

function build() {
  if (spawnSync('git', ['cat-file', '-e', `${commit}^{commit}`], { cwd: projectRoot }).status !== 0) {
    throw new Error(
      `release 1.0.0 is built from commit ${commit}, which git cannot find here; in a shallow clone, run \`git fetch --unshallow\``,
    );
  }
  const sources = mkdtempSync(join(tmpdir(), 'xce-release-'));
  const out = `${folder}.${process.pid}`;
  try {
    execFileSync('git', ['archive', '--output', join(sources, 'release.tar'), commit], { cwd: projectRoot });
    execFileSync('tar', ['-xf', 'release.tar'], { cwd: sources });
    symlinkSync(`${projectRoot}node_modules`, join(sources, 'node_modules'));
    mkdirSync(out, { recursive: true });
    execFileSync(process.execPath, ['scripts/build.mjs', '--out', out], { cwd: sources, stdio: 'inherit' });
    renameSync(out, folder);
  } catch (error) {
    // Another test file may have finished the same build first.
    if (!existsSync(folder)) throw error;
  } finally {
    for (const path of [sources, out]) rmSync(path, { recursive: true, force: true });
  }
}

export function releasedExecutable() {
  if (!existsSync(folder)) build();
  return `${folder}/xce.js`;
}

/** The path of one of its examples, as a site would have copied it then. */
export function releasedExample(name: string) {
  const examples = mkdtempSync(join(tmpdir(), 'xce-release-'));
  process.on('exit', () => rmSync(examples, { recursive: true, force: true }));
  const archive = execFileSync('git', ['archive', `${commit}:examples`, name], { cwd: projectRoot });
  execFileSync('tar', ['-x'], { cwd: examples, input: archive });
  return join(examples, name);
}

/** Typed as today's library, of which it has only a part. */
export function releasedLibrary(): { connect: typeof connect } {
  return createRequire(releasedExecutable())('./index.js');
}
