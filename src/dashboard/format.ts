import { hasEnded } from '../protocol/job-states.js';
import type { Job } from '../protocol/jobs.js';

export const absent = '–';

export function count(value: number): string {
  return value.toLocaleString('en');
}

/** Such as `1 job` and `2 jobs`. */
export function counted(value: number, noun: string): string {
  return `${count(value)} ${noun}${value === 1 ? '' : 's'}`;
}

export function percent(part: number, whole: number): string {
  const share = whole > 0 ? (100 * part) / whole : 0;
  return share > 0 && share < 1 ? '<1%' : `${count(Math.round(share))}%`;
}

export function sum(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

/** Such as `4 running` and `1,200 done`. States with none are left out. */
export function countsByState(counts: Readonly<Record<string, number>>): string[] {
  return Object.entries(counts).flatMap(([state, total]) => (total > 0 ? `${count(total)} ${state}` : []));
}

export function rounded(value: number): string {
  if (value > 0 && value < 0.001) return '<0.001';
  return value.toLocaleString('en', { maximumFractionDigits: value < 0.1 ? 3 : value < 1 ? 2 : value < 100 ? 1 : 0 });
}

export function timeOfDay(time: string): string {
  return new Date(time).toLocaleTimeString('en', { hourCycle: 'h23' });
}

export function day(time: string): string {
  return new Date(time).toLocaleDateString('en', { month: 'short', day: 'numeric' });
}

export function moment(time: string): string {
  return `${day(time)}, ${timeOfDay(time)}`;
}

export function duration(elapsedMs: number): string {
  const seconds = Math.floor(elapsedMs / 1000);
  if (seconds < 1) return `${Math.max(0, Math.round(elapsedMs))} ms`;
  if (seconds < 60) return `${seconds} s`;
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `${minutes} min${seconds % 60 > 0 ? ` ${seconds % 60} s` : ''}`;
  return `${count(Math.floor(minutes / 60))} h${minutes % 60 > 0 ? ` ${minutes % 60} min` : ''}`;
}

export function runTime({ startedAt, finishedAt }: { startedAt: string | null; finishedAt: string | null }): string {
  return startedAt ? duration((finishedAt ? Date.parse(finishedAt) : Date.now()) - Date.parse(startedAt)) : absent;
}

export function size(bytes: number): string {
  if (bytes >= 2 ** 40) return `${rounded(bytes / 2 ** 40)} TiB`;
  return bytes >= 2 ** 30 ? `${rounded(bytes / 2 ** 30)} GiB` : `${rounded(bytes / 2 ** 20)} MiB`;
}

/** Why a job waits, or how a job or an attempt ended, in a few words. */
export function outcome({ reason, exitCode, signal }: Pick<Job, 'reason' | 'exitCode' | 'signal'>): string {
  const exit = signal ?? (exitCode === null ? '' : `exit code ${exitCode}`);
  if (reason === null || reason === 'exit-code' || reason === 'signal') return exit;
  return exit ? `${words(reason)} (${exit})` : words(reason);
}

/** The reasons to wait that say too little by themselves. */
const waits = new Map([
  ['backoff', 'waits for its next try'],
  ['begin', 'waits for its begin time'],
  ['dependency', 'waits for another job'],
  ['limit', "at its queue's limit"],
  ['priority', 'waits for its turn'],
  ['resources', 'waits for resources'],
  ['unsatisfiable', 'no worker can run it'],
]);

/** What there is to add to a job's state, if anything. */
export function remarkOn(job: Job): string {
  if (job.stopping) return job.stopping === job.state ? 'being stopped' : `being stopped: ${words(job.stopping)}`;
  if (job.state === 'done') return '';
  if (!hasEnded(job.state)) return waits.get(job.reason ?? '') ?? words(job.reason ?? '');
  if (job.reason !== job.state) return outcome(job);
  return job.cancelledBy ? `by ${job.cancelledBy}` : '';
}

export function shellWord(word: string): string {
  return /^[\w./=:@%+-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/** `catchingUp` and `no_quorum` become `catching up` and `no quorum`. */
export function words(name: string): string {
  return name.replace(/(?<=[a-z])(?=[A-Z])|[_-]/g, ' ').toLowerCase();
}
