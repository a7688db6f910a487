import type { FoundLog } from '../../actors/consensus/recovery.js';
import type { Disk } from '../../ports/disk.js';
import type { State } from '../../state/state.js';
import type { Damage } from '../../wal/contract.js';
import { readIdentity } from '../../wal/directory.js';
import { DamagedFile, describeDamage } from '../../wal/files.js';
import { checkedName } from '../daemon/names.js';
import { UsageError } from '../failure.js';
import { findDivergence, History, surveyLog } from './history.js';
import { confirm, report, withLockedLog, type OfflineFlags } from './procedure.js';
import { replaceDirectory } from './rewrite.js';
import { salvage, type Salvage } from './salvage.js';
import { consequencesOf, planSuccessor, reportSuccessor } from './successor.js';

interface RepairFlags extends OfflineFlags {
  readonly id?: string;
}

export function repair(path: string, flags: RepairFlags): Promise<void> {
  return withLockedLog(path, 'xce wal repair', (disk) => {
    const found = surveyLog(disk);
    return found.kind === 'corrupt' ? keepSoundPart(disk, found.damage, flags) : acceptState(disk, found, flags);
  });
}

/** It stays the same member, so its vote and every entry that it may have acknowledged stay too. */
async function acceptState(disk: Disk, found: FoundLog<State>, flags: OfflineFlags): Promise<void> {
  const { identity, recovered } = found;
  const { vote, watermark, witness } = recovered.metadata;
  const history = History.ofLog(found);
  const divergence = findDivergence(history, recovered.metadata);
  if (divergence === undefined) return report(flags, { repaired: false }, ['There is nothing to repair.']);

  const { state, lastLsn } = history;
  const lsn = Math.max(state.appliedLsn, watermark, witness?.lsn ?? 0);
  const membership = history.membershipAt(lsn);
  if (lsn > lastLsn || !membership) {
    throw new Error(`the log lacks committed entries (${divergence}); \`xce cluster recover\` keeps the rest`);
  }
  history.replayTo(lsn);
  await confirm(flags, [
    `The state of ${identity.name} is DIVERGENT: ${divergence}.`,
    `This accepts what its files replay to at LSN ${lsn} (jobs: ${state.jobs.size}). No entry is dropped.`,
    'Whatever the true state had that this one lacks is lost.',
    ...(membership.members.length > 1
      ? ['It heals by itself while another member can lead. Go on only if all are divergent, and on one member only.']
      : []),
  ]);
  const entries = history.entries.filter((entry) => entry.lsn > lsn);
  const aside = await replaceDirectory(disk, { identity, vote, state, term: history.termAt(lsn), membership, entries });
  report(flags, { repaired: true, id: identity.name, acceptedLsn: lsn, aside }, [
    `The state of ${identity.name} at LSN ${lsn} is accepted. Start it as before.`,
    `The old files are in ${aside}.`,
  ]);
}

/** It may have voted for or acknowledged what is dropped, so it cannot go back as the same member. */
async function keepSoundPart(disk: Disk, damage: Damage, flags: RepairFlags): Promise<void> {
  const { history, lastSeenLsn } = salvageOrRefuse(disk);
  const { lastLsn } = history;
  const name = nameOf(disk, flags);
  const isAlone = history.membershipAt(lastLsn)?.members.length === 1;
  const successor = planSuccessor(history, name);
  await confirm(flags, [
    `The log of ${name} is CORRUPT: ${describeDamage(damage)}.`,
    lastSeenLsn > lastLsn
      ? `This keeps all up to LSN ${lastLsn}, and drops LSNs ${lastLsn + 1} to ${lastSeenLsn}, even confirmed ones.`
      : `This keeps all up to LSN ${lastLsn}. No later entry can be read; any that there was is lost.`,
    ...(isAlone
      ? []
      : [
          'While a majority of its cluster lives, it heals by itself: just start it. Go on only if that majority is gone.',
        ]),
    ...consequencesOf(successor),
  ]);
  reportSuccessor(flags, successor, { data: disk.path, aside: await replaceDirectory(disk, successor) });
}

function salvageOrRefuse(disk: Disk): Salvage {
  try {
    return salvage(disk);
  } catch (error) {
    if (!(error instanceof DamagedFile)) throw error;
    const waysOn = 'Start it to heal from a living majority, or use `xce cluster restore` with a backup';
    throw new Error(`a damaged snapshot cannot be repaired: ${error.message}. ${waysOn}`, { cause: error });
  }
}

function nameOf(disk: Disk, { id }: RepairFlags): string {
  try {
    const identity = readIdentity(disk);
    if (identity) return identity.name;
  } catch (error) {
    if (!(error instanceof DamagedFile)) throw error;
  }
  if (id === undefined) throw new UsageError("the identity is lost; give the controller's name with --id");
  return checkedName(id, '--id');
}
