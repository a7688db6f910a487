// Keyed submits through the real client, of jobs that write their own markers.
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { XceError, type Client } from '../../src/client/index.js';
import type { SimRandom } from '../sim/random.js';
import type { Marker, Submission } from './evidence.js';

const meanPauseMs = 80;
const fillSlotsMs = 3000;

/** Arguments: key, exit code, seconds to sleep, and a file to wait for. Bash can tell the time without a fork. */
const job = `
mark() { echo "$1 $key $XCE_JOB_ID $XCE_ATTEMPT $EPOCHREALTIME $2" >> "markers/$key"; }
key=$1
trap 'mark end $?' EXIT
trap 'exit 143' TERM
mark start
sleep $3
until [ -e "$4" ] || ((SECONDS > 20)); do sleep 0.03; done
exit $2`;

export class Load {
  readonly submissions: Submission[] = [];
  private readonly calls: Promise<void>[] = [];
  private readonly markerFolder: string;

  /** The hasty client never retries, so that some submits are rejected and some stay unknown. */
  constructor(
    private readonly folder: string,
    private readonly clients: { patient: Client; hasty: Client },
    private readonly random: SimRandom,
  ) {
    mkdirSync((this.markerFolder = join(folder, 'markers')));
  }

  async run(untilMs: number) {
    const { random, clients } = this;
    while (Date.now() < untilMs) {
      const client = random.chance(0.2) ? clients.hasty : clients.patient;
      this.submit(client, random.between(0.01, 0.25), '.', random.chance(0.08) ? random.below(200) : undefined);
      await sleep(random.between(0, 2 * meanPauseMs));
    }
  }

  /** Fills the slots with jobs that all end when the returned function is called, and queues more behind them. */
  async prepareBurst(slots: number) {
    const gate = join(this.folder, `gate-${this.submissions.length}`);
    const keys = Array.from({ length: slots + 2 }, () => this.submit(this.clients.patient, 0, gate));
    const started = () => keys.filter((key) => existsSync(join(this.markerFolder, key))).length;
    for (const deadline = Date.now() + fillSlotsMs; started() < slots - 2 && Date.now() < deadline;) await sleep(20);
    return () => writeFileSync(gate, '');
  }

  answered() {
    return Promise.all(this.calls);
  }

  markers() {
    return readdirSync(this.markerFolder).flatMap((file) => {
      const markers: Marker[] = [];
      for (const line of readFileSync(join(this.markerFolder, file), 'utf8').split('\n')) {
        const [word, key = '', id = '', number, seconds, exitCode] = line.split(' ');
        const [attempt, atMs] = [Number(number), Number(seconds) * 1000];
        const begun = markers.findLast((marker) => marker.id === id && marker.attempt === attempt);
        if (word === 'start') markers.push({ key, id, attempt, startMs: atMs });
        else if (begun) Object.assign(begun, { endMs: atMs, exitCode: Number(exitCode) });
      }
      return markers;
    });
  }

  private submit(client: Client, seconds: number, gate: string, cancelAfterMs?: number) {
    const { random } = this;
    const key = `job-${this.submissions.length + 1}`;
    const exitCode = random.chance(0.15) ? 1 + random.below(100) : 0;
    // Only a job that would succeed may be retried, so that a second attempt always means a lost first one.
    const retries = exitCode === 0 && random.chance(0.5) ? 2 : 0;
    const submission: Submission = { key, exitCode, retries, outcome: 'unknown' };
    const command = ['bash', '-c', job, 'job', key, `${exitCode}`, seconds.toFixed(2), gate];
    const cpus = gate === '.' && random.chance(0.1) ? 2 : 1;
    const converse = async () => {
      const { id } = await client.submit({ command, name: key, cwd: this.folder, cpus, retries }, { key });
      Object.assign(submission, { id, outcome: 'confirmed' });
      if (cancelAfterMs === undefined) return;
      await sleep(cancelAfterMs);
      submission.cancel = 'asked';
      if ((await client.cancel(id)).state === 'cancelled') submission.cancel = 'confirmed';
    };
    this.submissions.push(submission);
    this.calls.push(
      converse().catch((error) => {
        if (!(error instanceof XceError && error.retriable)) throw error;
        if (submission.id === undefined) submission.outcome = error.outcome;
      }),
    );
    return key;
  }
}
