import type { Command } from 'commander';
import { connect } from '../../client/index.js';
import type { MemberStatus, Status } from '../../protocol/status.js';
import { clientCommand, type ClientFlags } from '../client-command.js';
import { withCluster } from '../context.js';
import type { Access } from '../input/access.js';
import { address } from '../input/values.js';
import { fields, table } from '../terminal/table.js';

/** Whoever asks after one controller wants to hear that it is down, not to wait for it. */
const nodeRetryForMs = 1000;

function statusView(status: Status): string[] {
  const { healed } = status;
  /** It cannot read its log, or may not show it to this caller. */
  const isBlank = status.fenced !== null && status.clusterId === null;
  const summary = fields({
    controller: isBlank ? status.id : `${status.id}, ${status.role} in term ${status.term}`,
    cluster: status.clusterId ?? (isBlank ? 'unknown' : 'not formed yet'),
    level: status.clusterId && status.level,
    leader: status.leader ?? 'none',
    ready: status.ready ? 'yes' : 'no',
    fenced: status.fenced,
    log: isBlank
      ? null
      : `last ${status.lastLsn}, committed ${status.committedLsn}, applied ${status.appliedLsn}, snapshot ${status.snapshotLsn}`,
    'pending commits': status.pendingCommits,
    digest: status.digest || null,
    recovery: `log ${status.recovery.log ?? 'pending'}, state ${status.recovery.state ?? (status.fenced || healed ? 'not checked' : 'pending')}`,
    healed: healed && `at ${healed.at}, after ${healed.from}`,
    'old files': healed?.oldFiles,
  });
  const members = status.members.length > 0 ? ['', ...memberTable(status)] : [];
  return [...summary, ...status.warnings.map((warning) => `warning: ${warning}`), ...members];
}

/** Only the leader knows how far each member has got. If it cannot be asked, the view in hand will do. */
async function leaderView(view: Status, access: Access): Promise<Status> {
  const leader = view.members.find(({ id }) => id === view.leader && id !== view.id);
  return (leader && (await statusAt(leader.address, access))) ?? view;
}

/** Undefined if that controller cannot be asked. */
export async function statusAt(address: string, access: Access): Promise<Status | undefined> {
  try {
    const client = await connect({ ...access, controllers: [address], retryForMs: nodeRetryForMs });
    return await client.status().finally(() => client.close());
  } catch {
    return undefined;
  }
}

export function register(program: Command): void {
  clientCommand(program, 'status', 'Show the cluster, as its leader sees it if there is one')
    .option('--node <host:port>', 'ask this controller, whatever its role', address)
    .action(({ node, ...flags }: ClientFlags & { node?: string }) =>
      withCluster(node ? { retryFor: nodeRetryForMs, ...flags, controllers: [node] } : flags, async (context) => {
        const view = await context.client.status();
        context.show(node ? view : await leaderView(view, context.access), statusView);
      }),
    );
}

export function memberTable({ members }: { readonly members: readonly MemberStatus[] }): string[] {
  return table(members, {
    MEMBER: (member) => member.id,
    ADDRESS: (member) => member.address,
    VOTER: (member) => (member.voter ? 'yes' : 'no'),
    MODE: (member) => member.mode,
    ACKED: (member) => member.ackedLsn,
    'KNOWS-LEVEL': (member) => member.knownLevel,
  });
}
