// `npm run demo`: checksums 200 files as jobs, kills the leader midway, and checks that each job ran exactly once.
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect, type Client } from '../src/client/index.js';
import { messageOf } from '../src/protocol/errors.js';
import type { Status } from '../src/protocol/status.js';
import { startDev, type DevCluster } from './dev-process.js';
import { reservePorts } from './free-ports.js';

const jobCount = 200;
const submitters = 8;
const deadlineMs = 120_000;
/** Every run appends a line to the ledger, so a second run cannot hide. The pause keeps jobs running at the kill. */
const checksum = 'echo "$XCE_JOB_ID $(cksum "$1")" | tee -a ledger; sleep 0.05';

const folder = mkdtempSync(join(tmpdir(), 'xce-demo-'));
const files = Array.from({ length: jobCount }, (_, index) => `file-${index + 1}`);
const pids = new Map<string, number>();

function say(text: string): void {
  console.log(`${(performance.now() / 1000).toFixed(2).padStart(6)} s  ${text}`);
}

/** Asks every controller for its own view until one satisfies `wanted`. */
async function awaitStatus(cluster: DevCluster, token: string, wanted: (status: Status) => boolean): Promise<Status> {
  for (; ; await sleep(20)) {
    for (const address of cluster.controllers) {
      const status = await fetch(`http://${address}/v1/status`, { headers: { authorization: `Bearer ${token}` } })
        .then((answer) => (answer.ok ? (answer.json() as Promise<Status>) : undefined))
        .catch(() => undefined);
      if (status && wanted(status)) return status;
    }
  }
}

async function killLeader(cluster: DevCluster, token: string): Promise<void> {
  const old = await awaitStatus(cluster, token, ({ role }) => role === 'leader');
  const pid = pids.get(old.id);
  if (pid === undefined) throw new Error(`xce dev never named the pid of ${old.id}`);
  process.kill(pid, 'SIGKILL');
  const killedAt = performance.now();
  say(`killed the leader, ${old.id} (term ${old.term}), with SIGKILL`);
  const next = await awaitStatus(
    cluster,
    token,
    ({ role, term, ready }) => role === 'leader' && term > old.term && ready,
  );
  say(`${next.id} leads in term ${next.term}, ${Math.round(performance.now() - killedAt)} ms after the kill`);
  await awaitStatus(cluster, token, ({ id, appliedLsn }) => id === old.id && appliedLsn >= next.committedLsn);
  say(`${old.id} is back, and has caught up`);
}

/** Returns the file of each confirmed job, by id. */
async function runJobs(xce: Client, midway: () => void): Promise<Map<string, string>> {
  const confirmed = new Map<string, string>();
  const waiting = [...files];
  let ended = 0;
  async function submitter(): Promise<void> {
    for (let file; (file = waiting.shift());) {
      const { id } = await xce.submit({ command: ['sh', '-c', checksum, 'sh', file], cwd: folder, name: file });
      if (confirmed.set(id, file).size === jobCount / 2) midway();
      const job = await xce.wait(id);
      if (job.state !== 'done') throw new Error(`job ${id} ended ${job.state} (${job.reason})`);
      if (++ended % 25 === 0) say(`${confirmed.size} confirmed, ${ended} done`);
    }
  }
  await Promise.all(Array.from({ length: submitters }, submitter));
  return confirmed;
}

function checkLedger(confirmed: Map<string, string>): void {
  const sums = execFileSync('cksum', files, { cwd: folder, encoding: 'utf8' }).split('\n');
  const ledger = readFileSync(join(folder, 'ledger'), 'utf8').trimEnd().split('\n');
  for (const [id, file] of confirmed) {
    const runs = ledger.filter((line) => line === `${id} ${sums[files.indexOf(file)]}`).length;
    if (runs !== 1) throw new Error(`job ${id} wrote the checksum of ${file} ${runs} times`);
  }
  if (confirmed.size !== jobCount || ledger.length !== jobCount) {
    throw new Error(`${jobCount} submits gave ${confirmed.size} jobs and ${ledger.length} runs`);
  }
  say(`OK: each of the ${confirmed.size} confirmed jobs ran exactly once, and wrote the right checksum`);
}

async function demonstrate(cluster: DevCluster | undefined): Promise<void> {
  if (!cluster) throw new Error('the cluster did not start');
  for (const file of files) writeFileSync(join(folder, file), randomBytes(64 * 1024));
  const token = readFileSync(cluster.tokenFile, 'utf8').trim();
  const xce = await connect({ controllers: cluster.controllers, token });
  let midway!: () => void;
  const failover = new Promise<void>((resolve) => (midway = resolve)).then(() => killLeader(cluster, token));
  say(`submitting ${jobCount} jobs`);
  const [confirmed] = await Promise.all([runJobs(xce, midway), failover]);
  checkLedger(confirmed);
}

process.env.XDG_STATE_HOME = folder;
const dev = startDev(['--port', String(await reservePorts()), '--cpus', '4'], ({ msg, child, childPid }) => {
  if (child && childPid) pids.set(child, childPid);
  say(`dev: ${msg}`);
});
try {
  await Promise.race([
    dev.ready.then(demonstrate),
    dev.exitCode.then(() => Promise.reject(new Error('the cluster was stopped'))),
    sleep(deadlineMs).then(() => Promise.reject(new Error(`not finished after ${deadlineMs / 1000} s`))),
  ]);
} catch (error) {
  say(`FAILED: ${messageOf(error)}`);
  process.exitCode = 1;
}
await dev.stop();
rmSync(folder, { recursive: true, force: true });
process.exit();
