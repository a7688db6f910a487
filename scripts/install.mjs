// Installs the dependencies when they are missing or older than the lockfile, so a fresh clone needs no earlier step.
import { execFileSync } from 'node:child_process';
import { statSync } from 'node:fs';

const modifiedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

if (modifiedAt('node_modules/.package-lock.json') + 1000 < modifiedAt('package-lock.json')) {
  execFileSync('npm', ['ci', '--ignore-scripts', '--include=dev'], { stdio: 'inherit' });
}
