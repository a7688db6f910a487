// Usage: build.mjs [--types] [--out DIR]. Each lazily imported command becomes a chunk, so the CLI starts quickly.
import { execFileSync } from 'node:child_process';
import { copyFileSync, rmSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { build } from 'esbuild';

const { values } = parseArgs({ options: { types: { type: 'boolean' }, out: { type: 'string', default: 'dist' } } });

if (values.types) {
  rmSync(values.out, { recursive: true, force: true });
  execFileSync('npx', ['tsc', '-p', 'tsconfig.build.json'], { stdio: 'inherit' });
}
await build({
  entryPoints: { xce: 'src/cli/main.ts', index: 'src/client/index.ts' },
  outdir: values.out,
  bundle: true,
  splitting: true,
  packages: 'external',
  platform: 'node',
  target: 'node20',
  format: 'esm',
  logLevel: 'warning',
});
await build({
  entryPoints: ['src/dashboard/main.tsx', 'src/dashboard/style.css'],
  outdir: `${values.out}/dashboard`,
  bundle: true,
  minify: true,
  loader: { '.svg': 'text' },
  format: 'esm',
  logLevel: 'warning',
});
for (const file of ['index.html', 'icon.svg']) copyFileSync(`src/dashboard/${file}`, `${values.out}/dashboard/${file}`);
