// What must hold after a soak. Each check yields its violations, and uses none of the product's logic.
import { isDeepStrictEqual } from 'node:util';
import type { JobEvent } from '../../src/protocol/events.js';
import type { Evidence } from './evidence.js';

type Check = (evidence: Evidence) => Iterable<string>;

const nameOf = ({ id, attempt }: { id: string; attempt: number }) => `${id}.${attempt}`;

function indexBy<T>(items: T[], keyOf: (item: T) => string) {
  return new Map(items.map((item) => [keyOf(item), item]));
}

function assignmentsOf({ history }: Evidence) {
  const assigned = history.events.filter((event): event is JobEvent => event.type === 'job.assigned');
  return indexBy(assigned, nameOf);
}

function* confirmedJobsExist({ submissions, jobs }: Evidence) {
  const byId = indexBy(jobs, ({ id }) => id);
  for (const { key, id, outcome } of submissions) {
    if (outcome === 'confirmed' && byId.get(id!)?.name !== key) yield `${key} was confirmed as job ${id}, and is gone`;
  }
}

function* jobsEndTruly({ submissions, jobs, markers }: Evidence) {
  const [byKey, runs] = [indexBy(submissions, ({ key }) => key), indexBy(markers, nameOf)];
  for (const { id, name, state, exitCode, attempts } of jobs) {
    const [asked, last] = [byKey.get(name), attempts.at(-1)];
    if (!asked || (state === 'cancelled' && asked.cancel)) continue;
    if (asked.cancel === 'confirmed') yield `job ${id} was confirmed as cancelled, and is ${state}`;
    if (state === 'failed' && last?.reason === 'worker-lost' && attempts.length > asked.retries) continue;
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
  for (const { key, id } of [...jobs.map(({ name, id }) => ({ key: name, id })), ...markers]) {
    const outcome = byKey.get(key)?.outcome ?? 'never submitted';
    if (outcome !== 'confirmed' && outcome !== 'unknown') yield `${key} was ${outcome}, and became job ${id}`;
    if ((idOfKey.get(key) ?? id) !== id) yield `${key} became both job ${idOfKey.get(key)} and job ${id}`;
    idOfKey.set(key, id);
  }
}

function* lossesHaveCauses({ jobs, workerLosses }: Evidence) {
  for (const { id, attempts } of jobs) {
    for (const [index, { attempt, worker, reason, assignedAt, finishedAt }] of attempts.entries()) {
      if (reason !== 'worker-lost') {
        if (index < attempts.length - 1) yield `attempt ${id}.${attempt} was retried, though it was not lost`;
        continue;
      }
      const hasCause = workerLosses.some(
        (loss) =>
          loss.worker === worker && Date.parse(assignedAt) <= loss.untilMs && Date.parse(finishedAt!) >= loss.fromMs,
      );
      if (!hasCause) yield `attempt ${id}.${attempt} was lost at ${finishedAt}, though ${worker} was not`;
    }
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
  const held = new Map<string, { worker: string; cpus: number }>();
  for (const entry of history.entries) {
    if (entry.type === 'jobFinish' || entry.type === 'jobFail') held.delete(nameOf(entry));
    if (entry.type === 'workerLost') {
      for (const [name, { worker }] of held) if (worker === entry.worker) held.delete(name);
    }
    for (const made of entry.type === 'jobAssign' ? entry.assignments : []) {
      const { id, worker } = made;
      // One that lost a race, as with a cancel, assigned nothing.
      if (assignments.get(nameOf(made))?.lsn !== entry.lsn) continue;
      held.set(nameOf(made), { worker, cpus: byId.get(id)?.cpus ?? 1 });
      const used = [...held.values()].reduce((sum, slot) => sum + (slot.worker === worker ? slot.cpus : 0), 0);
      if (used > workerCpus) yield `LSN ${entry.lsn} takes ${worker} to ${used} CPUs`;
    }
  }
}

function* runsWereAssigned(evidence: Evidence) {
  const assignments = assignmentsOf(evidence);
  for (const marker of evidence.markers) {
    // An assignment that never committed may be made again by the next leader, but only after the run began.
    const assigned = assignments.get(nameOf(marker));
    if (!assigned || Date.parse(assigned.at) > marker.startMs) yield `attempt ${nameOf(marker)} ran unassigned`;
  }
}

function* runsFit(evidence: Evidence) {
  const { jobs, markers, workerCpus } = evidence;
  const [byId, assignments] = [indexBy(jobs, ({ id }) => id), assignmentsOf(evidence)];
  const steps = markers.flatMap((marker) => {
    const job = byId.get(marker.id);
    // A lost attempt gives up its slot whether or not it still runs.
    if (!job || job.attempts.find(({ attempt }) => attempt === marker.attempt)?.reason === 'worker-lost') return [];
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
  lossesHaveCauses,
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
