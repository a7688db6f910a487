import type { JSX } from 'preact';
import type { Status } from '../../protocol/status.js';
import type { Telemetry } from '../../protocol/telemetry.js';
import type { Cluster, Member, Report } from '../data/cluster.js';
import { count, counted, size, words } from '../format.js';
import { Badge, Card, Empty, Facts, Problem, Sentence, Table, Time } from '../parts/basics.js';
import { LogPositions } from '../parts/log-positions.js';
import { Meter } from '../parts/meter.js';
import { Plot } from '../parts/plot.js';
import { useTitle } from '../route.js';

/** The loss of a learner costs the cluster nothing, so it is not shown in red. */
const toneOfLoss = ({ voter }: Member): string => (voter ? 'bad' : 'wary');

function Role({ member }: { member: Member }): JSX.Element {
  const { report, isAwaited, refusal, mode } = member;
  if (report) return <Badge state={report.status.fenced ? 'fenced' : report.status.role} />;
  if (isAwaited) return <Badge state="asking" />;
  if (refusal) return <Badge state="unavailable" />;
  return <Badge state="unreachable" tone={mode === 'streaming' || mode === 'leader' ? 'wary' : toneOfLoss(member)} />;
}

/** Status keeps the verdicts of a start even after healing, so they count only while the member is fenced. */
function Health({ status: { fenced, healed, recovery } }: { status: Status }): JSX.Element {
  if (fenced) return <Sentence text={fenced} />;
  if (healed) {
    return (
      <details>
        <summary>
          <Badge state="healed" /> It was damaged, healed at <Time at={healed.at} />, and needs nothing
        </summary>
        <p class="note">
          It was fenced because <Sentence text={healed.from} />.
          {healed.oldFiles && <Sentence text={` Its old files are in \`${healed.oldFiles}\`, and can be deleted.`} />}
        </p>
      </details>
    );
  }
  if (!recovery.state) return <>Checking its log</>;
  return (
    <>
      <Badge state="sound" />
      {recovery.log === 'TRUNCATED' && ' It dropped an unfinished write when it started, and needs nothing'}
    </>
  );
}

function healthOf({ report, refusal, isAwaited, mode, voter }: Member): JSX.Element | string | false {
  if (report) return <Health status={report.status} />;
  if (refusal) return <Sentence text={refusal.message} />;
  if (mode === 'streaming') return 'Only this page cannot reach it; the leader does';
  return !isAwaited && !voter && 'It has no vote, so the quorum does not miss it';
}

/** Only the leader knows who keeps up with it. */
function Margin({ members }: { members: readonly Member[] }): JSX.Element {
  const voters = members.filter(({ voter }) => voter);
  const sound = voters.filter(
    ({ mode, report }) => (mode === 'leader' || mode === 'streaming') && !report?.status.fenced,
  );
  const spare = sound.length - (Math.floor(voters.length / 2) + 1);
  return (
    <p class={`margin ${spare > 0 ? 'good' : 'wary'}`}>
      {sound.length} of {counted(voters.length, 'voter')} in step.{' '}
      <strong>
        {spare > 0
          ? `The cluster can take ${counted(spare, 'more failure')}.`
          : 'The cluster can take no more failures.'}
      </strong>
    </p>
  );
}

function Members({ members, leader }: { members: readonly Member[]; leader: Status | undefined }): JSX.Element {
  return (
    <Table
      rows={members}
      keyOf={({ id }) => id}
      columns={{
        Member: ({ id }) => id,
        Address: ({ address }) => <span class="muted">{address}</span>,
        Vote: ({ voter }) => (voter ? 'voter' : 'learner'),
        Role: (member) => <Role member={member} />,
        '#Term': ({ report }) => report?.status.term || undefined,
        Replication: (member) =>
          member.mode &&
          member.mode !== 'leader' && (
            <Badge state={member.mode} tone={member.mode === 'disconnected' ? toneOfLoss(member) : undefined} />
          ),
        '#Lag': ({ ackedLsn }) => leader && !!ackedLsn && count(leader.lastLsn - ackedLsn),
        '#Pending commits': ({ report }) => report && count(report.status.pendingCommits),
        '~Health': healthOf,
      }}
    />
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

/** `space` is missing from the telemetry of release 1.0.0. */
function Room({ leader: { status, telemetry } }: { leader: Report }): JSX.Element {
  const { space }: Partial<Telemetry> = telemetry.ok ? telemetry.value : {};
  const known = Math.min(...status.members.map(({ knownLevel }) => knownLevel ?? 0));
  const gauge = (used: number, most: number, format: (amount: number) => string): JSX.Element => (
    <Meter
      shares={[{ name: 'used', amount: used, series: used > 0.8 * most ? 'near-limit' : 'series-0' }]}
      whole={most}
    >
      {format(used)} of {format(most)}
    </Meter>
  );
  const upgrade =
    known > status.level ? `. Every member knows level ${known}; \`xce cluster upgrade\` turns it on` : '';
  return (
    <Card title="The state" aside="What every controller keeps in memory">
      <Facts
        of={{
          Records: space && gauge(space.records, space.maxRecords, count),
          Size: space && gauge(space.bytes, space.maxBytes, size),
          'Feature level': <Sentence text={`${status.level}${upgrade}`} />,
        }}
      />
    </Card>
  );
}

export function ClusterView({ cluster }: { cluster: Cluster }): JSX.Element {
  const { members, leader, failure, history, reports } = cluster;
  useTitle('Cluster');
  if (members.length === 0) {
    if (failure) return <Problem error={failure} />;
    return (
      <Empty>{reports.length > 0 ? 'This controller knows no members. Open another to see them.' : 'Loading…'}</Empty>
    );
  }
  return (
    <>
      <Card title="Members" aside="Replication and lag are as the leader sees them">
        {leader && <Margin members={members} />}
        <Members members={members} leader={leader?.status} />
      </Card>
      <Card title="The log" aside="How far each member has come, by its own account">
        <LogPositions members={members} />
      </Card>
      <div class="columns">
        <Card title="Commit rate" aside="Log entries of every kind, on the leader">
          <Plot samples={history.samples} unit="/s" series={[{ name: 'commits', field: 'commitsPerSecond' }]} />
        </Card>
        <Card title="Latency" aside="The leader's mean for each second, in ms">
          <Plot
            samples={history.samples}
            unit="ms"
            series={[
              { name: 'request', field: 'commitMs' },
              { name: 'fsync', field: 'fsyncMs' },
            ]}
          />
        </Card>
      </div>
      <div class="columns">
        <Card title="Outcomes of requests" aside="On the members that answer, since each started">
          <Outcomes members={members} />
        </Card>
        {leader && <Room leader={leader} />}
      </div>
    </>
  );
}
