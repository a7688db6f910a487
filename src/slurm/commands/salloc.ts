import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { codeOfSignal } from '../../cli/waiting.js';
import { parseSignal } from '../../protocol/signals.js';
import type { Session, SlurmCommand } from '../command.js';
import { withAllocation, type Allocation } from '../submit/allocation.js';
import { jobOptions, jobVariables, refusedJobVariables } from '../submit/job-options.js';
import { sendOnce } from '../submit/sending.js';
import { requestOf } from '../submit/spec.js';
import { withoutJob } from '../submit/variables.js';
import { withVariables, type Options } from '../syntax/options.js';

const table = {
  ...jobOptions,
  honoured: { ...jobOptions.honoured, immediate: 'I?', 'kill-command': 'K?', 'no-shell': '' },
  hints: { ...jobOptions.hints, bell: '', 'no-bell': '' },
  refused: { ...jobOptions.refused, x11: ['?', 'forward the display with ssh'] },
  variables: { ...jobVariables('SALLOC'), SALLOC_IMMEDIATE: 'immediate', SALLOC_KILL_CMD: 'kill-command' },
  refusedVariables: refusedJobVariables('SALLOC'),
} as const;

type Given = Options<keyof typeof table.honoured>;

const name = 'interactive';

/** The command runs here, as in Slurm. Its sruns run on the workers. */
async function runInside(
  words: readonly string[],
  options: Given,
  { job, variables }: Allocation,
  session: Session,
): Promise<number> {
  const say = (text: string): void => (options.has('quiet') ? undefined : session.say(text));
  const killSignal = options.read('kill-command', (text) => parseSignal(text || 'TERM'));
  const [program = '', ...args] = words;
  say(`Granted job allocation ${job.id}`);
  const child = spawn(program, args, {
    stdio: 'inherit',
    cwd: job.cwd ?? undefined,
    env: { ...withoutJob(process.env), ...variables },
  });
  // The terminal sends Ctrl-C to the command itself.
  process.on('SIGINT', () => {});
  for (const signal of ['SIGTERM', 'SIGHUP'] as const) process.on(signal, () => child.kill(signal));
  const watch = new AbortController();
  (await session.client()).wait(job.id, { signal: watch.signal }).then(
    () => {
      session.say(`Job allocation ${job.id} has been revoked.`);
      if (killSignal) child.kill(killSignal);
    },
    () => {},
  );
  try {
    const [code, signal] = (await once(child, 'exit')) as [number | null, string | null];
    return code ?? codeOfSignal(signal) ?? 1;
  } finally {
    watch.abort();
    say(`Relinquishing job allocation ${job.id}`);
  }
}

/** With no caller to keep it, the job sleeps until it is cancelled or its time is up. */
async function allocateAndLeave(options: Given, session: Session): Promise<number> {
  const { spec } = await requestOf(options, session);
  const [client, key] = [await session.client(), crypto.randomUUID()];
  const sleeper = { ...spec, name: spec.name ?? 'no-shell', command: ['sleep', 'infinity'] };
  const { id } = await sendOnce(session, () => client.submit(sleeper, { key }));
  for (;;) {
    const { state, message } = await client.call('awaitJob', { id, waitMs: 100 });
    if (state === 'pending' || state === 'starting') continue;
    if (state !== 'running') throw new Error(`Unable to allocate resources: ${message ?? `job ${id} was ${state}`}`);
    session.say(`Granted job allocation ${id}`);
    return 0;
  }
}

export const command: SlurmCommand<keyof typeof table.honoured> = {
  usage: '[COMMAND [ARG...]]',
  options: table,
  usageCode: 255,
  errorCodeVariable: 'SLURM_EXIT_ERROR',
  run(given, session) {
    const options = withVariables(given, table);
    if (options.has('no-shell')) return allocateAndLeave(options, session);
    const words = options.operands.length > 0 ? [...options.operands] : [process.env.SHELL || '/bin/sh'];
    return withAllocation(
      { options, work: { name, command: words }, immediate: options.get('immediate') },
      session,
      (allocation) => runInside(words, options, allocation, session),
    );
  },
};
