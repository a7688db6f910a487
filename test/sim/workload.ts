// Clients that submit, read, change and watch, and hold every answer against what they were told before.
import { isDeepStrictEqual } from 'node:util';
import type { JobSpec } from '../../src/protocol/jobs.js';
import type { Result } from '../../src/protocol/result.js';
import { describeJob } from '../../src/state/job-views.js';
import type { History } from './checkers/history.js';
import { checkOutcomes, endedStates, type Submission } from './checkers/outcomes.js';
import type { Report } from './checkers/report.js';
import { SimClient } from './client.js';
import type { SimCluster } from './cluster.js';
import type { Pending } from './node.js';
import { LabPolicy } from './policy.js';
import type { SimRandom } from './random.js';
import { runStep } from './step-caller.js';

export class Workload {
  /** By key, which is also the job's name. */
  readonly submissions = new Map<string, Submission>();
  private readonly calls: Pending<unknown>[] = [];
  private readonly clients: SimClient[];
  private readonly policy = new LabPolicy();
  private readonly steps: ReturnType<typeof runStep>[] = [];
  private cursor = 1;
  private isWatching = false;

  constructor(
    private readonly cluster: SimCluster,
    private readonly random: SimRandom,
    private readonly history: History,
    private readonly report: Report,
    private readonly hasLostTime: () => boolean,
  ) {
    this.clients = [0, 1, 2].map(() => new SimClient(cluster));
    for (const client of this.clients) {
      client.onTry = (_key, result) =>
        report.count(`answer ${result ? (result.ok ? 'ok' : result.error.code) : 'none'}`);
    }
  }

  get isAnswered() {
    return this.calls.every(({ result }) => result) && this.steps.every(({ callers }) => callers === 0);
  }

  act() {
    const { random } = this;
    this.policy.setUp(this.client);
    if (random.chance(0.3)) this.steer();
    const confirmed = [...this.submissions.values()].filter(({ id }) => id !== undefined);
    const roll = confirmed.length > 0 ? random.below(100) : 0;
    const target = random.pick(confirmed.slice(-8));
    if (roll < 45) this.submit();
    else if (roll < 50) this.repeat(random.pick(confirmed));
    else if (roll < 64) this.read(target);
    else if (roll < 69) this.retry(target);
    else if (roll < 72) this.update(target);
    else if (roll < 80) this.cancel(target);
    else if (roll < 86) this.track(this.client.call(random.pick(['hold', 'release']), { id: target.id! }));
    else if (roll < 89)
      this.track(
        this.client.call(
          random.pick(['pauseQueue', 'closeQueue', 'resumeQueue', 'openQueue', 'resumeQueue', 'openQueue']),
          { name: 'default' },
        ),
      );
    else this.watch();
  }

  /** A few are tried only once, so that a rejection stands as the last word. */
  submit() {
    const { random, report, history } = this;
    const key = `job-${this.submissions.size}`;
    const exitCode = random.chance(0.25) ? 1 + random.below(9) : 0;
    const earlier = [...this.submissions.values()].findLast(({ id }) => id !== undefined)?.id;
    const spec: JobSpec = {
      name: key,
      command: ['sleep', String(random.pick([0, 0, 5, 5, 40, 40, 40, 300, 300, 2000])), String(exitCode)],
      cpus: random.pick([1, 1, 1, 2]),
      retries: random.pick([0, 0, 1, 2]),
      ...(random.chance(0.15) && { array: { range: random.pick(['1-3', '0,5']), maxRunning: random.pick([1, 9]) } }),
      ...(random.chance(0.2) &&
        earlier && { [random.pick(['afterOk', 'afterOk', 'afterFail', 'afterAny'])]: [earlier] }),
      ...(random.chance(0.2) && { gpus: random.pick([1, 2]) }),
      ...(random.chance(0.2) && { priority: 1 }),
      ...(random.chance(0.15) && { timeLimitMs: random.pick([100, 1000]) }),
      ...(random.chance(0.3) && { env: { PADDING: 'x'.repeat(random.chance(0.05) ? 150_000 : 500), SEED: key } }),
      ...(random.chance(0.3) && { cwd: random.chance(0.1) ? '/nowhere' : '/shared' }),
      ...this.policy.wishes(random, new Set(this.cluster.workers.map(({ name }) => name)).size, exitCode),
    };
    const submission: Submission = { spec, exitCode, retryCalls: 0, shortestLimitMs: spec.timeLimitMs ?? Infinity };
    submission.mayMove = history.entries.some(({ fields }) => fields.type === 'clusterUpgrade');
    this.submissions.set(key, submission);
    const isSingle = random.chance(0.2);
    const pending = this.client.call('submit', spec, { key, tries: isSingle ? 1 : Infinity });
    const onReply = (result: Result<{ id: string; lsn: number }>) => {
      if (!result.ok) return void (submission.isRejected = isSingle && result.error.outcome === 'rejected');
      submission.id = result.value.id;
      report.require(
        history.entries[result.value.lsn - 1]?.fields.key === key,
        `${key} was confirmed before it committed`,
      );
    };
    if (isSingle) pending.onReply = onReply;
    else this.track(pending, onReply);
  }

  /** Undoes what keeps jobs from running, and says whether all have ended. */
  unblock() {
    const { cluster } = this;
    const { queues } = cluster.do('listQueues', {});
    const sum = (field: 'pending' | 'running') => queues.reduce((total, queue) => total + queue[field], 0);
    const [pending, running] = [sum('pending'), sum('running')];
    if (queues.some(({ paused }) => paused)) cluster.do('resumeQueue', { name: 'default' });
    if (running === 0)
      for (const { id, reason } of cluster.do('listJobs', { limit: 1000 }).jobs)
        if (reason === 'held') cluster.do('release', { id });
    cluster.advance(300);
    return pending + running === 0;
  }

  checkFinal() {
    const { cluster, history, report, submissions } = this;
    checkOutcomes({ cluster, history, report, submissions });
  }

  private get client() {
    return this.random.pick(this.clients);
  }

  private track<Value>(pending: Pending<Value>, onReply?: (result: Result<Value>) => void) {
    pending.onReply = onReply;
    this.calls.push(pending as Pending<unknown>);
  }

  private repeat({ id, spec }: Submission) {
    const key = spec.name!;
    this.track(this.client.call('submit', spec, { key }), (result) => {
      const isSame = result.ok && result.value.id === id;
      this.report.require(isSame || this.hasLostTime(), `a repeat of ${key} was not answered with job ${id}`);
    });
  }

  private read(submission: Submission) {
    const { id = '', isKnownEnded, spec } = submission;
    this.track(this.client.call('getJob', { id }), (result) => {
      if (!result.ok) return this.report.require(this.history.hasPurged(id), `a read missed the confirmed job ${id}`);
      this.report.require(isDeepStrictEqual(result.value.env, spec.env), `job ${id} has another environment`);
      const hasEnded = endedStates.includes(result.value.state);
      const mayBeRevived = submission.retryCalls > 0 || (spec.afterOk ?? spec.afterFail ?? spec.afterAny) !== undefined;
      this.report.require(hasEnded || !isKnownEnded || mayBeRevived, `a read missed the end of job ${id}`);
      submission.isKnownEnded ||= hasEnded;
    });
  }

  private cancel(submission: Submission) {
    submission.mayBeCancelled = true;
    this.track(this.client.call('cancel', { id: submission.id! }), ({ ok }) => (submission.isKnownEnded ||= ok));
  }

  /** Does something to a job or task that runs, by what some controller has applied. */
  private steer() {
    const { random, cluster, client, report } = this;
    const node = random.pick(cluster.nodes);
    const state = node.isUp ? node.controller.state : undefined;
    const ids = [...(state?.index.workers.values() ?? [])].flatMap(({ attempts }) => [...attempts.keys()]);
    if (!state || ids.length === 0) return;
    const job = describeJob(state, state.job(random.pick(ids))!);
    const act = random.pick(['signal', 'requeue', 'step', 'step'] as const);
    if (act === 'step') this.steps.push(runStep(client, report, job, random.pick([0, 30, 400])));
    else if (act === 'signal') this.track(client.call('signal', { id: job.id, signal: 'SIGUSR1' }));
    else {
      this.submissions.get(job.name)!.mayBeRequeued = true;
      this.track(client.call('requeue', { id: job.id }));
    }
  }

  private retry(submission: Submission) {
    submission.retryCalls++;
    this.track(this.client.call('retry', { id: submission.id! }), ({ ok }) => ok && this.report.count('retries'));
  }

  private update(submission: Submission) {
    const timeLimitMs = this.random.pick([null, 100, 1000]);
    submission.shortestLimitMs = Math.min(submission.shortestLimitMs, timeLimitMs ?? Infinity);
    this.track(this.client.call('update', { id: submission.id!, timeLimitMs, priority: this.random.below(3) }));
  }

  private watch() {
    if (this.isWatching) return;
    this.isWatching = true;
    const from = this.cursor;
    this.track(this.client.call('listEvents', { from, waitMs: 300 }, { stale: this.random.chance(0.5) }), (result) => {
      this.isWatching = false;
      if (!result.ok) return void (this.cursor = this.history.lastLsn + 1);
      const isCommitted = result.value.events.every(({ lsn }) => lsn >= from && lsn <= this.history.lastLsn);
      this.report.require(isCommitted, 'a watcher was told something twice, or before it committed');
      this.cursor = result.value.next;
    });
  }
}
