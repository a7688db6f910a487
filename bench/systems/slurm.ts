import { execFile, execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { chmodSync, existsSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { reservePorts } from '../../scripts/free-ports.js';
import type { CommandLine } from '../isolation.js';
import type { Trial } from '../trial.js';
import { until } from '../until.js';
import { Daemon } from './daemon.js';
import type { Peer } from './peer.js';

export const slurm: Peer = {
  name: 'Slurm',
  programs: ['slurmctld', 'slurmd', 'sbatch', 'srun', 'squeue', 'sinfo', 'munged'],
  needsIsolation: true,
  needsRoot: true,
  // Slurm's client commands look for a configuration in DNS even to print their version.
  version: () => execFileSync('slurmctld', ['-V'], { encoding: 'utf8' }),
};

/** As its guide to high throughput advises: no accounting, no cgroups, quiet logs and no scheduling delay. */
function configuration(folder: string, firstPort: number, cpus: number): string {
  const [host] = hostname().split('.');
  return [
    'ClusterName=bench',
    `SlurmctldHost=${host}(127.0.0.1)`,
    `SlurmctldPort=${firstPort}`,
    `SlurmdPort=${firstPort + 1}`,
    `AuthInfo=socket=${folder}/munge`,
    'SlurmUser=root',
    `StateSaveLocation=${folder}/state`,
    `SlurmdSpoolDir=${folder}/spool`,
    `SlurmctldPidFile=${folder}/slurmctld.pid`,
    `SlurmdPidFile=${folder}/slurmd.pid`,
    'SlurmctldDebug=error',
    'SlurmdDebug=error',
    'ProctrackType=proctrack/pgid',
    'TaskPlugin=task/none',
    'MpiDefault=none',
    'MailProg=/bin/true',
    'SelectType=select/cons_tres',
    'SelectTypeParameters=CR_CPU',
    'SlurmdParameters=config_overrides',
    'SchedulerParameters=batch_sched_delay=0,sched_min_interval=0',
    'ReturnToService=2',
    'MaxJobCount=20000',
    `NodeName=node NodeHostname=${host} NodeAddr=127.0.0.1 CPUs=${cpus}`,
    'PartitionName=all Nodes=node Default=YES State=UP',
    '',
  ].join('\n');
}

/** One controller and one node. */
export class SlurmCluster implements AsyncDisposable {
  private readonly daemons: Daemon[] = [];
  readonly env: NodeJS.ProcessEnv;

  private constructor(private readonly folder: string) {
    this.env = { PATH: process.env.PATH, SLURM_CONF: join(folder, 'slurm.conf') };
  }

  static async start(trial: Trial, cpus: number): Promise<SlurmCluster> {
    const folder = trial.newFolder('slurm');
    chmodSync(folder, 0o755);
    for (const name of ['state', 'spool']) mkdirSync(join(folder, name));
    writeFileSync(join(folder, 'slurm.conf'), configuration(folder, await reservePorts(), cpus));
    writeFileSync(join(folder, 'munge.key'), randomBytes(1024), { mode: 0o600 });

    const cluster = new SlurmCluster(folder);
    const files = ['key', 'pid', 'seed'].map((kind) => `--${kind}-file=${folder}/munge.${kind}`);
    cluster.startDaemon(['munged', '--foreground', '--force', `--socket=${folder}/munge`, ...files]);
    await until('munged to listen', () => existsSync(join(folder, 'munge')));
    cluster.startDaemon(['slurmctld', '-D']);
    cluster.startDaemon(['slurmd', '-D', '-N', 'node']);
    await until("Slurm's node", async () => (await cluster.lines('sinfo', '-h', '-o', '%T')).join() === 'idle');
    return cluster;
  }

  /** As one array, which is Slurm's quickest way. Resolves once all have succeeded. */
  async runJobs(count: number): Promise<void> {
    await this.lines('sbatch', '--quiet', '--output=/dev/null', `--array=1-${count}`, '--wrap=exec /bin/true');
    await until("Slurm's jobs", async () => (await this.lines('squeue', '-h')).length === 0, { everyMs: 100 });
    const failed = await this.lines('squeue', '-h', '--states=FAILED,CANCELLED,NODE_FAIL');
    if (failed.length > 0) throw new Error(`Slurm did not complete a job: ${failed[0]}`);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.all(this.daemons.map((daemon) => daemon.end()));
    rmSync(this.folder, { recursive: true, maxRetries: 10 });
  }

  private startDaemon(commandLine: CommandLine): void {
    this.daemons.push(new Daemon(commandLine, join(this.folder, `${commandLine[0]}.log`), this.env).start());
  }

  private async lines(program: string, ...args: string[]): Promise<string[]> {
    const { stdout } = await promisify(execFile)(program, args, { env: this.env, cwd: this.folder });
    return stdout.split('\n').filter(Boolean);
  }
}
