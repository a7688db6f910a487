// The tarball as a stranger gets it. Installing it needs the npm registry.
import assert from 'node:assert/strict';
import { cpSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { reservePorts } from '../../scripts/free-ports.js';
import { projectRoot } from '../support/built.js';
import { eventually } from '../support/eventually.js';
import { Sandbox, type Run } from '../support/process-cluster.js';
import { suite } from '../support/suite.js';
import { temporaryFolder } from '../support/temporary.js';

const readJson = (name: string) => JSON.parse(readFileSync(join(projectRoot, name), 'utf8'));
const manifest = readJson('package.json');

const program = `import { connect, XceError, type Job } from 'xce';

async function main(): Promise<void> {
  const xce = await connect();
  const { id } = await xce.submit({ command: ['echo', 'from a program'] });
  const job: Job = await xce.wait(id);
  let output = '';
  for await (const bytes of xce.logs(id)) output += new TextDecoder().decode(bytes);
  // @ts-expect-error A command is a list, and types that had decayed to any would allow this.
  const refusal: unknown = await xce.submit({ command: 7 }).catch((error: unknown) => error);
  console.log(job.state, output.trim(), refusal instanceof XceError && refusal.code);
  await xce.close();
}
void main();
`;

async function succeeded(run: Run) {
  const { code, stdout, stderr } = await run.ended;
  assert.equal(code, 0, stdout + stderr);
  return run;
}

/** With the user's own environment, which says how to reach the registry. */
const npm = (sandbox: Sandbox, args: string[], cwd?: string) =>
  succeeded(sandbox.spawn(['npm', ...args], process.env, cwd));

/** Packing rebuilds dist/, so it is done in a copy of the checkout. */
async function pack(sandbox: Sandbox, copy: string) {
  for (const name of readdirSync(projectRoot)) {
    if (['.git', '.build', 'dist', 'node_modules'].includes(name)) continue;
    cpSync(join(projectRoot, name), join(copy, name), { recursive: true });
  }
  symlinkSync(join(projectRoot, 'node_modules'), join(copy, 'node_modules'));
  await npm(sandbox, ['pack'], copy);
  return join(copy, `xce-${manifest.version}.tgz`);
}

async function checkContents(sandbox: Sandbox, tarball: string) {
  const paths = (await succeeded(sandbox.spawn(['tar', '-tzf', tarball]))).stdout.trim().split('\n');
  const isBuilt = (path: string) => /^package\/dist\/.*\.(m?js|d\.ts|cache|json|html|css|svg)$/.test(path);
  assert.deepEqual(paths.filter((path) => !isBuilt(path)).sort(), ['package/README.md', 'package/package.json']);
}

async function checkDashboard(origin: string) {
  const page = await (await fetch(origin)).text();
  const assets = [...page.matchAll(/(?:src|href)="([^"]+)"/g)].map(([, path]) => new URL(path!, origin));
  const types = [];
  for (const url of assets) {
    const response = await fetch(url);
    assert.ok(response.ok && (await response.text()) !== '', `${url}`);
    types.push(response.headers.get('content-type')!.split(';')[0]);
  }
  assert.deepEqual(types.sort(), ['image/svg+xml', 'text/css', 'text/javascript']);
}

/** The folder has no @types package, so the declarations must stand alone. */
async function checkPrograms(sandbox: Sandbox) {
  const node = (...args: string[]) => succeeded(sandbox.spawn([process.execPath, ...args]));
  const tsc = (flags: string) =>
    node(join(projectRoot, 'node_modules/typescript/bin/tsc'), '--strict', '--target', 'es2022', ...flags.split(' '));
  for (const name of ['esm.mts', 'commonjs.cts', 'bundled.ts']) writeFileSync(join(sandbox.folder, name), program);
  await tsc('--module nodenext esm.mts commonjs.cts');
  await tsc('--module esnext --moduleResolution bundler --noEmit bundled.ts');
  for (const name of ['esm.mjs', 'commonjs.cjs']) {
    const { stdout, stderr } = await node(name);
    assert.deepEqual([stdout, stderr], ['done from a program invalid\n', '']);
  }
}

suite('the package', (test) => {
  test('the lockfile names no registry', () => {
    const packages = Object.values<{ resolved?: string }>(readJson('package-lock.json').packages);
    assert.deepEqual(
      packages.filter(({ resolved }) => resolved),
      [],
    );
  });

  test(
    'its tarball installs, runs a job, serves the dashboard and gives programs a typed client',
    async (context) => {
      const copy = temporaryFolder(context);
      const sandbox = new Sandbox(context);
      const tarball = await pack(sandbox, copy);
      await checkContents(sandbox, tarball);

      writeFileSync(join(sandbox.folder, 'package.json'), '{}');
      await npm(sandbox, ['install', '--engine-strict', '--prefer-offline', '--no-audit', tarball]);
      const xce = (...args: string[]) => sandbox.spawn([join(sandbox.folder, 'node_modules/.bin/xce'), ...args]);
      assert.equal((await succeeded(xce('--version'))).stdout, `${manifest.version}\n`);

      const dev = xce('dev', '--port', `${await reservePorts()}`);
      context.defer(() => dev.end('SIGINT'));
      const ready = await eventually('xce dev to be ready', () => dev.logLines.find((line) => line.dashboard));
      assert.equal((await succeeded(xce('submit', '--follow', '--', 'echo', 'installed'))).stdout, 'installed\n');
      await checkDashboard(ready.dashboard);
      await checkPrograms(sandbox);

      const { code, stderr } = await dev.end('SIGINT');
      assert.deepEqual([code, stderr], [0, '']);
      // A daemon's stderr goes to its log, where V8 would report a flag that it does not know.
      for (const name of ['c1', 'w1']) {
        const lines = readFileSync(join(ready.dataDir, `${name}.log`), 'utf8')
          .trimEnd()
          .split('\n');
        assert.deepEqual(
          lines.filter((line) => !line.startsWith('{')),
          [],
        );
      }
    },
    { timeoutMs: 600_000 },
  );
});
