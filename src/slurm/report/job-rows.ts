// Fetches jobs as Slurm lists them: an array is not a row, but each of its tasks is, and those that wait share one.
import type { Client, InputOf, Job, JobState } from '../../client/index.js';
import { limits } from '../../protocol/limits.js';
import { hasCode, type Session } from '../command.js';
import { holdingsOf } from '../submit/holdings.js';
import { compressIndexes, expandIndexes, expandJobIds } from '../syntax/lists.js';
import { hostsOf, type BriefJob } from './job-view.js';

type Query = Omit<InputOf<'listJobFields'>, 'fields' | 'after'>;

/** With a `limit`, only that many. */
export async function listFields<Name extends keyof Job>(
  client: Client,
  fields: readonly Name[],
  query: Query,
): Promise<Pick<Job, Name>[]> {
  const jobs: Pick<Job, Name>[] = [];
  const ask = (after?: string): ReturnType<typeof client.call<'listJobFields'>> =>
    client.call('listJobFields', { limit: limits.fieldsPageSize, ...query, fields: [...fields], after });
  for (let page: ReturnType<typeof ask> | undefined = ask(); page;) {
    const { rows, next }: Awaited<typeof page> = await page;
    page = next === null || jobs.length + rows.length >= (query.limit ?? Infinity) ? undefined : ask(next);
    for (const row of rows) {
      const job: Partial<Record<Name, unknown>> = {};
      fields.forEach((field, place) => (job[field] = row[place] ?? null));
      jobs.push(job as Pick<Job, Name>);
    }
  }
  return jobs;
}

export function parseJobIds(texts: readonly string[]): string[] {
  const ids = texts.flatMap((text) => {
    const some = expandJobIds(text);
    if (!some) throw new Error(`Invalid job id: ${text}`);
    return some;
  });
  return [...new Set(ids)];
}

/** Leaves out those that the cluster does not know. */
export async function getJobs(client: Client, ids: readonly string[]): Promise<Job[]> {
  const jobs = await Promise.all(
    ids.map((id) =>
      client.getJob(id).catch((error: unknown) => (hasCode(error, 'not_found') ? undefined : Promise.reject(error))),
    ),
  );
  return jobs.filter((job) => job !== undefined);
}

const indexOf = ({ id }: BriefJob): number => Number(id.split('_')[1]);

function indexesAfter({ array }: BriefJob, last: number): number[] {
  const all = array?.range
    ? expandIndexes(array.range)
    : Array.from({ length: array?.size ?? 0 }, (_, place) => place + 1);
  return all?.filter((index) => index > last) ?? [];
}

export interface Unfolding {
  readonly states: readonly JobState[];
  /** Tasks that have not started, and are alike, share a row. */
  readonly isCompact: boolean;
}

async function rowsOfArray(client: Client, array: BriefJob, { states, isCompact }: Unfolding): Promise<Job[]> {
  const rows: Job[] = [];
  const groups = new Map<string, { first: Job; indexes: number[] }>();
  const unseen = { ...array.tasks };
  const wanted = states.filter((state) => array.state !== 'done' || unseen[state] !== 0);
  // The first page is short, since it may be all that a long wait needs.
  for (let after: string | undefined, limit = 100; wanted.length > 0; limit = limits.pageSize) {
    const { jobs, next } = await client.listTasks(array.id, { states: wanted, after, limit });
    let group: { first: Job; indexes: number[] } | undefined;
    for (const task of jobs) {
      unseen[task.state] = (unseen[task.state] ?? 0) - 1;
      const isShared =
        isCompact && task.attempts.length === 0 && (task.state === 'pending' || array.state === 'cancelled');
      const key = `${task.state} ${task.reason}`;
      group = isShared ? (groups.get(key) ?? { first: task, indexes: [] }) : undefined;
      if (group) groups.set(key, group);
      group?.indexes.push(indexOf(task));
      if (!group) rows.push(task);
    }
    if (next === null) break;
    // If the counts say that all the rest are like the last, a million tasks need not be listed.
    const rest = group && indexesAfter(array, Number(next.split('_')[1]));
    if (group && rest && rest.length === unseen[group.first.state]) {
      group.indexes = group.indexes.concat(rest);
      break;
    }
    after = next;
  }
  const throttle = array.array?.maxRunning ? `%${array.array.maxRunning}` : '';
  const shared = [...groups.values()].map(({ first, indexes }) => ({
    ...first,
    id: `${array.id}_[${compressIndexes(indexes)}${throttle}]`,
    number: array.number,
  }));
  return [...shared, ...rows];
}

const isExclusive = (row: BriefJob & Partial<Job>): row is Job => row.exclusive === true && hostsOf(row).length > 0;

async function addHoldings(client: Client, rows: readonly BriefJob[]): Promise<void> {
  const jobs = rows.filter(isExclusive);
  const sizeOn = await holdingsOf(client, jobs);
  for (const job of jobs) {
    const total = (kind: 'cpus' | 'gpus'): number =>
      job.workers.reduce((sum, name) => sum + sizeOn(job, name)[kind], 0);
    Object.assign(job, { held: { cpus: total('cpus'), gpus: total('gpus') } });
  }
}

/** Puts each array's tasks in its place, adds what exclusive jobs hold, and names owners as Slurm would. No row comes twice. */
export async function unfold<Row extends BriefJob>(
  session: Session,
  jobs: readonly Row[],
  unfolding: Unfolding,
): Promise<(Row | Job)[]> {
  const [client, caller] = [await session.client(), await session.caller()];
  const arrays = jobs.filter(({ array }) => array);
  const tasks = await Promise.all(
    arrays.map((array) =>
      // It may have been purged since it was listed.
      rowsOfArray(client, array, unfolding).catch((error: unknown) =>
        hasCode(error, 'not_found') ? [] : Promise.reject(error),
      ),
    ),
  );
  const tasksOf = new Map(arrays.map(({ id }, place) => [id, tasks[place]]));
  const rows = new Map<string, Row | Job>();
  for (const job of jobs) for (const row of tasksOf.get(job.id) ?? [job]) rows.set(row.id, row);
  const all = [...rows.values()];
  await addHoldings(client, all);
  for (const row of all) if (row.owner === caller.owner) row.owner = caller.name;
  return all;
}

/** A filter that lets everything pass if nothing is `wanted`. */
export function among<Row>(
  wanted: readonly string[] | undefined,
  valuesOf: (row: Row) => string | readonly string[],
): (row: Row) => boolean {
  return (row) => wanted === undefined || [valuesOf(row)].flat().some((value) => wanted.includes(value));
}

/** The controller can filter by one value. More are filtered here. */
export function only(values: readonly string[] | undefined): string | undefined {
  return values?.length === 1 ? values[0] : undefined;
}
