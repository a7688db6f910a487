import assert from 'node:assert/strict';
import { suite } from '../support/suite.js';
import { checks, violationsIn } from './checks.js';
import { urgentQueue, type Evidence } from './evidence.js';

const iso = (ms: number) => new Date(ms).toISOString();

/** Jobs 1 and 2 run in turn on a worker with one CPU. Job N is assigned at LSN 10 N, and at 100 N ms. */
function soundRun(): Evidence {
  const ids = ['1', '2'];
  const attemptOf = (id: string) => ({ id, attempt: 1, worker: 'w1', incarnation: 'i' });
  const ending = { exitCode: 0, signal: null, usage: { cpuMs: 0, maxRssBytes: 0 } };
  const events = ids.map((id) => ({
    ...({ type: 'job.assigned', state: 'starting', owner: 'o', queue: 'q', reason: null, exitCode: null } as const),
    ...attemptOf(id),
    lsn: 10 * +id,
    at: iso(100 * +id),
  }));
  return {
    workerCpus: 1,
    clockErrorMs: 0,
    submissions: ids.map((id) => ({ key: `k${id}`, id, exitCode: 0, retries: 0, outcome: 'confirmed' })),
    markers: ids.map((id) => ({
      ...{ key: `k${id}`, id, attempt: 1, exitCode: 0 },
      ...{ startMs: 100 * +id + 10, endMs: 100 * +id + 50 },
    })),
    ranks: [{ id: '1', attempt: 1, rank: 0, runs: 1, input: 'ab', output: 'ab', exitCode: 0 }],
    stretches: [{ reader: 'c1', fromLsn: 1, seen: events.map((event) => ({ event, atMs: Date.parse(event.at) })) }],
    outages: [{ lastLsn: 10, untilMs: 190 }],
    workerLosses: [],
    fullDisks: [],
    history: {
      entries: ids.flatMap((id) => [
        { type: 'jobAssign', lsn: 10 * +id, at: 0, assignments: [attemptOf(id)] },
        { type: 'jobFinish', lsn: 10 * +id + 1, at: 0, ...attemptOf(id), ...ending },
      ]),
      events,
      digest: 'd',
    },
    jobs: ids.map((id) => ({
      ...({ id, name: `k${id}`, queue: 'default', state: 'done', exitCode: 0, cpus: 1 } as const),
      attempts: [
        {
          attempt: 1,
          workers: ['w1'],
          reason: null,
          message: null,
          assignedAt: iso(100 * +id),
          finishedAt: iso(100 * +id + 60),
        },
      ],
    })),
    members: [{ id: 'c1', digest: 'd', fenced: null }],
    alarms: [],
  };
}

const flaws: Record<keyof typeof checks, Record<string, (run: Evidence) => unknown>> = {
  confirmedJobsExist: {
    'a missing job': (run) => run.jobs.pop(),
    'a missing task': (run) => (run.submissions[0]!.tasks = 1),
  },
  jobsEndTruly: {
    'a wrong exit code': (run) => (run.jobs[0]!.exitCode = 1),
    'a job that is done but never ran': (run) => run.markers.pop(),
    'a cancel that nobody asked for': (run) => (run.jobs[0]!.state = 'cancelled'),
    'an array that is done though a task failed': (run) => {
      run.jobs[0]!.array = { size: 1, range: '1', maxRunning: null };
      run.jobs.push({ ...run.jobs[1]!, id: '1_1', name: 'other', state: 'failed' });
    },
    'a confirmed cancel that was undone': (run) => (run.submissions[0]!.cancel = 'confirmed'),
  },
  attemptsRunOnce: { 'a second run': (run) => run.markers.push({ ...run.markers[0]! }) },
  onlySubmittedJobsRun: {
    'a rejected job': (run) => (run.submissions[0]!.outcome = 'rejected'),
    'a job that nobody submitted': (run) => run.submissions.pop(),
    'two jobs of one key': (run) => (run.jobs[1]!.name = 'k1'),
  },
  rerunsHaveCauses: {
    'a needless retry': (run) => run.jobs[0]!.attempts.push({ ...run.jobs[0]!.attempts[0]!, attempt: 2 }),
    "a loss long after its worker's": (run) => {
      run.workerLosses.push({ name: 'w1', fromMs: 0, untilMs: 50 });
      run.jobs[0]!.attempts[0]!.reason = 'worker-lost';
    },
    'a retry that the job did not have': (run) => {
      run.workerLosses.push({ name: 'w1', fromMs: 0, untilMs: 500 });
      run.jobs[0]!.attempts.unshift({ ...run.jobs[0]!.attempts[0]!, reason: 'worker-lost' });
    },
    'a failed launch on a sound worker': (run) => {
      run.markers.shift();
      run.jobs[0]!.attempts[0]!.reason = 'launch-failed';
    },
    'a failed launch that ran': (run) => {
      run.fullDisks.push({ name: 'w1', fromMs: 0, untilMs: 500 });
      run.jobs[0]!.attempts[0]!.reason = 'launch-failed';
    },
    'a preemption of an urgent job': (run) => {
      run.jobs[0]!.queue = urgentQueue;
      run.jobs[0]!.attempts[0]!.reason = 'preempted';
    },
  },
  stepsLoseNothing: {
    'a rank that ran twice': (run) => (run.ranks[0]!.runs = 2),
    'lost output': (run) => (run.ranks[0]!.output = 'a'),
    'repeated output': (run) => (run.ranks[0]!.output = 'abb'),
    'a rank that was stopped for nothing': (run) => (run.ranks[0]!.exitCode = null),
  },
  readersSeeTheHistory: {
    'an event that never committed': (run) => run.history.events.pop(),
    'an event at another LSN': (run) => (run.history.events[1] = { ...run.history.events[1]!, lsn: 21 }),
    'a gap': (run) => run.stretches[0]!.seen.shift(),
    'a repeat': (run) => run.stretches[0]!.seen.push(run.stretches[0]!.seen[1]!),
  },
  assignmentsFit: {
    'a slot freed by an end that never committed': (run) => run.history.entries.splice(1, 1),
    "a gang's other share, taken for free": (run) => {
      for (const entry of run.history.entries)
        if (entry.type === 'jobAssign') Object.assign(entry.assignments[0]!, { others: [{ worker: 'w2' }] });
    },
  },
  runsWereAssigned: {
    'a run with no assignment': (run) => (run.markers[0]!.attempt = 2),
    'a run before its assignment': (run) => (run.markers[1]!.startMs = 195),
  },
  runsFit: { 'an overlap': (run) => (run.markers[0]!.endMs = 220) },
  nothingHappensWithoutMajority: {
    'a start': (run) => (run.markers[1]!.startMs = 180),
    'an event': (run) => (run.stretches[0]!.seen[1]!.atMs = 180),
  },
  membersAgree: { 'another digest': (run) => (run.members[0]!.digest = 'e') },
  nobodyIsFenced: {
    'a fence': (run) => (run.members[0]!.fenced = 'its disk failed'),
    'a fence that has since healed': (run) => run.alarms.push('this controller is fenced'),
  },
};

suite('the checks of the soak', (test) => {
  test('a sound run has no violation', () => assert.deepEqual(violationsIn(soundRun()), []));

  for (const [name, check] of Object.entries(checks)) {
    for (const [flaw, plant] of Object.entries(flaws[name as keyof typeof checks])) {
      test(`${name} catches ${flaw}`, () => {
        const run = soundRun();
        plant(run);
        assert.notDeepEqual([...check(run)], []);
      });
    }
  }
});
