// A test starts most of a second sooner from a bundle than through the loader, and runs faster too.
import { rmSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { build, type Plugin } from 'esbuild';
import { projectRoot } from './built.js';

/** These import every file of a folder, whatever it holds. */
const needLoader = ['test/model/charts.test.ts', 'test/inspect/visualizations.test.ts'];

const ownUrls: Plugin = {
  name: 'own-urls',
  setup: ({ onLoad }) =>
    onLoad({ filter: /\.ts$/ }, async ({ path }) => ({
      contents: (await readFile(path, 'utf8')).replaceAll('import.meta.url', JSON.stringify(pathToFileURL(path))),
      loader: 'ts',
    })),
};

/** Returns what gives Node's arguments for running one of the files. */
export async function bundleTests(files: string[]) {
  const outdir = `${projectRoot}.build/${process.pid}-tests`;
  process.on('exit', () => rmSync(outdir, { recursive: true, force: true }));
  await build({
    absWorkingDir: projectRoot,
    entryPoints: files.filter((file) => !needLoader.includes(file)),
    outdir,
    outbase: '.',
    bundle: true,
    packages: 'external',
    platform: 'node',
    target: 'node20',
    format: 'esm',
    sourcemap: true,
    sourcesContent: false,
    plugins: [ownUrls],
  });
  return (file: string) =>
    needLoader.includes(file)
      ? ['--import', 'tsx', file]
      : ['--enable-source-maps', join(outdir, file.replace(/ts$/, 'js'))];
}
