import { copyFileSync, mkdirSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { builtExecutable, projectRoot } from './built.js';
import type { Sandbox } from './process-cluster.js';

/** Lays the build out in the sandbox as npm would, and returns an environment with `xce` on its PATH. */
export function install({ folder, env }: Sandbox, executable = builtExecutable()) {
  const [bin, root] = [join(folder, 'node_modules/.bin'), join(folder, 'node_modules/xce')];
  for (const path of [bin, root]) mkdirSync(path, { recursive: true });
  copyFileSync(join(projectRoot, 'package.json'), join(root, 'package.json'));
  symlinkSync(dirname(executable), join(root, 'dist'));
  symlinkSync(join(root, 'dist/xce.js'), join(bin, 'xce'));
  return { PATH: `${bin}:${dirname(process.execPath)}:${env.PATH}` };
}
