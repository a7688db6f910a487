// Usage: build.mjs [--types] [--out DIR].
import { execFileSync } from 'node:child_process';
import { copyFileSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { setFlagsFromString } from 'node:v8';
import { Script } from 'node:vm';
import { build } from 'esbuild';

const { values } = parseArgs({ options: { types: { type: 'boolean' }, out: { type: 'string', default: 'dist' } } });

if (values.types) {
  rmSync(values.out, { recursive: true, force: true });
  const tsc = ['node_modules/typescript/bin/tsc', '-p', 'tsconfig.build.json', '--outDir', `${values.out}/types`];
  execFileSync(process.execPath, tsc, { stdio: 'inherit' });
}
const { dependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
const forNode = { outdir: values.out, bundle: true, platform: 'node', target: 'node20', logLevel: 'warning' };

/** Commander and ws require these as they load, and most commands never use them. */
const lazyBuiltins = {
  name: 'lazy-builtins',
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^(https|tls|zlib|node:child_process)$/, namespace: 'file' }, ({ path, importer }) =>
      importer.includes('node_modules') ? { path, namespace: 'lazy' } : undefined,
    );
    onLoad({ filter: /./, namespace: 'lazy' }, ({ path }) => ({
      contents: `module.exports = new Proxy({}, { get: (_, name) => require('${path}')[name] });`,
    }));
  },
};

/** Parts of ws that a command never runs: compression, its negotiation, and the browser's style of listeners. */
const leanWebSocket = {
  name: 'lean-websocket',
  setup: ({ onLoad }) =>
    onLoad({ filter: /ws[/\\]lib[/\\](permessage-deflate|extension|event-target)\.js$/ }, () => ({
      contents: 'exports.EventTarget = {};',
    })),
};

function withoutCommandsBut(kept) {
  const resolve = ({ path, kind }) =>
    kind === 'dynamic-import' && path !== `./commands/${kept}.js` ? { external: true } : undefined;
  return { name: 'one-command', setup: ({ onResolve }) => onResolve({ filter: /^\.\/commands\// }, resolve) };
}

function licencesOf(libraries) {
  const licences = libraries.map((name) => `${name}\n\n${readFileSync(`node_modules/${name}/LICENSE`, 'utf8')}`);
  return `/* Includes:\n\n${licences.join('\n')}*/`;
}

const licenceOfXState = {
  name: 'licence-of-xstate',
  setup: ({ onLoad }) =>
    onLoad({ filter: /xstate[/\\]dist[/\\]StateMachine-/ }, ({ path }) => ({
      contents: `/*! xstate\n\n${readFileSync('node_modules/xstate/LICENSE', 'utf8')}*/\n${readFileSync(path, 'utf8')}`,
    })),
};

/** One file with its libraries, as a function of `require`, and V8's bytecode for all of it. See launcher.ts. */
async function buildPrecompiled(name, entryPoint, { alias = {}, only } = {}) {
  const libraries = ['commander', 'ws'];
  const { metafile } = await build({
    ...forNode,
    entryPoints: { [name]: entryPoint },
    format: 'cjs',
    minify: true,
    metafile: true,
    define: { 'process.env.WS_NO_BUFFER_UTIL': 'true', 'process.env.WS_NO_UTF_8_VALIDATE': 'true' },
    // The client alone, without the server.
    alias: { ws: './node_modules/ws/lib/websocket.js', http: './src/transport/bare-upgrade.ts', ...alias },
    plugins: [lazyBuiltins, leanWebSocket, ...(only ? [withoutCommandsBut(only)] : [])],
    banner: { js: `(function (require) { 'use strict'; const module = {};` },
    footer: { js: `return module.exports; })\n${licencesOf(libraries)}` },
  });
  for (const input of Object.keys(metafile.inputs)) {
    const library = /node_modules\/([^/]+)/.exec(input)?.[1];
    if (library && !libraries.includes(library)) throw new Error(`${library} would slow every command's start`);
  }
  const path = `${values.out}/${name}.js`;
  // Without the flag only the outermost function is compiled. A cache is good only for the flags that it was saved under.
  setFlagsFromString('--no-lazy');
  const script = new Script(readFileSync(path, 'utf8'));
  setFlagsFromString('--lazy');
  const thisNode = `${process.version}-${process.arch}-${statSync(process.execPath).size}`;
  writeFileSync(`${path}.${thisNode}.cache`, script.createCachedData());
}

// Slurm's commands parse their own options.
const alias = { commander: './node_modules/commander/lib/error.js' };
await Promise.all([
  buildPrecompiled('everyday', 'src/cli/everyday.ts'),
  buildPrecompiled('slurm', 'src/slurm/main.ts', { alias }),
  // Bytecode takes time to load, so what tools call thousands of times has a bundle to itself.
  buildPrecompiled('everyday-show', 'src/cli/everyday.ts', { only: 'jobs' }),
  ...['sbatch', 'squeue', 'sacct', 'srun'].map((only) =>
    buildPrecompiled(`slurm-${only}`, 'src/slurm/main.ts', { alias, only }),
  ),
]);
await build({
  ...forNode,
  entryPoints: { xce: 'src/cli/launcher.ts', index: 'src/client/index.ts', mailer: 'src/cli/daemon/mailer.ts' },
  format: 'cjs',
  packages: 'external',
});
const { metafile: keeper } = await build({
  ...forNode,
  entryPoints: { keeper: 'src/cli/daemon/keeper.ts', 'errand-thread': 'src/worker/errands/thread.ts' },
  format: 'cjs',
  packages: 'external',
  metafile: true,
});
for (const { path } of Object.values(keeper.outputs).flatMap(({ imports }) => imports))
  if (path !== 'koffi' && !path.startsWith('node:')) throw new Error(`${path} would make the keeper large`);
writeFileSync(`${values.out}/package.json`, '{ "type": "commonjs" }\n');
await build({
  ...forNode,
  entryPoints: ['src/cli/main.ts'],
  format: 'esm',
  outExtension: { '.js': '.mjs' },
  splitting: true,
  // Every submit steps a chart, and in one file XState's parts call each other directly.
  external: Object.keys(dependencies).filter((name) => name !== 'xstate'),
  mainFields: ['module', 'main'],
  conditions: ['module'],
  plugins: [licenceOfXState],
});
await build({
  entryPoints: ['src/dashboard/main.tsx', 'src/dashboard/style.css'],
  outdir: `${values.out}/dashboard`,
  bundle: true,
  minify: true,
  loader: { '.svg': 'text' },
  // Its package.json names a module that it does not have. This one carries its own licence.
  alias: { '@xterm/headless': './node_modules/@xterm/headless/lib-headless/xterm-headless.mjs' },
  footer: { js: licencesOf(['preact', '@dagrejs/dagre', '@dagrejs/graphlib']) },
  format: 'esm',
  logLevel: 'warning',
});
for (const file of ['index.html', 'icon.svg']) copyFileSync(`src/dashboard/${file}`, `${values.out}/dashboard/${file}`);
