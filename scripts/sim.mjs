// Runs the simulator from a bundle, which is quicker than through a loader.
import { spawnSync } from 'node:child_process';
import { rmSync } from 'node:fs';
import { build } from 'esbuild';

const folder = `.build/sim-${process.pid}`;
const outfile = `${folder}/main.js`;
await build({
  entryPoints: ['test/sim/main.ts'],
  outfile,
  bundle: true,
  packages: 'external',
  platform: 'node',
  format: 'esm',
  sourcemap: true,
});
// Nearly all that a run allocates dies young.
const flags = ['--enable-source-maps', '--min-semi-space-size=32', '--max-semi-space-size=64', '--single-threaded-gc'];
const { status } = spawnSync(process.execPath, [...flags, outfile, ...process.argv.slice(2)], {
  stdio: 'inherit',
});
rmSync(folder, { recursive: true });
process.exitCode = status ?? 1;
