// npm run mutants [TEXT]: plants each bug in a temporary copy, where the simulator or a scenario must catch it.
import { spawnSync } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { projectRoot } from '../support/built.js';
import { mutants, type Mutant } from './mutants.js';

const checks = [
  ['scripts/sim.mjs', '--seeds', '100', '--bail'],
  ...['unit/apply', 'scenarios/commit-engine', 'scenarios/healing'].map((name) => [
    '--import',
    'tsx',
    `test/${name}.test.ts`,
  ]),
];

const copy = mkdtempSync(join(tmpdir(), 'xce-mutants-'));
process.on('exit', () => rmSync(copy, { recursive: true, force: true }));
for (const path of ['src', 'test', 'scripts', 'package.json', 'tsconfig.json'])
  cpSync(projectRoot + path, join(copy, path), { recursive: true });
symlinkSync(`${projectRoot}node_modules`, join(copy, 'node_modules'));

/** The first failure that a check reports. A copy that does not even run has caught nothing, and is an error. */
function firstFailure() {
  for (const check of checks) {
    const { status, stdout, stderr } = spawnSync(process.execPath, check, {
      cwd: copy,
      encoding: 'utf8',
      env: { ...process.env, NO_COLOR: '1' },
    });
    if (status === 0) continue;
    const failure = /FAIL +(.*)/.exec(stdout)?.[1];
    if (failure === undefined || /ReferenceError|TypeError/.test(failure))
      throw new Error(`the copy is broken:\n${stdout}${stderr}`);
    return failure.slice(0, 140);
  }
  return undefined;
}

function firstFailureWith({ name, file, from, to }: Mutant) {
  const original = readFileSync(join(copy, file), 'utf8');
  if (original.split(from).length !== 2) throw new Error(`"${name}" no longer fits exactly one place in ${file}`);
  writeFileSync(
    join(copy, file),
    original.replace(from, () => to),
  );
  const failure = firstFailure();
  writeFileSync(join(copy, file), original);
  return failure;
}

const unplanted = firstFailure();
if (unplanted !== undefined) throw new Error(`the checks fail with no bug planted: ${unplanted}`);
const chosen = mutants.filter(({ name }) => name.includes(process.argv[2] ?? ''));
const survivors = chosen.filter((mutant) => {
  const failure = firstFailureWith(mutant);
  console.log(failure === undefined ? `SURVIVED  ${mutant.name}` : `caught    ${mutant.name}\n            ${failure}`);
  return failure === undefined;
});
console.log(`${chosen.length - survivors.length} of ${chosen.length} mutants caught`);
process.exitCode = survivors.length > 0 || chosen.length === 0 ? 1 : 0;
