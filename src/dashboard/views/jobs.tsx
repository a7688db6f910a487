import type { JSX } from 'preact';
import { jobStates } from '../../protocol/job-states.js';
import type { Job } from '../../protocol/jobs.js';
import type { Cluster } from '../data/cluster.js';
import { loadJobPage } from '../data/job-pages.js';
import { usePolled } from '../data/polling.js';
import { absent, countsByState, moment, runTime, words } from '../format.js';
import { Badge, Card, Empty, Loaded, Table } from '../parts/basics.js';
import { withQuery, type Query } from '../route.js';

function show(query: Query): void {
  location.hash = withQuery('/jobs', query);
}

function Filters({ filter }: { filter: Query }): JSX.Element {
  const field = (name: string, label: string): JSX.Element => (
    <label>
      {label}
      <input
        placeholder="any"
        defaultValue={filter[name] ?? ''}
        onChange={(event) => show({ ...filter, [name]: event.currentTarget.value.trim() })}
      />
    </label>
  );
  return (
    <div class="filters" role="search">
      <label>
        State
        <select value={filter.state ?? ''} onChange={(event) => show({ ...filter, state: event.currentTarget.value })}>
          <option value="">any</option>
          {jobStates.map((state) => (
            <option>{state}</option>
          ))}
        </select>
      </label>
      {field('queue', 'Queue')}
      {field('owner', 'Owner')}
      <label class="apart">
        Go to job
        <input
          placeholder="id"
          onKeyDown={({ key, currentTarget: { value } }) => {
            if (key === 'Enter') location.hash = `/jobs/${encodeURIComponent(value.trim())}`;
          }}
        />
      </label>
    </div>
  );
}

function JobRow({ job }: { job: Job }): JSX.Element {
  return (
    <tr>
      <td class="number muted">{job.id}</td>
      <td class="name">
        <a href={`#/jobs/${job.id}`} title={job.name}>
          {job.name}
        </a>
      </td>
      <td>
        <Badge state={job.state} /> <span class="muted">{job.reason && words(job.reason)}</span>
      </td>
      <td>{job.queue}</td>
      <td>{job.owner}</td>
      <td>{job.worker ?? absent}</td>
      <td>{moment(job.submittedAt)}</td>
      <td class="number">{runTime(job)}</td>
    </tr>
  );
}

function totals({ leader }: Cluster): string {
  return countsByState(leader?.telemetry.ok ? leader.telemetry.value.jobs : {}).join(' · ');
}

export function JobsView({ cluster, query }: { cluster: Cluster; query: Query }): JSX.Element {
  const { older: _older, newer: _newer, ...filter } = query;
  const page = usePolled(withQuery('', query), () => loadJobPage(cluster, query));
  const { older, newer } = page.value ?? {};
  const nothing = Object.keys(query).length > 0 ? 'No job matches.' : 'No jobs yet. Submit one with “xce submit”.';
  // A disabled button would drop the keyboard's focus while the next page loads.
  const turn = (label: string, to: Query | undefined): JSX.Element => (
    <button aria-disabled={!to} onClick={() => to && show({ ...filter, ...to })}>
      {label}
    </button>
  );
  return (
    <Card title="Jobs" aside={totals(cluster)}>
      <div class="toolbar">
        <Filters filter={filter} />
        <nav aria-label="Pages">
          {turn('Newest', query.older || query.newer ? {} : undefined)}
          {turn('‹ Newer', newer ? { newer } : undefined)}
          {turn('Older ›', older ? { older } : undefined)}
        </nav>
      </div>
      <Loaded from={page}>
        {({ jobs }) =>
          jobs.length === 0 ? (
            <Empty>
              {older || newer ? 'No match in this stretch of jobs. Turn the page to look further.' : nothing}
            </Empty>
          ) : (
            <Table columns={['#Id', 'Name', 'State', 'Queue', 'Owner', 'Worker', 'Submitted', '#Run time']}>
              {jobs.map((job) => (
                <JobRow key={job.id} job={job} />
              ))}
            </Table>
          )
        }
      </Loaded>
    </Card>
  );
}
