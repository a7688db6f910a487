import type { JSX } from 'preact';
import type { Status } from '../../protocol/status.js';
import { originOf, type Cluster } from '../data/cluster.js';
import { Sentence } from './basics.js';

interface Banner {
  readonly tone: 'bad' | 'wary';
  readonly title: string;
  readonly detail: string;
  readonly advice?: string | JSX.Element;
}

const meanwhile = 'Nothing is confirmed and nothing new starts; running jobs go on. Lists may be out of date.';

/** The page may connect only to the members that there were when it was loaded. Another's own page may still work. */
function OtherPages({ cluster }: { cluster: Cluster }): JSX.Element {
  return (
    <>
      Or open the page of
      {cluster.members.map(({ id, address }) => (
        <>
          {' '}
          <a href={`${originOf(address)}/${location.hash}`}>{id}</a>
        </>
      ))}
      .
    </>
  );
}

function availability(cluster: Cluster): Banner | undefined {
  const { failure, members, led } = cluster;
  if (failure?.code === 'leader_unreachable') {
    const detail = 'No controller answers this browser. Trying again every second.';
    const advice = members.length > 1 ? <OtherPages cluster={cluster} /> : undefined;
    return { tone: 'bad', title: 'The cluster is unreachable.', detail, advice };
  }
  if (failure)
    return {
      tone: 'wary',
      title: 'The state of the cluster is unknown.',
      detail: `The controller says: ${failure.message}.`,
    };
  // A controller that names no members says nothing about the others.
  if (led || members.length === 0 || members.some(({ isAwaited }) => isAwaited)) return undefined;

  const voters = members.filter(({ voter }) => voter);
  const able = voters.filter(({ report, refusal }) => (report ? !report.status.fenced : refusal)).length;
  const needed = Math.floor(voters.length / 2) + 1;
  if (able >= needed)
    return { tone: 'wary', title: 'No leader.', detail: `A majority answers, but has no leader yet. ${meanwhile}` };
  const missing = voters.filter(({ report, refusal }) => !report && !refusal).map(({ id }) => id);
  return {
    tone: 'bad',
    title: 'No quorum.',
    detail: `${able} of ${voters.length} voters can serve, and it takes ${needed}. ${meanwhile}`,
    advice: missing.length > 0 ? `Bring back ${missing.join(', ')}. Nothing that was confirmed is lost.` : undefined,
  };
}

/** The runbook's table, by how the reason begins. */
function nextStepFor({ id, fenced }: Status, hasLeader: boolean): string {
  if (fenced?.startsWith('its disk failed'))
    return 'Free or mend its disk. It tries the disk every second, and then comes back by itself.';
  if (hasLeader) return 'It heals by itself from the leader, and needs nothing unless this lasts.';
  const first = 'It heals by itself once the other members have a leader, so bring back any that are down.';
  if (fenced?.startsWith('it failed')) return `${first} Failing that, restart ${id}.`;
  if (fenced?.includes('CORRUPT'))
    return `${first} If they are gone for good, follow “A corrupt log, and no majority” in the runbook: \`xce cluster recover\` on a member with a sound log, or else \`xce wal repair DIR\` on ${id}.`;
  return `${first} If all are divergent, stop one, run \`xce wal repair DIR\` on it, and start it again.`;
}

function troublesOf(status: Status, cluster: Cluster): Banner[] {
  const { id, fenced, warnings, clusterId } = status;
  if (fenced) {
    const advice = nextStepFor(status, cluster.led !== undefined);
    const fence = { tone: 'bad', title: `${id} is fenced, and will not lead:`, detail: `${fenced}.`, advice } as const;
    // Without its log it can warn only that it cannot check the token.
    return clusterId ? [fence, ...warningsOf(status)] : [fence];
  }
  if (cluster.isMember(id)) return warningsOf(status);
  if (clusterId)
    return [{ tone: 'wary', title: `${id} is not a member.`, detail: 'It served this page, and has been removed.' }];
  const detail = `It is not in a cluster yet${warnings.map((warning) => `: ${warning}`).join('')}.`;
  const advice = `A controller that was started with \`--join\` needs \`xce cluster add ${id}=HOST:PORT\`.`;
  return [{ tone: 'wary', title: `${id} waits to join.`, detail, advice }];
}

function warningsOf({ id, warnings }: Status): Banner[] {
  return warnings.map((detail) => ({ tone: 'wary', title: `${id} warns:`, detail }));
}

export function Banners({ cluster }: { cluster: Cluster }): JSX.Element {
  const reports = new Set([cluster.homeReport, ...cluster.members.map(({ report }) => report)]);
  const troubles = [...reports].flatMap((report) => (report ? troublesOf(report.status, cluster) : []));
  return (
    <>
      {[availability(cluster) ?? [], troubles].flat().map(({ tone, title, detail, advice }) => (
        <div class={`banner ${tone}`} role="alert">
          <p>
            <strong>{title}</strong> <Sentence text={detail} />
          </p>
          {advice && <p>{typeof advice === 'string' ? <Sentence text={advice} /> : advice}</p>}
        </div>
      ))}
    </>
  );
}
