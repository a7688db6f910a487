// Keyed submits through the real client and `sbatch`, of jobs that write their own markers.
import { execFile, execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { XceError, type Client } from '../../src/client/index.js';
import { hasEnded } from '../../src/protocol/job-states.js';
import type { JobSpec } from '../../src/protocol/jobs.js';
import { defaultQueue } from '../../src/protocol/queues.js';
import { linesOf } from '../process/witness.js';
import type { SimRandom } from '../sim/random.js';
import { builtExecutable } from '../support/built.js';
import type { Cluster } from './cluster.js';
import { urgentQueue, type Marker, type Rank, type Submission } from './evidence.js';
import { workers } from './network.js';

const meanPauseMs = 200;
const fillSlotsMs = 3000;
/** Beyond this the stream of submits pauses, so that a slow machine is not left with more than it can finish. */
const maxBacklog = 60;

/** Arguments: key, exit code, seconds to sleep, and a file to wait for. Bash tells the time and sleeps without a fork. */
const job = `#!/bin/bash
mark() { echo "$1 $key $XCE_JOB_ID $XCE_ATTEMPT $EPOCHREALTIME $2" >> "markers/$key"; }
pause() { read -t $1 <> silence; }
key=$1
trap 'mark end $?' EXIT
trap 'exit 143' TERM
mark start
pause $3
until [ -e "$4" ]; do pause 0.05; done
exit $2`;

const echo = ['sh', '-c', 'echo "$XCE_JOB_ID $XCE_ATTEMPT $XCE_RANK" >> ranks; exec cat'];

interface Order extends Pick<JobSpec, 'queue' | 'nodes' | 'cpus'> {
  seconds?: number;
  gate?: string;
  tasks?: number;
  cancelAfterMs?: number;
}

function isTransient(error: unknown): error is XceError {
  return error instanceof XceError && error.retriable;
}

export class Load {
  readonly submissions: Submission[] = [];
  private readonly echoes: Omit<Rank, 'runs'>[] = [];
  private readonly calls: Promise<void>[] = [];
  private readonly folder: string;
  private readonly markerFolder: string;
  private backlog = 0;

  /** The hasty client never retries, so that some submits are rejected and some stay unknown. */
  constructor(
    private readonly cluster: Cluster,
    private readonly clients: { patient: Client; hasty: Client },
    private readonly random: SimRandom,
  ) {
    this.folder = cluster.folder;
    this.markerFolder = join(this.folder, 'markers');
  }

  async open() {
    mkdirSync(this.markerFolder);
    execFileSync('mkfifo', [join(this.folder, 'silence')]);
    writeFileSync(join(this.folder, 'job.sh'), job);
    await this.clients.patient.createQueue(urgentQueue, { priority: 10, preempts: [defaultQueue] });
  }

  async run(untilMs: number) {
    const repeat = async (meanMs: number, act: () => unknown) => {
      for (; Date.now() < untilMs; await sleep(this.random.between(0, 2 * meanMs))) await act();
    };
    await Promise.all([
      repeat(meanPauseMs, () => this.backlog < maxBacklog && this.submitAny()),
      repeat(3000, () => this.sbatch()),
      repeat(1000, () => this.runStep()),
      repeat(1000, () => this.countBacklog()),
    ]);
  }

  /** Fills the slots with jobs that all end when the returned function is called, and queues more behind them. */
  async prepareBurst(slots: number) {
    const gate = this.newGate();
    const keys = Array.from({ length: slots + 2 }, () => this.submit(this.clients.patient, { gate }).key);
    const started = () => keys.filter((key) => existsSync(join(this.markerFolder, key))).length;
    // A step may hold a slot on each worker.
    const wanted = slots - workers.length - 1;
    for (const deadline = Date.now() + fillSlotsMs; started() < wanted && Date.now() < deadline;) await sleep(20);
    return () => writeFileSync(gate, '');
  }

  answered() {
    return Promise.all(this.calls);
  }

  markers() {
    return readdirSync(this.markerFolder).flatMap((file) => {
      const markers: Marker[] = [];
      for (const line of linesOf(join(this.markerFolder, file))) {
        const [word, key = '', id = '', number, seconds, exitCode] = line.split(' ');
        const [attempt, atMs] = [Number(number), Number(seconds) * 1000];
        const begun = markers.findLast((marker) => marker.id === id && marker.attempt === attempt);
        if (word === 'start') markers.push({ key, id, attempt, startMs: atMs });
        else if (begun) Object.assign(begun, { endMs: atMs, exitCode: Number(exitCode) });
      }
      return markers;
    });
  }

  ranks(): Rank[] {
    const starts = linesOf(join(this.folder, 'ranks'));
    return this.echoes.map((each) => ({
      ...each,
      runs: starts.filter((line) => line === `${each.id} ${each.attempt} ${each.rank}`).length,
    }));
  }

  private async countBacklog() {
    const { queues } = await this.clients.patient.listQueues();
    this.backlog = queues.reduce((sum, { pending }) => sum + pending, 0);
  }

  private submitAny() {
    const { random, clients } = this;
    const sometimes = <Value>(chance: number, value: Value) => (random.chance(chance) ? value : undefined);
    this.backlog++;
    this.submit(random.chance(0.2) ? clients.hasty : clients.patient, {
      seconds: random.between(0.01, 0.25),
      cpus: sometimes(0.1, 2),
      nodes: sometimes(0.08, workers.length),
      tasks: sometimes(0.08, 1 + random.below(5)),
      queue: sometimes(0.08, urgentQueue),
      cancelAfterMs: sometimes(0.08, random.below(200)),
    });
  }

  private newGate() {
    return join(this.folder, `gate-${this.submissions.length}`);
  }

  private record(prefix: string, tasks?: number) {
    const { random } = this;
    const exitCode = random.chance(0.15) ? 1 + random.below(100) : 0;
    const key = `${prefix}-${this.submissions.length + 1}`;
    const submission: Submission = { key, exitCode, retries: 0, tasks, outcome: 'unknown' };
    this.submissions.push(submission);
    return submission;
  }

  private submit(client: Client, { seconds = 0, gate = '.', tasks, cancelAfterMs, ...size }: Order) {
    const submission = this.record('job', tasks);
    const { key, exitCode } = submission;
    // Only a job that would succeed may be retried, so that a retry always means a lost attempt.
    const retries = (submission.retries = exitCode === 0 && this.random.chance(0.5) ? 2 : 0);
    const command = ['bash', 'job.sh', key, `${exitCode}`, seconds.toFixed(2), gate];
    const array = tasks === undefined ? undefined : { range: `1-${tasks}` };
    const converse = async () => {
      const { id } = await client.submit({ command, name: key, cwd: this.folder, retries, array, ...size }, { key });
      Object.assign(submission, { id, outcome: 'confirmed' });
      if (cancelAfterMs === undefined) return;
      await sleep(cancelAfterMs);
      submission.cancel = 'asked';
      if ((await client.cancel(id)).state === 'cancelled') submission.cancel = 'confirmed';
    };
    const answered = converse().catch((error) => {
      if (!isTransient(error)) throw error;
      if (submission.id === undefined) submission.outcome = error.outcome;
    });
    this.calls.push(answered);
    return { key, id: answered.then(() => submission.id) };
  }

  /** It goes on until its answer is certain, so any failure of it ends the soak. */
  private async sbatch() {
    const submission = this.record('sbatch');
    const { key, exitCode } = submission;
    const args = ['--parsable', `--job-name=${key}`, '--output=/dev/null', 'job.sh', key, `${exitCode}`, '0.1', '.'];
    const env = { ...this.cluster.env, XCE_CONTROLLERS: this.cluster.addresses.join() };
    const { stdout } = await promisify(execFile)(process.execPath, [builtExecutable(), 'slurm', 'sbatch', ...args], {
      cwd: this.folder,
      env,
    });
    Object.assign(submission, { id: stdout.trim(), outcome: 'confirmed' });
  }

  /** A gang, with a rank on each worker that echoes a slow stream of input through a fault or two. */
  private async runStep() {
    const { patient } = this.clients;
    const gate = this.newGate();
    const id = await this.submit(patient, { gate, nodes: workers.length, queue: urgentQueue }).id;
    try {
      let job;
      do job = id === undefined ? undefined : await patient.call('awaitJob', { id, waitMs: 100 });
      while (job && job.state !== 'running' && !hasEnded(job.state));
      if (job?.state === 'running') await this.echoThrough(job.id, job.attempt);
    } catch (error) {
      // The attempt was lost before the step began.
      if (!(error instanceof XceError && ['conflict', 'invalid'].includes(error.code))) throw error;
    } finally {
      writeFileSync(gate, '');
    }
  }

  private async echoThrough(id: string, attempt: number) {
    const lines = Array.from({ length: 20 + this.random.below(60) }, (_, index) => `${index} ${this.random.id()}\n`);
    async function* input() {
      for (const line of lines) yield await sleep(50, Buffer.from(line));
    }
    const outputs = workers.map(() => '');
    const step = await this.clients.patient.run(id, {
      command: echo,
      input: input(),
      onOutput: (bytes, rank) => (outputs[rank] += Buffer.from(bytes).toString()),
    });
    for (const { rank, exitCode } of await step.ended)
      this.echoes.push({ id, attempt, rank, exitCode, input: lines.join(''), output: outputs[rank]! });
  }
}
