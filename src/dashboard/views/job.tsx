import type { JSX } from 'preact';
import { hasEnded } from '../../protocol/job-states.js';
import type { Job } from '../../protocol/jobs.js';
import type { Cluster } from '../data/cluster.js';
import { usePolled } from '../data/polling.js';
import { absent, countsByState, duration, mebibytes, moment, runTime, shellWord, words } from '../format.js';
import { Badge, Card, Loaded, Table } from '../parts/basics.js';
import { CancelButton } from '../parts/cancel-button.js';
import { Output } from '../parts/output.js';

function endingOf({ signal, exitCode, reason }: Job['attempts'][number]): string {
  if (signal) return signal;
  return exitCode === null ? words(reason ?? absent) : `exit code ${exitCode}`;
}

function Timeline({ job }: { job: Job }): JSX.Element {
  const steps: (readonly [time: string | null, text: string])[] = [
    [job.submittedAt, `Submitted by ${job.owner}`],
    ...job.attempts.flatMap((one): [string | null, string][] => [
      [one.assignedAt, `Attempt ${one.attempt} assigned to ${one.worker}`],
      [one.startedAt, `Attempt ${one.attempt} started`],
      [one.finishedAt, `Attempt ${one.attempt} ended: ${endingOf(one)}`],
    ]),
    [job.finishedAt, `Job ${job.state}`],
  ];
  return (
    <ol class="timeline">
      {steps.map(
        ([time, text]) =>
          time && (
            <li>
              {text} <time dateTime={time}>{moment(time)}</time>
            </li>
          ),
      )}
    </ol>
  );
}

function Details({ job }: { job: Job }): JSX.Element {
  const command = job.command?.map(shellWord).join(' ');
  const variables = Object.entries(job.env ?? {}).map(([name, value]) => `${name}=${value}`);
  const folded = (summary: string, text: string): JSX.Element => (
    <details>
      <summary>{summary}</summary>
      <pre>{text}</pre>
    </details>
  );
  const facts = {
    Reason: job.message ?? (job.reason && words(job.reason)),
    Command: command && <code>{command}</code>,
    Script: job.script && folded('Show', job.script),
    Folder: job.cwd && <code>{job.cwd}</code>,
    Queue: job.queue,
    Tasks: countsByState(job.tasks ?? {}).join(', '),
    CPUs: String(job.cpus),
    Memory: job.memoryBytes !== null && mebibytes(job.memoryBytes),
    GPUs: job.gpus > 0 && String(job.gpus),
    'Time limit': job.timeLimitMs !== null && duration(job.timeLimitMs),
    Retries: String(job.retries),
    Environment: variables.length > 0 && folded(`${variables.length} set`, variables.join('\n')),
  };
  return (
    <dl class="facts">
      {Object.entries(facts).map(
        ([name, value]) =>
          value && (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

function Attempts({ job }: { job: Job }): JSX.Element {
  return (
    <Table columns={['Attempt', 'Worker', 'Ending', '#Run time', '#CPU time', '#Peak memory']}>
      {job.attempts.map((one) => (
        <tr>
          <th scope="row">{one.attempt}</th>
          <td>{one.worker}</td>
          <td>{endingOf(one)}</td>
          <td class="number">{runTime(one)}</td>
          <td class="number">{one.finishedAt ? duration(one.usage.cpuMs) : absent}</td>
          <td class="number">{one.finishedAt ? mebibytes(one.usage.maxRssBytes) : absent}</td>
        </tr>
      ))}
    </Table>
  );
}

export function JobView({ cluster, id }: { cluster: Cluster; id: string }): JSX.Element {
  const polled = usePolled(id, () => cluster.call<'getJob'>(`/jobs/${encodeURIComponent(id)}`));
  return (
    <Loaded from={polled}>
      {(job) => (
        <>
          <header class="title">
            <span class="muted">Job {job.id}</span>
            <h1>{job.name}</h1>
            <Badge state={job.state} />
            {!hasEnded(job.state) && <CancelButton cluster={cluster} id={job.id} />}
          </header>
          <div class="columns">
            <Card title="Details">
              <Details job={job} />
            </Card>
            <Card title="Timeline">
              <Timeline job={job} />
            </Card>
          </div>
          {job.attempts.length > 0 && (
            <Card title="Attempts">
              <Attempts job={job} />
            </Card>
          )}
          {!job.array && <Output cluster={cluster} job={job} />}
        </>
      )}
    </Loaded>
  );
}
