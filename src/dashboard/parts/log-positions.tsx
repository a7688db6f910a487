import type { JSX } from 'preact';
import type { Status } from '../../protocol/status.js';
import type { Member } from '../data/cluster.js';
import { absent, count } from '../format.js';

/** The bars start this far before the slowest member, or a gap of a few entries would not show. */
const leadInEntries = 20;
/** Each is drawn over the one before. */
const stages = [
  ['appended', 'lastLsn'],
  ['committed', 'committedLsn'],
  ['applied', 'appliedLsn'],
] as const;

/** A member that cannot read its log reports zeros, which are no position. */
function placeOf({ report }: Member): Status | undefined {
  return report?.status.clusterId ? report.status : undefined;
}

export function LogPositions({ members }: { members: readonly Member[] }): JSX.Element {
  const statuses = members.flatMap((member) => placeOf(member) ?? []);
  const last = Math.max(1, ...statuses.map(({ lastLsn }) => lastLsn));
  const first = Math.max(0, Math.min(last, ...statuses.map(({ appliedLsn }) => appliedLsn)) - leadInEntries);
  const inReadingOrder = stages.toReversed();
  return (
    <div class="positions">
      <span />
      <div class="ends">
        <span>LSN {count(first)}</span>
        <span>{count(last)}</span>
      </div>
      {inReadingOrder.map(([stage]) => (
        <span class={`key ${stage}`}>{stage}</span>
      ))}
      {members
        .map((member) => [member.id, placeOf(member)] as const)
        .map(([id, place]) => (
          <>
            <strong>{id}</strong>
            <svg aria-hidden="true">
              {place &&
                stages.map(([stage, field]) => (
                  <rect
                    class={stage}
                    height="100%"
                    width={`${(100 * Math.max(0, place[field] - first)) / (last - first)}%`}
                  />
                ))}
            </svg>
            {inReadingOrder.map(([, field]) => (
              <span class="number">{place ? count(place[field]) : absent}</span>
            ))}
          </>
        ))}
    </div>
  );
}
