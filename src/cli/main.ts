#!/usr/bin/env node
import { Command } from 'commander';
import { reportFailure } from './failure.js';

interface Group {
  register(program: Command): void;
}

/** Only the group that a command line names is loaded, so a client never pays for a daemon's libraries. */
const groups: [commands: string[], load: () => Promise<Group>][] = [
  [['submit'], () => import('./commands/submit.js')],
  [['jobs', 'show', 'wait', 'logs', 'cancel', 'hold', 'release'], () => import('./commands/jobs.js')],
  [['queues'], () => import('./commands/queues.js')],
  [['workers'], () => import('./commands/workers.js')],
  [['status'], () => import('./commands/status.js')],
  [['cluster'], () => import('./commands/cluster.js')],
  [['wal'], () => import('./commands/wal.js')],
  [['events'], () => import('./commands/events.js')],
  [['inspect'], () => import('./commands/inspect.js')],
  [['token'], () => import('./commands/token.js')],
  [['dev', 'controller', 'worker'], () => import('./commands/daemons.js')],
];

const program = new Command('xce')
  .description('Run batch jobs on a cluster that survives the loss of a machine')
  .showHelpAfterError('(add --help to see how it is used)')
  .exitOverride();

try {
  const named = groups.filter(([commands]) => commands.includes(process.argv[2] ?? ''));
  for (const [, load] of named.length > 0 ? named : groups) (await load()).register(program);
  await program.parseAsync();
} catch (error) {
  process.exitCode = reportFailure(error);
}
