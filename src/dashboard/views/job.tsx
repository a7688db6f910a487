import type { JSX } from 'preact';
import { hasEnded } from '../../protocol/job-states.js';
import type { Job } from '../../protocol/jobs.js';
import type { Cluster } from '../data/cluster.js';
import { splitId } from '../data/job-pages.js';
import { usePolled } from '../data/polling.js';
import { duration, outcome, remarkOn, runTime, size } from '../format.js';
import { Actions, type Action } from '../parts/actions.js';
import { Badge, Card, Links, Loaded, Sentence, Table, toneOf } from '../parts/basics.js';
import { Details, Resources } from '../parts/job-details.js';
import { Output } from '../parts/output.js';
import { Pipeline } from '../parts/pipeline.js';
import { Tasks } from '../parts/tasks.js';
import { Timeline } from '../parts/timeline.js';
import { jobPath, useTitle, type Query } from '../route.js';

/** Those that its state allows. */
function actionsOn(
  { id, state, reason, array, tasks, attempts, stopping, noRequeue }: Job,
  level: number,
): (Action | false)[] {
  const path = jobPath(id);
  const isOver = hasEnded(state);
  const mayWait = array ? !isOver : state === 'pending' && (level >= 2 || !splitId(id));
  const isStopped = (state === 'failed' || state === 'cancelled') && attempts.at(-1)?.finishedAt !== null;
  const mayRequeue = level >= 2 && (tasks ? tasks.running > 0 : state === 'running') && !stopping && !noRequeue;
  const aboutRequeue = {
    title: `Requeue job ${id}?`,
    detail: `${array ? 'Its running tasks are stopped, and wait' : 'It is stopped, and waits'} to start from the beginning. This uses up no retry.`,
    yes: 'Requeue it',
    no: 'Let it run',
  };
  const aboutCancel = {
    title: `Cancel job ${id}?`,
    detail: `${array ? 'Its running tasks are stopped, and no more start' : 'If it is running, its processes are stopped'}. Retry runs it again.`,
    yes: 'Cancel it',
    no: 'Keep it',
  };
  return [
    mayWait && reason !== 'held' && { label: 'Hold', path: `${path}/hold` },
    mayWait && reason === 'held' && { label: 'Release', path: `${path}/release` },
    (isStopped || !!tasks?.failed) &&
      reason !== 'dependency-failed' && {
        label: array && state !== 'cancelled' ? 'Retry failed tasks' : 'Retry',
        path: `${path}/retry`,
      },
    mayRequeue && { label: 'Requeue', path: `${path}/requeue`, question: aboutRequeue },
    !isOver && { label: 'Cancel job', path: `${path}/cancel`, question: aboutCancel },
  ];
}

function Attempts({ job: { attempts } }: { job: Job }): JSX.Element {
  return (
    <Table
      rows={attempts}
      keyOf={({ attempt }) => attempt}
      columns={{
        Attempt: ({ attempt }) => `Attempt ${attempt}`,
        Workers: ({ workers }) => <Links to="workers" names={workers} max={4} />,
        '~Ending': (one) =>
          one.finishedAt && <Sentence text={[outcome(one), one.message].filter(Boolean).join(': ')} />,
        '#Steps': attempts.some(({ steps }) => steps > 0) && (({ steps }) => steps),
        '#Run time': (one) => one.startedAt && runTime(one),
        '#CPU time': ({ usage }) => usage.cpuMs > 0 && duration(usage.cpuMs),
        '#Peak memory': ({ usage }) => usage.maxRssBytes > 0 && size(usage.maxRssBytes),
      }}
    />
  );
}

function JobPage({ cluster, job, query }: { cluster: Cluster; job: Job; query: Query }): JSX.Element {
  const task = splitId(job.id);
  return (
    <>
      <header class="title">
        <span class="muted">
          {task ? (
            <>
              Task {task.index} of <a href={`#${jobPath(task.array)}`}>array {task.array}</a>
            </>
          ) : (
            `Job ${job.id}`
          )}
        </span>
        <h1>{job.name}</h1>
        <span>
          <Badge state={job.state} /> <span class="muted">{remarkOn(job)}</span>
        </span>
        {cluster.mayChangeJobsOf(job.owner) && (
          <Actions cluster={cluster} subject={`job ${job.id}`} offered={actionsOn(job, cluster.level)} />
        )}
      </header>
      {job.stopping && (
        <p class="banner wary">
          <strong>It is being stopped.</strong> Its processes have been told to end, and are killed after their grace.
          Until then it holds its share of <Links to="workers" names={job.workers} />.
        </p>
      )}
      {job.message && (
        <p class={`banner ${toneOf(job.state)}`}>
          <strong>{hasEnded(job.state) ? 'Why it ended:' : 'Why it waits:'}</strong> <Sentence text={job.message} />
        </p>
      )}
      <div class="columns">
        <Card title="Details">
          <Details job={job} />
        </Card>
        <div class="stack">
          <Card title="Resources" aside={job.state === 'running' && 'Use is reported twice a minute'}>
            <Resources job={job} />
          </Card>
          <Card title="Timeline">
            <Timeline job={job} />
          </Card>
        </div>
      </div>
      {!task && <Pipeline cluster={cluster} job={job} />}
      {job.array ? <Tasks cluster={cluster} job={job} query={query} /> : <Output cluster={cluster} job={job} />}
      {job.attempts.length > 0 && (
        <Card title="Attempts">
          <Attempts job={job} />
        </Card>
      )}
    </>
  );
}

export function JobView({ cluster, id, query }: { cluster: Cluster; id: string; query: Query }): JSX.Element {
  const polled = usePolled(id, () => cluster.read('getJob', jobPath(id)));
  useTitle(polled.value ? `${id} ${polled.value.name} (${polled.value.state})` : `Job ${id}`);
  return <Loaded from={polled}>{(job) => <JobPage cluster={cluster} job={job} query={query} />}</Loaded>;
}
