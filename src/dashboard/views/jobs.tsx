import type { JSX } from 'preact';
import type { Job } from '../../protocol/jobs.js';
import { succeed, type Result } from '../../protocol/result.js';
import type { Cluster } from '../data/cluster.js';
import { findPageAbove, loadJobPage, type Page } from '../data/job-pages.js';
import { usePolled } from '../data/polling.js';
import { countsByState, runTime } from '../format.js';
import { Card, Empty, Loaded, Sentence, Table, Time } from '../parts/basics.js';
import { Choice, Pages, TextFilter } from '../parts/filters.js';
import { idCell, progressCell, stateCell, stateOptions, workersCell } from '../parts/job-cells.js';
import { go, jobPath, useTitle, withQuery, type Query } from '../route.js';

const path = '/jobs';
const textFilters = { name: 'Name', queue: 'Queue', owner: 'Owner', worker: 'Worker' };

function Filters({ filter }: { filter: Query }): JSX.Element {
  return (
    <div class="filters" role="search">
      <Choice path={path} filter={filter} name="state" label="State" options={stateOptions} />
      {Object.entries(textFilters).map(([name, label]) => (
        <TextFilter path={path} filter={filter} name={name} label={label} />
      ))}
      <label>
        Go to job
        <input
          placeholder="id"
          onKeyDown={({ key, currentTarget: { value } }) =>
            key === 'Enter' && value.trim() && go(jobPath(value.trim()))
          }
        />
      </label>
    </div>
  );
}

function JobTable({ jobs }: { jobs: readonly Job[] }): JSX.Element {
  return (
    <Table
      rows={jobs}
      keyOf={({ id }) => id}
      columns={{
        Id: idCell,
        '~Name': ({ id, name }) => (
          <a class="clamped" href={`#${jobPath(id)}`} title={name}>
            {name}
          </a>
        ),
        State: stateCell,
        Tasks: jobs.some(({ array }) => array) && progressCell,
        Queue: ({ queue }) => queue,
        Owner: ({ owner }) => owner,
        Worker: workersCell,
        Submitted: ({ submittedAt }) => <Time at={submittedAt} />,
        '#Run time': (job) => job.startedAt && runTime(job),
      }}
    />
  );
}

function totals({ leader }: Cluster): string {
  return countsByState(leader?.telemetry.ok ? leader.telemetry.value.jobs : {}).join(' · ');
}

export function JobsView({ cluster, query }: { cluster: Cluster; query: Query }): JSX.Element {
  const { state, name, queue, owner, worker, older, newer } = query;
  const filter = { state, name, queue, owner, worker };
  const terms = Object.values(filter).filter(Boolean);
  useTitle(terms.length > 0 ? `Jobs: ${terms.join(', ')}` : 'Jobs');

  /** A page that is asked for by `newer` gets its usual address, so that the first one goes on showing new jobs. */
  async function load(): Promise<Result<Page | undefined>> {
    if (!newer) return loadJobPage(cluster, filter, older);
    const asked = location.hash;
    const found = await findPageAbove(cluster, filter, newer);
    if (found.ok && location.hash === asked) location.replace(withQuery(`#${path}`, { ...filter, ...found.value }));
    return found.ok ? succeed(undefined) : found;
  }
  const page = usePolled(withQuery(path, query), load);
  const next = page.value?.next;
  const nothing = terms.length > 0 || older ? 'No job matches.' : 'No jobs yet. Submit one with `xce submit`.';
  return (
    <Card title="Jobs" aside={totals(cluster)}>
      <div class="toolbar">
        <Filters filter={filter} />
        <Pages
          path={path}
          turns={{
            Newest: !!(older ?? newer) && filter,
            '‹ Newer': !!older && { ...filter, newer: String(Number(older) - 1) },
            'Older ›': !!next && { ...filter, older: next },
          }}
        />
      </div>
      <Loaded from={page}>
        {(value) =>
          value?.jobs.length ? (
            <JobTable jobs={value.jobs} />
          ) : (
            <Empty>
              <Sentence text={next ? 'No match in this stretch of jobs. Turn the page to look further.' : nothing} />
            </Empty>
          )
        }
      </Loaded>
    </Card>
  );
}
