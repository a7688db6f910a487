import type { JSX } from 'preact';
import type { OutputOf } from '../../protocol/operations.js';
import type { Pool, Queue } from '../../protocol/queues.js';
import { hourMs } from '../../protocol/time.js';
import type { Cluster } from '../data/cluster.js';
import { usePolled } from '../data/polling.js';
import { count, counted, duration, percent, rounded, size, sum } from '../format.js';
import { Actions } from '../parts/actions.js';
import { Badge, Card, Facts, Loaded, Table } from '../parts/basics.js';
import { Meter } from '../parts/meter.js';
import { useTitle, withQuery } from '../route.js';

const usageReloadMs = 10_000;

type Usage = OutputOf<'usage'>['usage'];

function Policy({ queue, queues }: { queue: Queue; queues: readonly Queue[] }): JSX.Element {
  const { name, maxCpusPerOwner, maxGpusPerOwner, defaultTimeLimitMs, maxTimeLimitMs, maxPriority, minGpus } = queue;
  const perOwner = [
    maxCpusPerOwner !== null && counted(maxCpusPerOwner, 'CPU'),
    maxGpusPerOwner !== null && counted(maxGpusPerOwner, 'GPU'),
  ].filter(Boolean);
  const timeLimits = [
    defaultTimeLimitMs !== null && `${duration(defaultTimeLimitMs)} by default`,
    maxTimeLimitMs !== null && `at most ${duration(maxTimeLimitMs)}`,
  ].filter(Boolean);
  const jobsIn = (state: 'pending' | 'running'): JSX.Element => (
    <a href={withQuery('#/jobs', { queue: name, state })}>
      {count(queue[state])} {state}
    </a>
  );
  return (
    <Facts
      of={{
        Jobs: (
          <>
            {jobsIn('running')}, {jobsIn('pending')}
          </>
        ),
        Priority: String(queue.priority),
        'At a time': queue.maxRunning !== null && `at most ${counted(queue.maxRunning, 'job')}`,
        'Open to': queue.closed ? 'nobody, while it is closed' : queue.owners.join(', ') || 'everyone',
        Workers:
          queue.require.length > 0 &&
          `those with ${queue.require.join(', ')}${queue.dedicated ? ', which are dedicated to it' : ''}`,
        'Each owner': perOwner.length > 0 && `at most ${perOwner.join(' and ')}`,
        'Time limit': timeLimits.join(', '),
        'Job priority': maxPriority !== null && `at most ${maxPriority}`,
        GPUs: minGpus !== null && `at least ${minGpus} for each job`,
        Preempts: queue.preempts.join(', '),
        'Preempted by': queues.flatMap((other) => (other.preempts.includes(name) ? other.name : [])).join(', '),
      }}
    />
  );
}

/** Everyone who holds something in the queue, or did in the last day. */
function Shares({ queue, usage }: { queue: Queue; usage: Usage }): JSX.Element {
  const { holders, maxCpusPerOwner, maxGpusPerOwner } = queue;
  const past = usage.filter((row) => row.queue === queue.name);
  const owners = [...new Set([...holders, ...past].map(({ owner }) => owner))].sort();
  if (owners.length === 0) return <p class="note">Nobody has used it in the last day.</p>;
  const rows = owners.map((owner) => ({
    ...(holders.find((holding) => holding.owner === owner) ?? { owner, cpus: 0, memoryBytes: 0, gpus: 0 }),
    cpuHours: past.find((row) => row.owner === owner)?.cpuHours ?? 0,
  }));
  const [allCpus, allHours] = [sum(rows.map(({ cpus }) => cpus)), sum(rows.map(({ cpuHours }) => cpuHours))];
  const outOf = (held: number, limit: number | null): string =>
    `${count(held)}${limit === null ? '' : ` of ${count(limit)}`}`;
  return (
    <Table
      rows={rows}
      keyOf={({ owner }) => owner}
      columns={{
        Owner: ({ owner }) => <a href={withQuery('#/jobs', { queue: queue.name, owner })}>{owner}</a>,
        'Share now': ({ owner, cpus }) => (
          <Meter shares={[{ name: owner, amount: cpus, series: 'series-0' }]} whole={allCpus}>
            {percent(cpus, allCpus)}
          </Meter>
        ),
        '#CPUs': ({ cpus }) => outOf(cpus, maxCpusPerOwner),
        '#Memory': ({ memoryBytes }) => memoryBytes > 0 && size(memoryBytes),
        '#GPUs': ({ gpus }) => (gpus > 0 || !!maxGpusPerOwner) && outOf(gpus, maxGpusPerOwner),
        '#Last day': ({ cpuHours }) => cpuHours > 0 && `${rounded(cpuHours)} CPU h (${percent(cpuHours, allHours)})`,
      }}
    />
  );
}

function Controls({ cluster, queue: { name, closed, paused } }: { cluster: Cluster; queue: Queue }): JSX.Element {
  const path = `/queues/${encodeURIComponent(name)}`;
  const question = {
    title: `Pause ${name}?`,
    detail: 'Its running jobs go on and it still takes submits, but nothing starts until it is resumed.',
    yes: 'Pause it',
    no: 'Leave it',
  };
  const action = paused
    ? { label: 'Resume', path: `${path}/resume` }
    : { label: 'Pause', path: `${path}/pause`, question };
  return (
    <div class="actions">
      <span>
        <Badge state={closed ? 'closed' : 'open'} />
        {paused && <Badge state="paused" />}
      </span>
      {cluster.mayAdminister && <Actions cluster={cluster} subject={name} offered={[action]} />}
    </div>
  );
}

function Pools({ pools }: { pools: readonly Pool[] }): JSX.Element {
  const meters = pools.map(({ name, used, count: whole }) => [
    name,
    <Meter shares={[{ name, amount: used, series: 'series-0' }]} whole={whole}>
      {count(used)} of {count(whole)}
    </Meter>,
  ]);
  return (
    <Card title="Pools" aside="Counted over the whole cluster">
      <Facts of={Object.fromEntries(meters)} />
    </Card>
  );
}

export function QueuesView({ cluster }: { cluster: Cluster }): JSX.Element {
  const polled = usePolled('queues', () => cluster.read('listQueues', '/queues'));
  const { pools = [] } = usePolled('pools', () => cluster.read('listPools', '/pools')).value ?? {};
  const since = new Date(Date.now() - 24 * hourMs).toISOString();
  const { usage = [] } =
    usePolled('usage', () => cluster.read('usage', '/usage', { since }), usageReloadMs).value ?? {};
  useTitle('Queues');
  return (
    <Loaded from={polled}>
      {({ queues }) => (
        <>
          {queues.map((queue) => (
            <Card key={queue.name} title={queue.name} aside={<Controls cluster={cluster} queue={queue} />}>
              <div class="queue">
                <Policy queue={queue} queues={queues} />
                <Shares queue={queue} usage={usage} />
              </div>
            </Card>
          ))}
          {pools.length > 0 && <Pools pools={pools} />}
        </>
      )}
    </Loaded>
  );
}
