import type { JSX } from 'preact';
import type { OutputOf } from '../../protocol/operations.js';
import type { Cluster } from '../data/cluster.js';
import { usePolled } from '../data/polling.js';
import { count, size, words } from '../format.js';
import { Card, Empty, Facts, Links, Loaded, Sentence, Table, Time } from '../parts/basics.js';
import { coloursFor } from '../parts/meter.js';
import { gpuTypesOf, holdingsMeter, obstaclesOf, WorkerActions, WorkerState } from '../parts/worker-cells.js';
import { useTitle, withQuery, workerPath } from '../route.js';

const maxListedAllocations = 500;

type Worker = OutputOf<'getWorker'>;

/** Time limits tell how long a drain can take, if every job has one. */
function DrainEnd({ worker: { draining, allocations } }: { worker: Worker }): JSX.Element | null {
  if (!draining || allocations.length === 0) return null;
  const ends = allocations.flatMap(({ endsBy }) => endsBy ?? []).sort();
  if (ends.length < allocations.length) return <>Not all have a time limit, so there is no telling for how long.</>;
  return <Sentence text={`Their time limits are up by ${ends.at(-1)}.`} />;
}

function WorkerPage({ cluster, worker }: { cluster: Cluster; worker: Worker }): JSX.Element {
  const { name, holders, allocations } = worker;
  const colourOf = coloursFor(holders.map(({ owner }) => owner).sort());
  const obstacles = obstaclesOf(worker);
  const others = Object.entries(worker.resources).map(
    ([resource, whole]) => `${resource}: ${count(worker.usedResources[resource] ?? 0)} of ${count(whole)}`,
  );
  return (
    <>
      <header class="title">
        <span class="muted">Worker</span>
        <h1>{name}</h1>
        <span>
          <WorkerState worker={worker} />
        </span>
        {cluster.mayAdminister && <WorkerActions cluster={cluster} worker={worker} />}
      </header>
      {obstacles.length > 0 && (
        <p class="banner wary">
          <Sentence text={obstacles.join(' ')} /> <DrainEnd worker={worker} />
        </p>
      )}
      <div class="columns">
        <Card title="Held now">
          <Facts
            of={{
              CPUs: holdingsMeter('cpus', [worker], colourOf),
              Memory: holdingsMeter('memoryBytes', [worker], colourOf),
              GPUs: holdingsMeter('gpus', [worker], colourOf),
              Other: others.join(', '),
            }}
          />
        </Card>
        <Card title="Details">
          <Facts
            of={{
              'GPU types': gpuTypesOf(worker),
              Labels: worker.labels.join(', '),
              Queues: worker.queues.join(', '),
              Containment: worker.containment && words(worker.containment),
              Joined: <Time at={worker.joinedAt} />,
            }}
          />
        </Card>
      </div>
      <Card title="Jobs on it" aside={<a href={withQuery('#/jobs', { worker: name })}>All that have run here</a>}>
        {allocations.length === 0 ? (
          <Empty>None.</Empty>
        ) : (
          <Table
            rows={allocations.slice(0, maxListedAllocations)}
            keyOf={({ id, attempt }) => `${id} ${attempt}`}
            columns={{
              Job: ({ id }) => <Links to="jobs" names={[id]} />,
              Owner: ({ owner }) => <span class={`key ${colourOf(owner)}`}>{owner}</span>,
              Queue: ({ queue }) => queue,
              '#CPUs': ({ cpus }) => count(cpus),
              '#Memory': ({ memoryBytes }) => memoryBytes > 0 && size(memoryBytes),
              'GPU indexes': ({ gpuIndexes }) => gpuIndexes.join(', '),
              'Ends by': ({ isStopping, endsBy }) =>
                isStopping ? 'being stopped' : endsBy ? <Time at={endsBy} /> : 'no limit',
            }}
          />
        )}
        {allocations.length > maxListedAllocations && (
          <p class="note">And {count(allocations.length - maxListedAllocations)} more.</p>
        )}
      </Card>
    </>
  );
}

export function WorkerView({ cluster, name }: { cluster: Cluster; name: string }): JSX.Element {
  const polled = usePolled(name, () => cluster.read('getWorker', workerPath(name)));
  useTitle(`Worker ${name}`);
  return <Loaded from={polled}>{(worker) => <WorkerPage cluster={cluster} worker={worker} />}</Loaded>;
}
