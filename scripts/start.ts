// `npm start`: a dev cluster, a first job, and what to try next. Flags are passed on to `xce dev`.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect } from '../src/client/index.js';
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

/** What an earlier run left behind that keeps the first job from starting, and how to undo each. */
async function leftovers(controllers: string[], token: string): Promise<string[]> {
  const xce = await connect({ controllers, token });
  const [{ workers }, { queues }] = await Promise.all([xce.listWorkers(), xce.listQueues()]).finally(() => xce.close());
  const { paused, closed } = queues.find(({ name }) => name === 'default') ?? {};
  const drained = workers.filter(({ draining }) => draining).map(({ name }) => name);
  const advice = (what: string, ...undo: string[]): string => `${what}. To undo that, run: ${typed(undo)}`;
  return [
    ...drained.map((name) => advice(`The worker ${name} was left drained`, 'workers', 'resume', name)),
    paused && advice('The queue default was left paused', 'queues', 'resume', 'default'),
    closed && advice('The queue default was left closed', 'queues', 'open', 'default'),
  ].filter((line) => typeof line === 'string');
}

async function introduce({ controllers, tokenFile, dataDir }: DevCluster, ended: Promise<unknown>): Promise<void> {
  const token = readFileSync(tokenFile, 'utf8').trim();
  console.log(`\nControllers: ${controllers.join(', ')}\nData and logs: ${dataDir}`);
  console.log(`Dashboard: ${signInLink(controllers, token)}`);
  // If the cluster does not answer, the first job says so.
  for (const line of await Promise.race([leftovers(controllers, token).catch(() => []), ended.then(() => [])]))
    console.log(`\n${line}`);
  console.log(`\n$ ${typed(firstJob)}`);
  const target = ['--controllers', controllers.join(), '--token-file', tokenFile];
  const job = spawn(process.execPath, [executable, ...firstJob.toSpliced(1, 0, ...target)], { stdio: 'inherit' });
  void ended.then(() => job.kill());
  const [code] = await once(job, 'exit');
  if (code !== 0) return;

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
