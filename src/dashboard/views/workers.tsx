import type { JSX } from 'preact';
import type { Holding, Worker } from '../../protocol/workers.js';
import type { Cluster } from '../data/cluster.js';
import { usePolled } from '../data/polling.js';
import { count, counted, sum } from '../format.js';
import { Card, Empty, Links, Loaded, Sentence, Table } from '../parts/basics.js';
import { Choice, TextFilter } from '../parts/filters.js';
import { coloursFor } from '../parts/meter.js';
import {
  amountOf,
  describeHolding,
  gpuTypesOf,
  holdersOf,
  holdingsMeter,
  obstaclesOf,
  takesJobs,
  usedOn,
  WorkerActions,
  WorkerState,
  type Resource,
} from '../parts/worker-cells.js';
import { useTitle, withQuery, workerPath, type Query } from '../route.js';

const path = '/workers';
const maxListedWorkers = 200;
/** Each takes a request of its own. The rest give a count, and their own pages name the jobs. */
const maxDrainsDetailed = 8;
const drainReloadMs = 3000;
const resources: Record<string, Resource> = { CPUs: 'cpus', Memory: 'memoryBytes', GPUs: 'gpus' };

type Colours = (owner: string) => string;

function Holders(props: { holders: readonly Holding[]; colourOf: Colours; worker?: string }): JSX.Element {
  return (
    <div class="legend">
      {props.holders.map((holding) => (
        <span class={`key ${props.colourOf(holding.owner)}`}>
          <a href={withQuery('#/jobs', { state: 'running', owner: holding.owner, worker: props.worker })}>
            {holding.owner}
          </a>{' '}
          {describeHolding(holding)}
        </span>
      ))}
    </div>
  );
}

function Totals({ workers, colourOf }: { workers: readonly Worker[]; colourOf: Colours }): JSX.Element {
  const present = workers.filter(({ state }) => state !== 'lost');
  const holders = holdersOf(present);
  return (
    <Card title="Held now" aside="Free is what workers that take jobs have left">
      <div class="totals">
        {Object.entries(resources).map(([label, resource]) => {
          const meter = holdingsMeter(resource, present, colourOf);
          const free = sum(workers.filter(takesJobs).map((worker) => worker[resource] - usedOn(worker, resource)));
          return (
            meter && (
              <div>
                <h3>
                  {label}, {amountOf(resource, free)} free
                </h3>
                {meter}
              </div>
            )
          );
        })}
      </div>
      <Holders holders={holders} colourOf={colourOf} />
    </Card>
  );
}

function AwaitedJobs({ cluster, name }: { cluster: Cluster; name: string }): JSX.Element {
  const { value } = usePolled(name, () => cluster.read('getWorker', workerPath(name)), drainReloadMs);
  return <Links to="jobs" names={value?.allocations.map(({ id }) => id) ?? []} max={5} />;
}

function WorkerTable(props: { cluster: Cluster; workers: readonly Worker[]; colourOf: Colours }): JSX.Element {
  const { cluster, workers, colourOf } = props;
  const detailed = workers.filter(({ draining, running }) => draining && running > 0).slice(0, maxDrainsDetailed);
  const meterOf = (worker: Worker, resource: Resource): JSX.Element | false =>
    holdingsMeter(resource, [worker], colourOf);
  return (
    <Table
      rows={workers}
      keyOf={({ name }) => name}
      columns={{
        Worker: ({ name, labels }) => (
          <>
            <Links to="workers" names={[name]} />
            {labels.length > 0 && <div class="labels">{labels.join(', ')}</div>}
          </>
        ),
        '~State': (worker) => (
          <>
            <WorkerState worker={worker} /> <Sentence text={obstaclesOf(worker).join(' ')} />{' '}
            {detailed.includes(worker) && <AwaitedJobs cluster={cluster} name={worker.name} />}
          </>
        ),
        CPUs: (worker) => meterOf(worker, 'cpus'),
        Memory: (worker) => meterOf(worker, 'memoryBytes'),
        GPUs: (worker) =>
          worker.gpus > 0 && (
            <>
              {meterOf(worker, 'gpus')} <span class="muted">{gpuTypesOf(worker)}</span>
            </>
          ),
        '~Held by': ({ name, holders }) =>
          holders.length > 0 && <Holders holders={holders} colourOf={colourOf} worker={name} />,
        '#Jobs': ({ running }) => count(running),
        '#': cluster.mayAdminister && ((worker) => <WorkerActions cluster={cluster} worker={worker} />),
      }}
    />
  );
}

function matches(worker: Worker, { find = '', show }: Query): boolean {
  const names = [worker.name, ...worker.labels, ...worker.gpuTypes, ...worker.holders.map(({ owner }) => owner)];
  return names.some((name) => name.includes(find)) && (!show || takesJobs(worker) === (show === 'taking'));
}

export function WorkersView({ cluster, query }: { cluster: Cluster; query: Query }): JSX.Element {
  const polled = usePolled('workers', () => cluster.read('listWorkers', path));
  useTitle('Workers');
  return (
    <Loaded from={polled}>
      {({ workers }) => {
        if (workers.length === 0)
          return (
            <Empty
              children={<Sentence text="No worker has joined, so jobs will wait. Start one with `xce worker`." />}
            />
          );
        const colourOf = coloursFor(holdersOf(workers).map(({ owner }) => owner));
        const found = workers.filter((worker) => matches(worker, query));
        const options = { '': 'all', taking: 'taking jobs', idle: 'taking none' };
        return (
          <>
            <Totals workers={workers} colourOf={colourOf} />
            <Card
              title="Workers"
              aside={`${count(workers.filter(takesJobs).length)} of ${counted(workers.length, 'worker')} taking jobs`}
            >
              <div class="toolbar filters" role="search">
                <Choice path={path} filter={query} name="show" label="Show" options={options} />
                <TextFilter path={path} filter={query} name="find" label="Name, label or owner" />
              </div>
              {found.length === 0 ? (
                <Empty>No worker matches.</Empty>
              ) : (
                <WorkerTable cluster={cluster} workers={found.slice(0, maxListedWorkers)} colourOf={colourOf} />
              )}
              {found.length > maxListedWorkers && (
                <p class="note">{count(found.length - maxListedWorkers)} more match. Narrow the filter to see them.</p>
              )}
            </Card>
          </>
        );
      }}
    </Loaded>
  );
}
