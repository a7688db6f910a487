import type { JSX } from 'preact';
import type { Cluster } from '../data/cluster.js';

type Banner = readonly [tone: 'bad' | 'wary', title: string, detail: string];

const meanwhile = 'Nothing is confirmed and nothing new starts; running jobs go on. Lists may be out of date.';

function availability({ failure, reports, members }: Cluster): Banner | undefined {
  if (failure?.code === 'leader_unreachable') {
    return ['bad', 'The cluster is unreachable.', 'No controller answers this browser. Trying again every second.'];
  }
  if (failure) return ['wary', 'The state of the cluster is unknown.', `The controller says: ${failure.message}.`];
  if (reports.length === 0 || reports.some(({ status }) => status.ready)) return undefined;
  // A fenced controller that names no members says nothing about the others.
  if (members.length === 0 && reports.some(({ status }) => status.fenced)) return undefined;
  if (members.some(({ isAwaited }) => isAwaited)) return undefined;

  const voters = members.filter(({ voter }) => voter);
  const answering = voters.filter(({ report, refusal }) => report ?? refusal).length;
  const needed = Math.floor(voters.length / 2) + 1;
  return answering < needed
    ? [
        'bad',
        'No quorum.',
        `${answering} of ${voters.length} voters can be reached, and it takes ${needed}. ${meanwhile}`,
      ]
    : ['wary', 'No leader.', `The controllers answer, but none has a quorum behind it yet. ${meanwhile}`];
}

function troubles({ members, reports }: Cluster): Banner[] {
  const sources = members.length > 0 ? members.flatMap(({ report }) => report ?? []) : reports;
  return sources.flatMap(({ status: { id, fenced, warnings } }) => {
    const banners = warnings.map((warning): Banner => ['wary', `${id} warns:`, warning]);
    return fenced ? [['bad', `${id} is fenced, and will not lead:`, fenced] as const, ...banners] : banners;
  });
}

export function Banners({ cluster }: { cluster: Cluster }): JSX.Element {
  const banners = [availability(cluster), ...troubles(cluster)].filter((banner) => banner !== undefined);
  return (
    <>
      {banners.map(([tone, title, detail]) => (
        <p class={`banner ${tone}`} role="alert">
          <strong>{title}</strong> {detail}
        </p>
      ))}
    </>
  );
}
