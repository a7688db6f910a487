import type { JSX } from 'preact';
import type { Status } from '../../protocol/status.js';
import type { Cluster, Member } from '../data/cluster.js';
import { absent, count, words } from '../format.js';
import { Badge, Card, Empty, Problem, Table } from '../parts/basics.js';
import { LogPositions } from '../parts/log-positions.js';
import { Plot } from '../parts/plot.js';

function MemberRow({ member, leader }: { member: Member; leader: Status | undefined }): JSX.Element {
  const { id, address, mode, ackedLsn, report, isAwaited, refusal } = member;
  const status = report?.status;
  const verdicts = Object.entries(status?.recovery ?? {});
  return (
    <tr>
      <th scope="row">{id}</th>
      <td class="muted">{address}</td>
      <td>
        <Badge state={status?.role ?? (isAwaited ? 'asking' : refusal ? 'unavailable' : 'unreachable')} />
        {refusal && <span class="muted">{refusal.message}</span>}
        {status?.fenced && <Badge state="fenced" />}
        {!status && !isAwaited && !refusal && mode === 'streaming' && <span class="muted">from this browser</span>}
      </td>
      <td class="number">{status?.term ?? absent}</td>
      <td>
        {status ? verdicts.map(([part, verdict]) => <Badge prefix={part} state={verdict ?? 'unchecked'} />) : absent}
      </td>
      <td>{mode && mode !== 'leader' ? <Badge state={mode} /> : absent}</td>
      <td class="number">{leader && ackedLsn ? count(leader.lastLsn - ackedLsn) : absent}</td>
      <td class="number">{status ? count(status.pendingCommits) : absent}</td>
    </tr>
  );
}

function Outcomes({ members }: { members: readonly Member[] }): JSX.Element {
  const answers = members.flatMap(({ report }) => report?.telemetry ?? []);
  const measured = answers.flatMap((answer) => (answer.ok ? answer.value : []));
  if (measured.length === 0 && answers[0]?.ok === false) return <Problem error={answers[0].error} />;

  function tally(title: string, kind: 'resolutions' | 'refusals'): JSX.Element {
    const totals = new Map<string, number>();
    for (const [cause, times] of measured.flatMap((telemetry) => Object.entries(telemetry[kind]))) {
      totals.set(cause, (totals.get(cause) ?? 0) + times);
    }
    return (
      <div>
        <h3>{title}</h3>
        <dl>
          {[...totals].map(([cause, times]) => (
            <div class={times === 0 ? 'muted' : undefined}>
              <dt>{words(cause)}</dt>
              <dd>{count(times)}</dd>
            </div>
          ))}
        </dl>
      </div>
    );
  }
  return (
    <div class="tallies">
      {tally('Appended, and resolved by', 'resolutions')}
      {tally('Refused before the append', 'refusals')}
    </div>
  );
}

export function ClusterView({ cluster }: { cluster: Cluster }): JSX.Element {
  const { members, leader, failure, history, reports } = cluster;
  if (members.length === 0) {
    if (failure) return <Problem error={failure} />;
    if (reports[0]?.status.fenced) return <Empty>This controller is fenced. Open another to see the cluster.</Empty>;
    return <Empty>{reports.length > 0 ? 'This controller is not in a cluster yet.' : 'Loading…'}</Empty>;
  }
  return (
    <>
      <Card title="Members" aside="Replication and lag are as the leader sees them">
        <Table columns={['Member', 'Address', 'Role', '#Term', 'Verdicts', 'Replication', '#Lag', '#Pending commits']}>
          {members.map((member) => (
            <MemberRow key={member.id} member={member} leader={leader?.status} />
          ))}
        </Table>
      </Card>
      <Card title="The log" aside="How far each member has come, by its own account">
        <LogPositions members={members} />
      </Card>
      <div class="columns">
        <Card title="Commit rate" aside="On the leader">
          <Plot samples={history.samples} unit="/s" series={[{ name: 'commits', field: 'commitsPerSecond' }]} />
        </Card>
        <Card title="Latency" aside="The leader's mean for each second, in ms">
          <Plot
            samples={history.samples}
            unit="ms"
            series={[
              { name: 'commit', field: 'commitMs' },
              { name: 'fsync', field: 'fsyncMs' },
            ]}
          />
        </Card>
      </div>
      <Card title="Outcomes" aside="On the members that answer, since each started">
        <Outcomes members={members} />
      </Card>
    </>
  );
}
