// Builds xce, runs the measures in a process group of their own, and leaves nothing behind however they end.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { isolated } from './isolation.js';
import { parseOptions } from './options.js';
import type { Plan } from './plan.js';

const root = fileURLToPath(new URL('..', import.meta.url));
const options = parseOptions();

// The bundle stays inside the project, where it finds its dependencies.
mkdirSync(join(root, '.build'), { recursive: true });
const bundle = mkdtempSync(join(root, '.build', 'bench-'));
const scratch = mkdtempSync(join(tmpdir(), 'xce-bench-'));
process.on('exit', () => {
  for (const folder of [bundle, scratch]) rmSync(folder, { recursive: true, force: true, maxRetries: 10 });
});
const stopSignals = ['SIGINT', 'SIGTERM', 'SIGHUP'];
const interrupted = Promise.race(stopSignals.map((name) => new Promise((resolve) => process.on(name, resolve))));
execFileSync(process.execPath, ['scripts/build.mjs', '--out', bundle], { cwd: root, stdio: 'inherit' });

const plan: Plan = { ...options, bundle, scratch };
const [program, ...args] = isolated([process.execPath, '--import', 'tsx', 'bench/run.ts', JSON.stringify(plan)]);
const run = spawn(program, args, { cwd: root, detached: true, stdio: ['pipe', 'inherit', 'inherit'] });
const ended = once(run, 'exit');
await Promise.race([ended, interrupted]);
try {
  if (run.pid) process.kill(-run.pid, 'SIGKILL');
} catch {
  // After a clean run the group is empty.
}
await ended;
process.exit(run.exitCode ?? 130);
