// What must hold after a soak. Each check yields its violations, and uses none of the product's logic.
import { isDeepStrictEqual } from 'node:util';
import type { JobEvent } from '../../src/protocol/events.js';
import { urgentQueue, type Attempt, type Evidence, type Spell } from './evidence.js';

type Check = (evidence: Evidence) => Iterable<string>;

const nameOf = ({ id, attempt }: { id: string; attempt: number }) => `${id}.${attempt}`;

const arrayOf = (id: string) => id.split('_')[0]!;

function indexBy<T>(items: T[], keyOf: (item: T) => string) {
  return new Map(items.map((item) => [keyOf(item), item]));
}

function assignmentsOf({ history }: Evidence) {
  const assigned = history.events.filter((event): event is JobEvent => event.type === 'job.assigned');
  return indexBy(assigned, nameOf);
}

function overlaps({ clockErrorMs }: Evidence, spells: Spell[], { workers, assignedAt, finishedAt }: Attempt) {
  const [beganMs, endedMs] = [Date.parse(assignedAt) - clockErrorMs, Date.parse(finishedAt!) + clockErrorMs];
  return spells.some(({ name, fromMs, untilMs }) => workers.includes(name) && beganMs <= untilMs && endedMs >= fromMs);
}

/** An attempt that was being stopped when its worker was lost keeps the earlier reason. */
function wasLost({ history }: Evidence) {
  const losses = history.entries.filter((entry) => entry.type === 'workerLost');
  return ({ reason, workers, assignedAt, finishedAt }: Attempt) =>
    reason === 'worker-lost' ||
    losses.some(
      ({ worker, at }) => worker === workers[0] && at >= Date.parse(assignedAt) && at <= Date.parse(finishedAt!),
    );
}

function* confirmedJobsExist({ submissions, jobs }: Evidence) {
  const byId = indexBy(jobs, ({ id }) => id);
  for (const { key, id, outcome, tasks = 0 } of submissions) {
    if (outcome !== 'confirmed') continue;
    for (const each of [id!, ...Array.from({ length: tasks }, (_, index) => `${id}_${index + 1}`)])
      if (byId.get(each)?.name !== key) yield `${key} was confirmed with job ${each}, which is gone`;
  }
}

function* jobsEndTruly({ submissions, jobs, markers }: Evidence) {
  const [byKey, runs] = [indexBy(submissions, ({ key }) => key), indexBy(markers, nameOf)];
  for (const { id, name, state, exitCode, attempts, array } of jobs) {
    const [asked, last] = [byKey.get(name), attempts.at(-1)];
    if (!asked || (state === 'cancelled' && asked.cancel)) continue;
    if (asked.cancel === 'confirmed' && id === asked.id) yield `job ${id} was confirmed as cancelled, and is ${state}`;
    if (array) {
      const areDone = jobs.every((task) => !task.id.startsWith(`${id}_`) || task.state === 'done');
      if (state !== (areDone ? 'done' : 'failed')) yield `array ${id} is ${state}, unlike its tasks`;
      continue;
    }
    const losses = attempts.filter(({ reason }) => reason === 'worker-lost').length;
    if (state === 'failed' && last?.reason === 'worker-lost' && losses > asked.retries) continue;
    const trueCode = last && runs.get(nameOf({ id, attempt: last.attempt }))?.exitCode;
    if (trueCode !== asked.exitCode || exitCode !== trueCode || state !== (trueCode === 0 ? 'done' : 'failed')) {
      yield `job ${id} is ${state} with ${exitCode}; it was to exit with ${asked.exitCode}, and wrote ${trueCode}`;
    }
  }
}

function* attemptsRunOnce({ markers }: Evidence) {
  const runs = indexBy(markers, nameOf);
  for (const marker of markers) if (runs.get(nameOf(marker)) !== marker) yield `attempt ${nameOf(marker)} ran twice`;
}

function* onlySubmittedJobsRun({ submissions, jobs, markers }: Evidence) {
  const byKey = indexBy(submissions, ({ key }) => key);
  const idOfKey = new Map<string, string>();
  for (const { key, id: task } of [...jobs.map(({ name, id }) => ({ key: name, id })), ...markers]) {
    const id = arrayOf(task);
    const outcome = byKey.get(key)?.outcome ?? 'never submitted';
    if (outcome !== 'confirmed' && outcome !== 'unknown') yield `${key} was ${outcome}, and became job ${id}`;
    if ((idOfKey.get(key) ?? id) !== id) yield `${key} became both job ${idOfKey.get(key)} and job ${id}`;
    idOfKey.set(key, id);
  }
}

function* rerunsHaveCauses(evidence: Evidence) {
  const { jobs, markers, submissions, workerLosses, fullDisks } = evidence;
  const [byKey, runs] = [indexBy(submissions, ({ key }) => key), indexBy(markers, nameOf)];
  for (const { id, name: key, queue, attempts } of jobs) {
    let retries = byKey.get(key)?.retries ?? 0;
    for (const each of attempts) {
      const [name, isLast] = [nameOf({ id, ...each }), each === attempts.at(-1)];
      if (each.reason === 'worker-lost') {
        if (!overlaps(evidence, workerLosses, each)) yield `attempt ${name} was lost, though its workers were not`;
        if (!isLast && retries-- <= 0) yield `attempt ${name} was retried with no retry left`;
      } else if (each.reason === 'launch-failed') {
        if (!overlaps(evidence, fullDisks, each))
          yield `attempt ${name} could not be launched on a sound worker: ${each.message}`;
        if (runs.has(name)) yield `attempt ${name} ran, though its launch is said to have failed`;
      } else if (each.reason === 'preempted') {
        if (queue === urgentQueue) yield `attempt ${name} was preempted, though no queue preempts its own`;
      } else if (!isLast) yield `attempt ${name} was retried after ${each.reason ?? 'its success'}`;
    }
  }
}

function* stepsLoseNothing(evidence: Evidence) {
  const byId = indexBy(evidence.jobs, ({ id }) => id);
  for (const { id, attempt, rank, runs, input, output, exitCode } of evidence.ranks) {
    const name = `rank ${rank} of ${id}.${attempt}`;
    const home = byId.get(id)!.attempts.find((each) => each.attempt === attempt)!;
    if (runs > 1) yield `${name} ran ${runs} times`;
    if (!(exitCode === 0 ? input === output : input.startsWith(output))) yield `${name} did not echo its input`;
    if (exitCode !== 0 && !overlaps(evidence, [...evidence.workerLosses, ...evidence.fullDisks], home))
      yield `${name} ended with ${exitCode} on sound workers`;
  }
}

function* readersSeeTheHistory({ stretches, history }: Evidence) {
  for (const { reader, fromLsn, seen } of stretches) {
    const due = history.events.filter(({ lsn }) => lsn >= fromLsn);
    const index = seen.findIndex(({ event }, at) => !isDeepStrictEqual(event, due[at]));
    if (index < 0) continue;
    yield `${reader} was told ${JSON.stringify(seen[index]!.event)} where the history has ${JSON.stringify(due[index])}`;
  }
}

function* assignmentsFit(evidence: Evidence) {
  const { history, jobs, workerCpus } = evidence;
  const [byId, assignments] = [indexBy(jobs, ({ id }) => id), assignmentsOf(evidence)];
  let held: { name: string; worker: string; cpus: number }[] = [];
  for (const entry of history.entries) {
    if (entry.type === 'jobFinish' || entry.type === 'jobFail')
      held = held.filter(({ name, worker }) => name !== nameOf(entry) || worker !== entry.worker);
    if (entry.type === 'workerLost') held = held.filter(({ worker }) => worker !== entry.worker);
    for (const made of entry.type === 'jobAssign' ? entry.assignments : []) {
      // One that lost a race, as with a cancel, assigned nothing.
      if (assignments.get(nameOf(made))?.lsn !== entry.lsn) continue;
      for (const { worker } of [made, ...(made.others ?? [])]) {
        held.push({ name: nameOf(made), worker, cpus: byId.get(made.id)?.cpus ?? 1 });
        const used = held.reduce((sum, share) => sum + (share.worker === worker ? share.cpus : 0), 0);
        if (used > workerCpus) yield `LSN ${entry.lsn} takes ${worker} to ${used} CPUs`;
      }
    }
  }
}

function* runsWereAssigned(evidence: Evidence) {
  const assignments = assignmentsOf(evidence);
  for (const marker of evidence.markers) {
    // An assignment that never committed may be made again by the next leader, but only after the run began.
    const assigned = assignments.get(nameOf(marker));
    if (!assigned || Date.parse(assigned.at) > marker.startMs + evidence.clockErrorMs)
      yield `attempt ${nameOf(marker)} ran unassigned`;
  }
}

function* runsFit(evidence: Evidence) {
  const { jobs, markers, workerCpus } = evidence;
  const [byId, assignments] = [indexBy(jobs, ({ id }) => id), assignmentsOf(evidence)];
  const isLost = wasLost(evidence);
  const steps = markers.flatMap((marker) => {
    const job = byId.get(marker.id);
    const record = job?.attempts.find(({ attempt }) => attempt === marker.attempt);
    // A lost attempt gives up its slot whether or not it still runs.
    if (!job || (record && isLost(record))) return [];
    const worker = assignments.get(nameOf(marker))?.worker;
    return [
      { worker, atMs: marker.startMs, cpus: job.cpus },
      { worker, atMs: marker.endMs ?? marker.startMs, cpus: -job.cpus },
    ];
  });
  const used = new Map<unknown, number>();
  for (const { worker, atMs, cpus } of steps.sort((one, other) => one.atMs - other.atMs)) {
    const total = (used.get(worker) ?? 0) + cpus;
    used.set(worker, total);
    if (cpus > 0 && total > workerCpus) yield `${worker} ran jobs of ${total} CPUs at ${new Date(atMs).toISOString()}`;
  }
}

function* nothingHappensWithoutMajority(evidence: Evidence) {
  const assignments = assignmentsOf(evidence);
  for (const { lastLsn, untilMs } of evidence.outages) {
    for (const marker of evidence.markers) {
      const lsn = assignments.get(nameOf(marker))?.lsn ?? 0;
      if (marker.startMs < untilMs && lsn > lastLsn) yield `${nameOf(marker)} started before LSN ${lsn} could commit`;
    }
    for (const { reader, seen } of evidence.stretches) {
      const early = seen.find(({ event, atMs }) => atMs < untilMs && event.lsn > lastLsn);
      if (early) yield `${reader} was told of LSN ${early.event.lsn} before it could commit`;
    }
  }
}

function* membersAgree({ members, history }: Evidence) {
  for (const { id, digest } of members) {
    if (digest !== history.digest) yield `${id} ended with ${digest}, and the history comes to ${history.digest}`;
  }
}

function* nobodyIsFenced({ members, alarms }: Evidence) {
  for (const { id, fenced } of members) if (fenced !== null) yield `${id} is fenced: ${fenced}`;
  yield* alarms;
}

export const checks = {
  confirmedJobsExist,
  jobsEndTruly,
  attemptsRunOnce,
  onlySubmittedJobsRun,
  rerunsHaveCauses,
  stepsLoseNothing,
  readersSeeTheHistory,
  assignmentsFit,
  runsWereAssigned,
  runsFit,
  nothingHappensWithoutMajority,
  membersAgree,
  nobodyIsFenced,
} satisfies Record<string, Check>;

export function violationsIn(evidence: Evidence) {
  return Object.entries(checks).flatMap(([name, check]) => [...check(evidence)].map((text) => `${name}: ${text}`));
}
