// A private Slurm with accounting, in namespaces that have only loopback and that end with the script. Needs root, and
// Debian's slurmctld, slurmd, slurmdbd, slurm-client, slurm-wlm-mysql-plugin, munge, mariadb-server-core and iproute2.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { chmodSync, mkdirSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { isolated } from '../../bench/isolation.js';
import { Sandbox } from './process-cluster.js';
import type { TestContext } from './suite.js';

const settings = (lines: Record<string, string | number>) =>
  Object.entries(lines)
    .map(([name, value]) => `${name}=${value}\n`)
    .join('');

function configure(home: string) {
  const [host] = hostname().split('.');
  const shared = { AuthInfo: `socket=${home}/munge`, SlurmUser: 'root' };
  const cluster = settings({
    ...shared,
    ClusterName: 'xce',
    SlurmctldHost: `${host}(127.0.0.1)`,
    StateSaveLocation: home,
    SlurmdSpoolDir: `${home}/%n`,
    SlurmctldPidFile: `${home}/slurmctld.pid`,
    SlurmdPidFile: `${home}/%n.pid`,
    AccountingStorageType: 'accounting_storage/slurmdbd',
    AccountingStorageHost: '127.0.0.1',
    AccountingStoragePass: `${home}/munge`,
    ProctrackType: 'proctrack/pgid',
    MailProg: '/bin/true',
    SelectType: 'select/cons_tres',
    SelectTypeParameters: 'CR_CPU_Memory',
    SlurmdParameters: 'config_overrides',
    SchedulerParameters: 'batch_sched_delay=0,sched_min_interval=0,sched_interval=1',
    NodeName: 'w[1-2] NodeHostname=w[1-2] NodeAddr=127.0.0.1,127.0.0.1 Port=7001,7002 CPUs=4 RealMemory=4096',
    PartitionName: 'main Nodes=w[1-2] State=UP',
  });
  const accounts = settings({
    ...shared,
    DbdHost: 'localhost',
    DbdAddr: '127.0.0.1',
    PidFile: `${home}/slurmdbd.pid`,
    StorageType: 'accounting_storage/mysql',
    StorageHost: '127.0.0.1',
  });
  const files = { 'slurm.conf': cluster, 'slurmdbd.conf': accounts, 'munge.key': randomBytes(128) };
  for (const [name, text] of Object.entries(files)) writeFileSync(join(home, name), text, { mode: 0o600 });
}

const startAndRun = `
set -e
PATH=$PATH:/usr/sbin
patiently() { for try in $(seq 1200); do "$@" >/dev/null 2>&1 && return; sleep 0.1; done; echo "gave up on $*" >&2; exit 1; }
is_idle() { [ "$(sinfo -h -o %T)" = idle ]; }
{
  munged --force --socket=$HOME/munge $(for kind in key pid seed log; do echo --$kind-file=$HOME/munge.$kind; done)
  database="--no-defaults --user=root --datadir=$HOME/database --tmpdir=$HOME --innodb-flush-log-at-trx-commit=0"
  mariadb-install-db $database
  mariadbd $database --skip-grant-tables --bind-address=127.0.0.1 --socket=$HOME/database.socket --pid-file=$HOME/database.pid &
  patiently test -S $HOME/database.socket
  slurmdbd -D &
  patiently sacctmgr list cluster
  slurmctld -D &
  for node in w1 w2; do mkdir $HOME/$node; slurmd -D -N $node & done
  patiently is_idle
} >&2
cd work
bash "$0"
`;

/** Runs a script with Slurm's own commands, on the nodes `w1` and `w2`, each of 4 CPUs, in the partition `main`. */
export function startOnRealSlurm(context: TestContext, script: string) {
  const sandbox = new Sandbox(context);
  chmodSync(sandbox.folder, 0o755);
  mkdirSync(join(sandbox.folder, 'work'));
  configure(sandbox.folder);
  const commandLine = isolated(['bash', '-c', startAndRun, script]);
  assert.equal(
    commandLine[0],
    'unshare',
    'Slurm is started only in namespaces of its own, which need root and iproute2',
  );
  return sandbox.spawn([...commandLine], { SLURM_CONF: join(sandbox.folder, 'slurm.conf') });
}
