import type { Command } from 'commander';
import type { Status } from '../../protocol/status.js';
import { address } from '../input/values.js';
import { clientCommand, withSession, type ClientFlags } from '../session.js';
import { fields, table } from '../terminal/table.js';

/** Whoever asks after one controller wants to hear that it is down, not to wait for it. */
const nodeRetryForMs = 1000;

function statusView(status: Status): string[] {
  const summary = fields({
    controller: `${status.id}, ${status.role} in term ${status.term}`,
    cluster: status.clusterId ?? 'not formed yet',
    leader: status.leader ?? 'none',
    ready: status.ready ? 'yes' : 'no',
    fenced: status.fenced,
    log: `last ${status.lastLsn}, committed ${status.committedLsn}, applied ${status.appliedLsn}, snapshot ${status.snapshotLsn}`,
    'pending commits': status.pendingCommits,
    digest: status.digest,
    recovery: `log ${status.recovery.log ?? 'pending'}, state ${status.recovery.state ?? 'pending'}`,
  });
  const members = table(status.members, {
    MEMBER: (member) => member.id,
    ADDRESS: (member) => member.address,
    VOTER: (member) => (member.voter ? 'yes' : 'no'),
    MODE: (member) => member.mode,
    ACKED: (member) => member.ackedLsn,
  });
  return [...summary, ...status.warnings.map((warning) => `warning: ${warning}`), '', ...members];
}

export function register(program: Command): void {
  clientCommand(program, 'status', "Show a controller's view of the cluster")
    .option('--node <host:port>', 'ask this controller, whatever its role', address)
    .action(({ node, ...flags }: ClientFlags & { node?: string }) =>
      withSession(node ? { retryFor: nodeRetryForMs, ...flags, controllers: [node] } : flags, async (session) => {
        session.show(await session.client.status(), statusView);
      }),
    );
}
