import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Clock } from '../ports/clock.js';
import type { Logger } from '../ports/logger.js';
import { messageOf } from '../protocol/errors.js';
import type { ClusterEvent } from '../protocol/events.js';
import type { JobSpec } from '../protocol/jobs.js';
import { type HasLines, printAroundLines } from '../protocol/lines.js';
import { refuse, type Reply, type Result, succeed } from '../protocol/result.js';
import type { Sliced } from '../protocol/sliced.js';
import type { Command } from '../state/entries.js';
import { updatesOf } from '../state/job.js';
import { noSuchJob } from '../state/missing.js';
import type { StoredSpec } from '../state/rows.js';
import type { State } from '../state/state.js';
import { largeRowLength } from '../state/table.js';
import { JsonReader } from './json-reader.js';

const beforeSubmitTimeoutMs = 1000;
const maxWaitingSubmits = 16_384;
const hookNames = ['beforeSubmit', 'afterApply'];

/** An operator's module. Each hook is given a copy, so neither can change a job or append anything. */
export interface Hooks {
  beforeSubmit?(spec: JobSpec, context: { readonly owner: string }): unknown;
  afterApply?(event: ClusterEvent): unknown;
}

export async function loadHooks(file: string): Promise<Hooks> {
  const exports = (await import(pathToFileURL(resolve(file)).href).catch((error: unknown) => {
    throw new Error(`cannot load the hooks in ${file}: ${messageOf(error)}`);
  })) as Record<string, unknown>;
  // A misspelt hook would never run. Other exports, such as a module's own helpers, are left alone.
  const plain = (name: string): string => name.toLowerCase().replace(/[^a-z]/g, '');
  const misspelt = Object.keys(exports).find(
    (name) => !hookNames.includes(name) && /^(before|after)(su|ap)/.test(plain(name)),
  );
  if (misspelt !== undefined)
    throw new Error(`${file} exports ${misspelt}, which is no hook; the hooks are ${hookNames.join(' and ')}`);
  const given = hookNames.map((name) => exports[name]).filter((hook) => hook !== undefined);
  if (given.length === 0 || given.some((hook) => typeof hook !== 'function')) {
    throw new Error(`${file} must export a function named beforeSubmit or afterApply, or both`);
  }
  return exports;
}

/** The job that a command would leave to run, for `beforeSubmit` to judge. An update or a retry is no way around it. */
export function subjectOfHook(
  state: State,
  command: Command,
): Result<{ spec: StoredSpec; owner: string; isLarge: boolean }> | undefined {
  if (command.type === 'jobSubmit') return succeed({ spec: command.spec, owner: command.owner, isLarge: false });
  if (command.type !== 'jobUpdate' && command.type !== 'jobRetry') return undefined;
  const job = state.job(command.id);
  if (!job) return noSuchJob(state, command.id);
  const { id, spec: submitted, owner } = job.row;
  if (!command.isAdmin && owner !== command.owner) return refuse('forbidden', `job ${command.id} belongs to ${owner}`);
  const { maxRunning = submitted.array?.maxRunning, ...updates } = { ...updatesOf(job), ...command.updates };
  const array = submitted.array && { ...submitted.array, maxRunning: maxRunning ?? undefined };
  const fields = Object.entries({ ...submitted, ...updates, array, ...state.environmentOf(job.row) });
  const spec = Object.fromEntries(fields.filter(([, value]) => value !== null && value !== undefined));
  return succeed({ spec, owner, isLarge: state.jobs.lengthOf(id) >= largeRowLength });
}

/** A spec that shares nothing with the job's, and whose lines are a plain list. */
export function* copyForHook(spec: HasLines, isLarge = false): Sliced<JobSpec> {
  if (!isLarge) return structuredClone(spec) as JobSpec;
  const reader = new JsonReader(printAroundLines(spec, (whole) => whole));
  yield;
  return (yield* reader.value(Infinity)) as JobSpec;
}

/** Runs hooks so that an error or a timeout in one affects at most the submit that it was asked about. */
export class HookRunner {
  private waiting = 0;

  constructor(
    private readonly hooks: Hooks,
    private readonly clock: Clock,
    private readonly logger: Logger,
  ) {}

  /** The hook is given `copy` itself. */
  beforeSubmit(copy: JobSpec, owner: string, reply: Reply): void {
    if (this.waiting >= maxWaitingSubmits)
      return reply(refuse('not_ready', `${maxWaitingSubmits} submits are waiting for the hook`));
    const tooSlow = refuse(
      'forbidden',
      `the beforeSubmit hook took over ${beforeSubmitTimeoutMs} ms, which refuses the job`,
    );
    const deadline = this.clock.monotonic() + beforeSubmitTimeoutMs;
    let isSettled = false;
    const settle = (result: Result<void>): void => {
      if (isSettled) return;
      isSettled = true;
      this.waiting--;
      cancelTimeout();
      // A hook that blocks the thread settles before the timer can fire, so check the deadline here too.
      reply(this.clock.monotonic() > deadline ? tooSlow : result);
    };
    const cancelTimeout = this.clock.after(beforeSubmitTimeoutMs, () => settle(tooSlow));
    this.waiting++;
    attempt(() => this.hooks.beforeSubmit?.(copy, { owner })).then(
      () => settle(succeed(undefined)),
      (error: unknown) => settle(refuse('forbidden', `the beforeSubmit hook refused the job: ${messageOf(error)}`)),
    );
  }

  afterApply(event: ClusterEvent): void {
    attempt(() => this.hooks.afterApply?.({ ...event })).catch((error: unknown) => {
      this.logger.error({ err: error, event: event.type, lsn: event.lsn }, 'the afterApply hook failed');
    });
  }
}

async function attempt(hook: () => unknown): Promise<void> {
  await hook();
}
