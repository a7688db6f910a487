import type { MemberStatus } from '../../protocol/status.js';
import { table } from './table.js';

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
