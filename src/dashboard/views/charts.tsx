import type { JSX } from 'preact';
import type { Telemetry } from '../../protocol/telemetry.js';
import type { Cluster, Report } from '../data/cluster.js';
import { count, timeOfDay, words } from '../format.js';
import { Card, Empty, Problem } from '../parts/basics.js';
import { Diagram, diagrams } from '../parts/diagram.js';
import { withQuery, type Query } from '../route.js';

const maxListedOccupants = 40;

/** Who is in a state: one actor by name, or a number of jobs or commits. */
type Occupant = readonly [who: string, state: string];

function occupantsOf(chart: string, { status, telemetry }: Report): Occupant[] {
  if (!telemetry.ok) return [];
  const { actors, jobs } = telemetry.value;
  const counted = (states: Record<string, number>): Occupant[] =>
    Object.entries(states).flatMap(([state, total]) => (total > 0 ? [[count(total), state] as const] : []));
  if (chart === 'job') return counted(jobs);
  if (chart === 'commit') return counted({ pending: status.pendingCommits });
  return actors.filter((actor) => actor.chart === chart).map(({ id, state }) => [id, state]);
}

function Occupants({ occupants }: { occupants: readonly Occupant[] }): JSX.Element {
  if (occupants.length === 0) return <p class="note">Nothing on this member is in this chart.</p>;
  return (
    <ul class="entries">
      {occupants.slice(0, maxListedOccupants).map(([who, state]) => (
        <li>
          <span class="muted">{who}</span> <strong>{state}</strong>
        </li>
      ))}
      {occupants.length > maxListedOccupants && <li>and {count(occupants.length - maxListedOccupants)} more</li>}
    </ul>
  );
}

function Transitions({ chart, telemetry }: { chart: string; telemetry: Telemetry }): JSX.Element {
  const transitions = telemetry.transitions.filter((transition) => transition.chart === chart).reverse();
  if (chart === 'job' || chart === 'commit') return <p class="note">They are not recorded for each {chart}.</p>;
  if (transitions.length === 0) return <p class="note">None yet.</p>;
  return (
    <ol class="entries">
      {transitions.map(({ at, actor, from, to }) => (
        <li>
          <span class="muted">{actor}</span>
          <time dateTime={at}>{timeOfDay(at)}</time>
          <p>
            {from} → {to}
          </p>
        </li>
      ))}
    </ol>
  );
}

function Activity({ chart, report }: { chart: string; report: Report | undefined }): JSX.Element {
  if (!report) return <p class="note">No answer from this member yet, so no state is lit.</p>;
  if (!report.telemetry.ok) return <Problem error={report.telemetry.error} />;
  return (
    <>
      <Card title="Now" aside={`on ${report.status.id}`}>
        <Occupants occupants={occupantsOf(chart, report)} />
      </Card>
      <Card title="Latest transitions">
        <Transitions chart={chart} telemetry={report.telemetry.value} />
      </Card>
    </>
  );
}

export function ChartsView(props: { cluster: Cluster; chart: string | undefined; query: Query }): JSX.Element {
  const { cluster, chart = 'role', query } = props;
  const { members, leader, reports } = cluster;
  const report = query.member ? reports.find(({ status }) => status.id === query.member) : (leader ?? reports[0]);
  const markup = diagrams.get(chart);
  if (!markup) return <Empty>There is no such chart.</Empty>;
  return (
    <>
      <div class="toolbar">
        <nav aria-label="Charts">
          {[...diagrams.keys()].map((id) => (
            <a href={withQuery(`#/charts/${id}`, query)} aria-current={id === chart ? 'page' : undefined}>
              {words(id)}
            </a>
          ))}
        </nav>
        <select
          aria-label="Member"
          value={query.member ?? ''}
          onChange={(event) => (location.hash = withQuery(`/charts/${chart}`, { member: event.currentTarget.value }))}
        >
          <option value="">Follow the leader</option>
          {members.map(({ id }) => (
            <option>{id}</option>
          ))}
        </select>
      </div>
      <div class="with-aside">
        <div class="card">
          <Diagram markup={markup} lit={report ? occupantsOf(chart, report).map(([, state]) => state) : []} />
        </div>
        {chart !== 'supervision' && (
          <aside>
            <Activity chart={chart} report={report} />
          </aside>
        )}
      </div>
    </>
  );
}
