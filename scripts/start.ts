// `npm start`: a dev cluster, a first job, and what to try next. Flags are passed on to `xce dev`.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { signInLink } from '../src/cli/dev/layout.js';
import { quoted } from '../src/cli/terminal/output.js';
import { executable, startDev, type DevCluster } from './dev-process.js';

const firstJob = ['submit', '--follow', '--', 'sh', '-c', 'echo "Hello from job $XCE_JOB_ID on $(uname -n)"'];
const suggestions = [
  ['submit', '--follow', '--', 'sh', '-c', 'for n in 1 2 3; do echo $n; sleep 1; done'],
  ['jobs'],
  ['show', '1'],
  ['logs', '1'],
  ['events'],
  ['status'],
];

const typed = (words: string[]): string => ['node', executable, ...words].map(quoted).join(' ');

async function introduce({ controllers, tokenFile, dataDir }: DevCluster, ended: Promise<unknown>): Promise<void> {
  console.log(`\nControllers: ${controllers.join(', ')}\nData and logs: ${dataDir}\n\n$ ${typed(firstJob)}`);
  const target = ['--controllers', controllers.join(), '--token-file', tokenFile];
  const job = spawn(process.execPath, [executable, ...firstJob.toSpliced(1, 0, ...target)], { stdio: 'inherit' });
  void ended.then(() => job.kill());
  const [code] = await once(job, 'exit');
  if (code !== 0) return;

  console.log(`\nDashboard: ${signInLink(controllers, readFileSync(tokenFile, 'utf8').trim())}`);
  console.log('\nTry these in another terminal, in this folder:\n');
  for (const words of suggestions) console.log(`  ${typed(words)}`);
  if (process.env.XCE_CONTROLLERS || process.env.XCE_TOKEN) {
    console.log('\nUnset XCE_CONTROLLERS and XCE_TOKEN there first: they take precedence over this cluster.');
  }
  console.log("\nThen kill -9 the leader's pid, shown above, and try them again. Ctrl-C stops everything.");
}

const dev = startDev(process.argv.slice(2), ({ msg, childPid }) => {
  console.log(childPid === undefined ? msg : `${msg} (pid ${childPid})`);
});
const cluster = await dev.ready;
if (cluster) await introduce(cluster, dev.exitCode);
process.exitCode = await dev.exitCode;
