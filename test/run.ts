// Runs each test file in its own process. Arguments keep only the files whose path contains one of them.
// test/slow runs only when it is asked for.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { builtExecutable, projectRoot } from './support/built.js';
import { bundleTests } from './support/bundles.js';

/** Only for a file that hangs outside its tests, which have limits of their own. */
const fileTimeoutMs = 900_000;
/** Each of these takes every core, and would starve the controllers of any test beside it. */
const greedy = ['cgroups', 'overload', 'worst-requests'].map((name) => `test/slow/${name}.test.ts`);
const filters = process.argv.slice(2);
const isWanted = (file: string) =>
  filters.length === 0 ? !file.startsWith('test/slow/') : filters.some((text) => file.includes(text));
const files = readdirSync(`${projectRoot}test`, { recursive: true, encoding: 'utf8' })
  .map((file) => `test/${file}`)
  .filter((file) => file.endsWith('.test.ts') && isWanted(file))
  .sort();
const argumentsFor = await bundleTests(files);
let passed = 0;
let failed = 0;

async function runFile(file: string) {
  const startedAt = Date.now();
  const child = spawn(process.execPath, argumentsFor(file), {
    cwd: projectRoot,
    env: { ...process.env, NO_COLOR: '1' },
    stdio: ['ignore', 'pipe', 'pipe'],
    timeout: fileTimeoutMs,
  });
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (output += text));
  const [code] = await once(child, 'close');
  const count = (label: string) => Number(new RegExp(`^\\s*${label}:\\s+(\\d+)`, 'm').exec(output)?.[1] ?? 0);
  const [total, good] = [count('Total'), count('Passed')];
  // A file that crashed, hung or ran nothing counts as a failure even when no test reported one.
  const broken = code !== 0 || (total === 0 && !process.env.ONLY);
  const bad = Math.max(total - good, broken ? 1 : 0);
  passed += good;
  failed += bad;
  console.log(`${bad ? 'FAIL' : 'ok  '} ${file} (${good}/${total}, ${((Date.now() - startedAt) / 1000).toFixed(1)} s)`);
  if (bad) console.log(output);
}

builtExecutable();
const sharing = files.filter((file) => !greedy.includes(file));
for (const file of files) if (greedy.includes(file)) await runFile(file);
await Promise.all(
  Array.from({ length: Math.min(availableParallelism() + 1, 8) }, async () => {
    for (let file; (file = sharing.shift());) await runFile(file);
  }),
);
console.log(`${passed} passed, ${failed} failed`);
process.exitCode = failed > 0 || passed === 0 ? 1 : 0;
