import { Option, type Command } from 'commander';
import { type JobState, jobStates } from '../protocol/job-states.js';
import { limits } from '../protocol/limits.js';
import type { InputOf, OutputOf } from '../protocol/operations.js';
import { moment } from './input/moment.js';
import { once, someOf } from './input/values.js';

// The filters that `xce jobs` shares with the commands that change many jobs at once.

export interface FilterFlags extends Pick<InputOf<'listJobs'>, 'queue' | 'owner' | 'name' | 'worker' | 'since'> {
  readonly state?: JobState[];
}

export type Page = OutputOf<'listJobs'>;
export type PageReader = (page: { readonly limit: number; readonly after?: string }) => Promise<Page>;

export function withTaskFilters(command: Command): Command {
  return command
    .addOption(
      new Option('--state <state>', 'only those in this state, or in one of several')
        .choices(jobStates)
        .argParser(someOf(jobStates)),
    )
    .option('--worker <worker>', 'only those that have had an attempt there', once);
}

export function withFilters(command: Command): Command {
  return withTaskFilters(command)
    .option('--queue <queue>', 'only jobs of this queue', once)
    .option('--owner <owner>', 'only jobs of this owner', once)
    .option('--name <name>', 'only jobs of this name', once)
    .option('--since <when>', 'only jobs submitted since then, such as today, 2h or 2026-03-31', moment('start'));
}

/** A single state goes as `state`, which every release knows. */
export function statesQuery(states: JobState[] | undefined): Pick<InputOf<'listJobs'>, 'state' | 'states'> {
  return states?.length === 1 ? { state: states[0] } : { states };
}

export function queryOf({ state, queue, owner, name, worker, since }: FilterFlags): InputOf<'listJobs'> {
  return { ...statesQuery(state), queue, owner, name, worker, since };
}

export function hasFilter(flags: FilterFlags): boolean {
  return Object.values(queryOf(flags)).some((value) => value !== undefined);
}

/** Joins pages until there are `most` jobs, or no more. */
export async function readPages(read: PageReader, most: number, after?: string): Promise<Page> {
  const all: Page = { jobs: [], next: after ?? null };
  do {
    const page = await read({ limit: Math.min(most - all.jobs.length, limits.pageSize), after: all.next ?? undefined });
    all.jobs.push(...page.jobs);
    all.next = page.next;
  } while (all.next !== null && all.jobs.length < most);
  return all;
}
