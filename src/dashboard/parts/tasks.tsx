import type { JSX } from 'preact';
import { jobStates, type JobState } from '../../protocol/job-states.js';
import type { Job } from '../../protocol/jobs.js';
import type { OutputOf } from '../../protocol/operations.js';
import type { Cluster } from '../data/cluster.js';
import { loadTaskPage, splitId } from '../data/job-pages.js';
import { usePolled } from '../data/polling.js';
import { count, countsByState, runTime, size } from '../format.js';
import { jobPath, withQuery, type Query } from '../route.js';
import { Card, Empty, Loaded, Table } from './basics.js';
import { Choice, Pages, TextFilter } from './filters.js';
import { idCell, stateCell, stateOptions, workersCell } from './job-cells.js';

type Cell = OutputOf<'mapTasks'>['cells'][number];

const mapCells = 600;
const mapReloadMs = 2000;
/** A cell of several tasks takes the colour of the first of these that it holds, so that no failure is hidden. */
const byUrgency: readonly JobState[] = ['failed', 'running', 'starting', 'pending', 'cancelled', 'done'];

function MapCell({ id, cell: { first, last, tasks } }: { id: string; cell: Cell }): JSX.Element {
  const state = byUrgency.find((candidate) => tasks[candidate]);
  const [href, title] =
    first === last
      ? [jobPath(`${id}_${first}`), `Task ${first}: ${state}`]
      : [
          withQuery(jobPath(id), { from: String(first), state: state === 'failed' ? state : undefined }),
          `Tasks ${first} to ${last}: ${countsByState(tasks).join(', ')}`,
        ];
  // The list below offers the same to the keyboard, without hundreds of stops.
  return <a class={`task-${state}`} href={`#${href}`} title={title} tabIndex={-1} />;
}

function TaskMap({ cluster, job: { id, tasks, array } }: { cluster: Cluster; job: Job }): JSX.Element {
  const query = { cells: String(mapCells) };
  const polled = usePolled(id, () => cluster.read('mapTasks', `${jobPath(id)}/task-map`, query), mapReloadMs);
  const perCell = Math.ceil((array?.size ?? 0) / mapCells);
  return (
    <>
      <p class="legend">
        {jobStates.map(
          (state) =>
            !!tasks?.[state] && (
              <a class={`key task-${state}`} href={`#${withQuery(jobPath(id), { state })}`}>
                {count(tasks[state])} {state}
              </a>
            ),
        )}
        {perCell > 1 && <span class="muted">A square is {count(perCell)} tasks, and is red if any has failed</span>}
      </p>
      <Loaded from={polled}>
        {({ cells }) => (
          <div class="task-map" role="group" aria-label="Map of tasks">
            {cells.map((cell) => (
              <MapCell id={id} cell={cell} />
            ))}
          </div>
        )}
      </Loaded>
    </>
  );
}

export function Tasks({ cluster, job, query }: { cluster: Cluster; job: Job; query: Query }): JSX.Element {
  const { state, worker, from } = query;
  const path = jobPath(job.id);
  const filter = { state, worker };
  const page = usePolled(withQuery(path, query), () => loadTaskPage(cluster, job.id, query));
  const last = splitId(page.value?.next ?? '')?.index;
  return (
    <Card title="Tasks">
      <TaskMap cluster={cluster} job={job} />
      <div class="toolbar">
        <div class="filters" role="search">
          <Choice path={path} filter={filter} name="state" label="State" options={stateOptions} />
          <TextFilter path={path} filter={filter} name="worker" label="Worker" />
          <TextFilter path={path} filter={{ ...filter, from }} name="from" label="From index" />
        </div>
        <Pages
          path={path}
          turns={{ First: !!from && filter, 'Next ›': last !== undefined && { ...filter, from: String(last + 1) } }}
        />
      </div>
      <Loaded from={page}>
        {({ jobs, next }) =>
          jobs.length === 0 ? (
            <Empty>
              {next ? 'No match in this stretch of tasks. Turn the page to look further.' : 'No task matches.'}
            </Empty>
          ) : (
            <Table
              rows={jobs}
              keyOf={({ id }) => id}
              columns={{
                Task: idCell,
                State: stateCell,
                '~Line': job.array?.range === null && (({ line }) => line && <code class="clamped">{line}</code>),
                Worker: workersCell,
                '#Attempts': ({ attempts }) => attempts.length > 0 && attempts.at(-1)?.attempt,
                '#Peak memory': ({ usage }) => usage.maxRssBytes > 0 && size(usage.maxRssBytes),
                '#Run time': (task) => task.startedAt && runTime(task),
              }}
            />
          )
        }
      </Loaded>
    </Card>
  );
}
