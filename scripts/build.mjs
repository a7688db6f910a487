// Usage: build.mjs [--types] [--out DIR]. Each lazily imported command becomes a chunk, so the CLI starts quickly.
import { execFileSync } from 'node:child_process';
import { rmSync } from 'node:fs';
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
  entryPoints: ['index.html', 'main.tsx', 'style.css', 'icon.svg'].map((file) => `src/dashboard/${file}`),
  outdir: `${values.out}/dashboard`,
  bundle: true,
  minify: true,
  loader: { '.html': 'copy', '.svg': 'copy' },
  format: 'esm',
  logLevel: 'warning',
});
