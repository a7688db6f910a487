import { describeDamage } from '../../wal/files.js';
import { exitCodes } from '../failure.js';
import { fields } from '../terminal/table.js';
import { findDivergence, History, surveyLog } from './history.js';
import { report, withLockedLog, type OfflineFlags } from './procedure.js';

export function verify(path: string, flags: OfflineFlags): Promise<void> {
  return withLockedLog(path, 'xce wal verify', (disk) => {
    const found = surveyLog(disk);
    if (found.kind === 'corrupt') {
      const { damage } = found;
      process.exitCode = exitCodes.failed;
      const lines = fields({ log: `CORRUPT: ${describeDamage(damage)}`, state: 'not judged' });
      return report(flags, { log: 'CORRUPT', state: null, damage, divergence: null }, lines);
    }
    const { torn, metadata } = found.recovered;
    const history = History.ofLog(found);
    const divergence = findDivergence(history, metadata) ?? null;
    if (divergence !== null) process.exitCode = exitCodes.failed;
    const result = {
      log: torn ? 'TRUNCATED' : 'CLEAN',
      state: divergence === null ? 'CLEAN' : 'DIVERGENT',
      damage: torn,
      divergence,
      id: found.identity.name,
      clusterId: history.membershipAt(history.lastLsn)?.cluster.id ?? null,
      lastLsn: history.lastLsn,
      lastTerm: history.termAt(history.lastLsn),
      committedLsn: metadata.watermark,
    };
    const lines = fields({
      log: torn ? `TRUNCATED: a start trims the torn write (${describeDamage(torn)})` : result.log,
      state: divergence === null ? result.state : `DIVERGENT: ${divergence}`,
      controller: result.id,
      cluster: result.clusterId,
      'last entry': `LSN ${result.lastLsn}, term ${result.lastTerm}`,
      committed: `LSN ${result.committedLsn}`,
    });
    report(flags, result, lines);
  });
}
