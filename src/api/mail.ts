import { spawn, type ChildProcessByStdio } from 'node:child_process';
import { createInterface } from 'node:readline';
import type { Readable, Writable } from 'node:stream';
import type { Controller } from '../actors/controller.js';
import type { Logger } from '../ports/logger.js';
import type { ClusterEvent, JobEvent } from '../protocol/events.js';
import type { Job } from '../protocol/jobs.js';
import { summarizeJob } from '../state/job-views.js';
import type { State } from '../state/state.js';
import { Waits } from '../state/waiting.js';

/** Letters that the mailer has not taken yet. Past this, new ones are dropped, with a line in the log. */
const maxWaitingBytes = 4 * 1024 * 1024;

export interface Letter {
  readonly to: string;
  readonly subject: string;
  readonly body: string;
}

type Occasion = NonNullable<NonNullable<Job['mail']>['on']>[number];

const occasions: Partial<Record<JobEvent['type'], readonly Occasion[]>> = {
  'job.started': ['start'],
  'job.requeued': ['requeue'],
  'job.done': ['end'],
  'job.failed': ['end', 'fail'],
  'job.cancelled': ['end', 'fail'],
};

/** Nothing in a name may end a header, or begin a line of the body, where mail(1) can take `~` for a command. */
function oneLine(text: string): string {
  return text.replace(/[\p{Cc}\u2028\u2029]+/gu, ' ');
}

/** An array's tasks get no letters of their own. */
function letterAbout(state: State, event: ClusterEvent): Letter | undefined {
  if (!('id' in event) || event.id.includes('_') || !occasions[event.type]) return undefined;
  const record = state.job(event.id);
  const { to, on = ['end'] } = record?.row.spec.mail ?? {};
  if (!record || to === undefined || !occasions[event.type]?.some((occasion) => on.includes(occasion)))
    return undefined;
  const job = summarizeJob(record, new Waits(state));
  const happened = event.type.slice('job.'.length);
  const tasks = Object.entries(job.tasks ?? {}).flatMap(([name, count]) => (count > 0 ? `${count} ${name}` : []));
  const details = {
    job: job.id,
    name: job.name,
    owner: job.owner,
    queue: job.queue,
    state: event.state,
    reason: event.reason,
    why: event.reason && job.message,
    'exit code': event.exitCode,
    tasks: tasks.join(', ') || null,
    worker: event.worker,
    time: event.at,
  };
  const lines = Object.entries(details).flatMap(([label, value]) =>
    value === null ? [] : `${label}: ${oneLine(String(value))}\n`,
  );
  return { to, subject: `xce job ${job.id} (${oneLine(job.name)}) ${happened}`, body: lines.join('') };
}

/**
 * Has `command` send the letters that jobs ask for, while this controller leads. A process of its own runs it, since
 * forking a controller with a large heap would hold up heartbeats.
 */
export function startMail(controller: Controller, mailer: string, command: string, logger: Logger): void {
  let child: ChildProcessByStdio<Writable, Readable, null> | undefined;
  function start(): NonNullable<typeof child> {
    const { XCE_TOKEN: _secret, ...env } = process.env;
    const started = spawn(process.execPath, [mailer, command], { env, stdio: ['pipe', 'pipe', 'ignore'] });
    const forget = (): void => void (child === started && (child = undefined));
    started.on('error', forget).on('exit', forget).stdin.on('error', forget);
    createInterface(started.stdout).on('line', (problem) => logger.warn({ problem }, 'the mail command failed'));
    return started;
  }
  child = start();
  controller.onPublished((batch) => {
    if (!controller.consensus.isLeading()) return;
    for (const event of batch.flatMap(({ events }) => events)) {
      const letter = letterAbout(controller.state, event);
      if (!letter) continue;
      const { stdin } = (child ??= start());
      if (stdin.writableLength < maxWaitingBytes) stdin.write(`${JSON.stringify(letter)}\n`);
      else logger.warn({ lsn: event.lsn }, 'a letter was dropped, since the mail command does not keep up');
    }
  });
}
