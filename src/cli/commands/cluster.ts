import { setTimeout as sleep } from 'node:timers/promises';
import { InvalidArgumentError, type Command } from 'commander';
import type { PeerAddress } from '../../actors/consensus/contract.js';
import type { Client } from '../../client/index.js';
import type { MemberStatus, Status } from '../../protocol/status.js';
import { newestLevel } from '../../protocol/version.js';
import { clientCommand, writeCommand, type ClientFlags } from '../client-command.js';
import { isUnknownToCluster, withCluster, type CommandContext } from '../context.js';
import { peers } from '../input/values.js';
import { note } from '../terminal/output.js';
import { outlasting } from '../waiting.js';
import { addDisasterCommands } from './disaster.js';
import { memberTable, statusAt } from './status.js';

const pollMs = 100;
const progressEveryMs = 2000;

function newcomer(text: string): PeerAddress {
  const [peer] = /^[^=,]+=[^,]+$/.test(text) ? peers(text) : [];
  if (!peer) throw new InvalidArgumentError('Give one NAME=HOST:PORT, such as c4=10.0.0.4:7401.');
  return peer;
}

/** Status goes to the leader only once the client has found it, which a read makes it do. */
async function latestStatus(client: Client): Promise<Status> {
  await client.listQueues();
  return client.status();
}

function progressOf({ id, mode, ackedLsn }: MemberStatus, { lastLsn }: Status): string {
  if (mode === 'disconnected') return `${id} is a learner; waiting for it to connect`;
  return `${id} is a learner; it has ${ackedLsn} of ${lastLsn} entries`;
}

/** Outlasts any outage. */
async function whenVoting(client: Client, name: string): Promise<{ members: MemberStatus[] }> {
  for (let notedAt = -Infinity; ; await sleep(pollMs)) {
    const status = await outlasting(() => latestStatus(client));
    if (status.role !== 'leader') continue;
    const member = status.members.find(({ id }) => id === name);
    if (!member) throw new Error(`${name} was removed before it became a voter`);
    if (member.voter) return { members: status.members };
    if (performance.now() - notedAt < progressEveryMs) continue;
    notedAt = performance.now();
    note(progressOf(member, status));
  }
}

async function obstacleAt({ id, address }: MemberStatus, access: CommandContext['access']): Promise<string[]> {
  const view = await statusAt(address, access);
  if (!view) return [`${id} cannot be reached`];
  return view.members.some(({ knownLevel }) => knownLevel) ? [] : [`${id} is too old, and knows only level 1`];
}

/** A leader of release 1.0.0 has no such operation, and so cannot name the members that are too old. */
async function upgrade({ client, access }: CommandContext): Promise<{ level: number }> {
  try {
    return await client.upgradeCluster();
  } catch (error) {
    if (!isUnknownToCluster(error)) throw error;
    const { members } = await client.status();
    const obstacles = (await Promise.all(members.map((member) => obstacleAt(member, access)))).flat();
    // The old leader may have been replaced meanwhile.
    if (obstacles.length === 0) return client.upgradeCluster();
    throw new Error(`every member must know level ${newestLevel}, but ${obstacles.join(', and ')}`, { cause: error });
  }
}

export function register(program: Command): void {
  const cluster = program.command('cluster').description('Change the controllers, and back up or rebuild a cluster');

  writeCommand(cluster, 'add', 'Add a controller that was started with --join')
    .argument('<name=host:port>', "the newcomer's --id and address", newcomer)
    .option('--no-wait', 'return once it is a learner, without waiting for it to vote')
    .action(({ name, address }: PeerAddress, flags: ClientFlags & { wait: boolean }) =>
      withCluster(flags, async (context) => {
        const added = await context.change((key) => context.client.addMember(name, address, { key }));
        if (!flags.wait) return context.show(added, memberTable);
        note(`added ${name}; it will vote once it has caught up`);
        context.parting = `Stopped waiting; ${name} stays a member. To remove it: xce cluster remove ${name}`;
        context.show(await whenVoting(context.client, name), memberTable);
      }),
    );

  writeCommand(cluster, 'remove <name>', 'Remove a controller; a leader hands over first').action(
    (name: string, flags: ClientFlags) =>
      withCluster(flags, async (context) => {
        const remaining = await context.change((key) => context.client.removeMember(name, { key }));
        note(`removed ${name}; stop its process if it still runs`);
        context.show(remaining, memberTable);
      }),
  );

  clientCommand(cluster, 'transfer [name]', 'Hand leadership to that voter, or to the one furthest along').action(
    (name: string | undefined, flags: ClientFlags) =>
      withCluster(flags, async (context) => {
        context.show(await context.client.transferLeadership(name), ({ leader }) => [`${leader} leads`]);
      }),
  );

  clientCommand(
    cluster,
    'upgrade',
    'Raise the feature level once every controller runs this release; there is no way back',
  ).action((flags: ClientFlags) =>
    withCluster(flags, async (context) => {
      context.show(await upgrade(context), ({ level }) => [`the cluster is at level ${level}`]);
    }),
  );

  addDisasterCommands(cluster);
}
