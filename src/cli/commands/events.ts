import type { Command } from 'commander';
import type { ClusterEvent } from '../../protocol/events.js';
import { readCommand, type ClientFlags } from '../client-command.js';
import { withCluster, type CommandContext } from '../context.js';
import { integer } from '../input/values.js';
import { drained } from '../terminal/output.js';

interface Flags extends ClientFlags {
  readonly from?: number;
  readonly follow?: boolean;
}

const recentEvents = 50;

function eventLine(event: ClusterEvent): string[] {
  const details =
    'id' in event
      ? [event.id, event.worker && `on ${event.worker}`, event.reason, event.exitCode && `(${event.exitCode})`]
      : [event.name];
  return [`${event.lsn}  ${event.at}  ${event.type.padEnd(15)}  ${details.filter(Boolean).join(' ')}`];
}

async function follow(context: CommandContext, { from, stale }: Flags): Promise<void> {
  for await (const event of context.client.watch({ from, stale })) {
    context.show(event, eventLine);
    await drained();
  }
}

async function list(context: CommandContext, { from, stale }: Flags): Promise<void> {
  let page = await context.client.call('listEvents', from === undefined ? { last: recentEvents } : { from }, { stale });
  const events = [...page.events];
  while (from !== undefined && page.events.length > 0) {
    page = await context.client.call('listEvents', { from: page.next }, { stale });
    events.push(...page.events);
  }
  context.show({ events, next: page.next }, () => events.flatMap(eventLine));
}

export function register(program: Command): void {
  readCommand(program, 'events', 'Print what has happened, in order')
    .option('--from <lsn>', `start at this log position (default: the last ${recentEvents}, or now)`, integer(0))
    .option('-f, --follow', 'go on, through failovers, with no gap and no repeat')
    .action((flags: Flags) => withCluster(flags, (context) => (flags.follow ? follow : list)(context, flags)));
}
