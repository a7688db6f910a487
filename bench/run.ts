// Started by main.ts, which passes the plan as JSON.
import { messageOf } from '../src/protocol/errors.js';
import { measures } from './measures/index.js';
import type { Plan } from './plan.js';
import { describeMachine } from './report/machine.js';
import type { Result } from './report/result.js';
import { save } from './report/save.js';
import { textReport } from './report/tables.js';
import { Daemon } from './systems/daemon.js';
import { Trial } from './trial.js';

// If main.ts is killed outright, this process group ends itself.
process.stdin.on('close', () => process.kill(0, 'SIGKILL')).resume();

const plan = JSON.parse(process.argv[2] ?? '') as Plan;
const machine = describeMachine(plan.scratch);
const results: Result[] = [];

for (const measure of measures.filter(({ name }) => plan.measures.includes(name))) {
  const trial = new Trial(measure.name, plan);
  const startedAt = performance.now();
  try {
    const rows = await measure.run(trial);
    const date = new Date().toISOString().slice(0, 10);
    results.push({ measure: measure.name, date, machine, versions: trial.versions, quick: plan.quick, rows });
    trial.progress(`took ${Math.round((performance.now() - startedAt) / 1000)} s`);
  } catch (error) {
    trial.progress(`FAILED: ${messageOf(error)}`);
    process.exitCode = 1;
  }
  await Daemon.killAll();
}

if (results.length > 0) {
  console.log(`\n${textReport(results)}`);
  if (plan.save) console.log(`\n${await save(results)}`);
}
process.stdout.write('', () => process.exit());
