import type { JSX } from 'preact';
import type { Telemetry } from '../../protocol/telemetry.js';
import type { Cluster, Report } from '../data/cluster.js';
import { count, sum, timeOfDay, words } from '../format.js';
import { Card, Empty, Problem } from '../parts/basics.js';
import { charts, Diagram } from '../parts/diagram.js';
import { go, useTitle, withQuery, type Query } from '../route.js';

const maxListedOccupants = 40;

/** Who is in a state: one actor by name, or a number of jobs or commits. */
type Occupant = readonly [who: string, state: string];

/** Jobs, attempts and commits are too many to name, so their charts have counts, by state. */
function countsOf(chart: string, { status, telemetry }: Report): Record<string, number> | undefined {
  if (!telemetry.ok) return undefined;
  if (chart === 'job') return telemetry.value.jobs;
  if (chart === 'stop') return telemetry.value.attempts;
  if (chart !== 'commit') return undefined;
  const { ack = 0, ...failures } = telemetry.value.resolutions;
  return { pending: status.pendingCommits, committed: ack, failed: sum(Object.values(failures)) };
}

function occupantsOf(chart: string, report: Report): Occupant[] {
  const counts = countsOf(chart, report);
  if (counts) return Object.entries(counts).map(([state, total]) => [count(total), state]);
  const actors = report.telemetry.ok ? report.telemetry.value.actors : [];
  return actors.filter((actor) => actor.chart === chart).map(({ id, state }) => [id, state]);
}

function LiveDiagram(props: { chart: string; markup: string; report: Report | undefined }): JSX.Element {
  const { chart, markup, report } = props;
  const counts = report && countsOf(chart, report);
  const outcomes = chart === 'commit' && report?.telemetry.ok ? report.telemetry.value.resolutions : {};
  const states = report ? occupantsOf(chart, report).map(([, state]) => state) : [];
  const lit = states.filter((state) => counts?.[state] !== 0);
  return <Diagram markup={markup} lit={lit} counts={{ ...counts, ...outcomes }} />;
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
      {!countsOf(chart, report) && (
        <Card title="Latest transitions">
          <Transitions chart={chart} telemetry={report.telemetry.value} />
        </Card>
      )}
    </>
  );
}

export function ChartsView(props: { cluster: Cluster; chart: string | undefined; query: Query }): JSX.Element {
  const { cluster, chart = 'role', query } = props;
  const { members, leader, reports } = cluster;
  const report = query.member ? reports.find(({ status }) => status.id === query.member) : (leader ?? reports[0]);
  const shown = charts.get(chart);
  useTitle(`The ${words(chart)} chart`);
  if (!shown) return <Empty>There is no such chart.</Empty>;
  return (
    <>
      <div class="toolbar">
        <nav aria-label="Charts">
          {[...charts.keys()].map((id) => (
            <a href={withQuery(`#/charts/${id}`, query)} aria-current={id === chart ? 'page' : undefined}>
              {words(id)}
            </a>
          ))}
        </nav>
        <select
          aria-label="Member"
          value={query.member ?? ''}
          onChange={(event) => go(`/charts/${chart}`, { member: event.currentTarget.value })}
        >
          <option value="">Follow the leader</option>
          {members.map(({ id }) => (
            <option>{id}</option>
          ))}
        </select>
      </div>
      <div class="with-aside">
        <div class="card">
          <p class="note">{shown.about}</p>
          <LiveDiagram chart={chart} markup={shown.markup} report={report} />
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
