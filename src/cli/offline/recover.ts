import { describeDamage } from '../../wal/files.js';
import { findDivergence, History, surveyLog } from './history.js';
import { confirm, withLockedLog, type OfflineFlags } from './procedure.js';
import { replaceDirectory } from './rewrite.js';
import { consequencesOf, planSuccessor, reportSuccessor } from './successor.js';

/** Keeps the whole log: an entry past the watermark may have been confirmed by a leader that is gone. */
export function recover(flags: OfflineFlags & { data: string }): Promise<void> {
  return withLockedLog(flags.data, 'xce cluster recover', async (disk) => {
    const found = surveyLog(disk);
    if (found.kind === 'corrupt') {
      throw new Error(
        `the log is CORRUPT: ${describeDamage(found.damage)}; \`xce wal repair\` recovers its sound part`,
      );
    }
    const { name } = found.identity;
    const { metadata } = found.recovered;
    const history = History.ofLog(found);
    const { lastLsn } = history;
    const membership = history.membershipAt(lastLsn);
    if (!membership) throw new Error(`${name} has never belonged to a cluster, so there is nothing to recover`);
    const others = membership.members.map((member) => member.name).filter((other) => other !== name);
    const divergence = findDivergence(history, metadata);
    const successor = planSuccessor(history, name);

    await confirm(flags, [
      `${name} holds cluster ${membership.cluster.id} up to LSN ${lastLsn}, and all of that is kept.`,
      ...(lastLsn > metadata.watermark ? [`Entries after LSN ${metadata.watermark} may never have committed.`] : []),
      ...(others.length > 0 ? [`Entries that only ${others.join(', ')} had are lost, even confirmed ones.`] : []),
      ...(divergence === undefined ? [] : [`Its state is DIVERGENT (${divergence}), and is taken as it is.`]),
      ...consequencesOf(successor),
    ]);
    reportSuccessor(flags, successor, { data: disk.path, aside: await replaceDirectory(disk, successor) });
  });
}
