import type { JSX } from 'preact';
import type { Job } from '../../protocol/jobs.js';
import { count, counted, duration, percent, rounded, shellWord, size, words } from '../format.js';
import { withQuery } from '../route.js';
import { Facts, Links, Time } from './basics.js';
import { Meter } from './meter.js';

/** A worker reports use only twice a minute, so the mean of a job that has run for less would be far too low. */
const minLiveMeanMs = 300_000;

function folded(summary: string, text: string): JSX.Element {
  return (
    <details>
      <summary>{summary}</summary>
      <pre>{text}</pre>
    </details>
  );
}

const code = (text: string | null | undefined): JSX.Element | false => !!text && <code>{text}</code>;
const jobLinks = (ids: readonly string[]): JSX.Element | false => ids.length > 0 && <Links to="jobs" names={ids} />;
const pairs = (record: object): string[] => Object.entries(record).map(([name, value]) => `${name}=${value}`);

function warningOf({ warning }: Job): string | null {
  return warning && `${warning.signal}, ${duration(warning.beforeMs)} before the time limit`;
}

export function Details({ job }: { job: Job }): JSX.Element {
  const variables = pairs(job.env ?? {});
  const steps = job.attempts.at(-1)?.steps;
  return (
    <Facts
      of={{
        Line: code(job.line),
        Command: job.attached ? 'Steps, from the terminal that holds it' : code(job.command?.map(shellWord).join(' ')),
        Script: job.script && folded(job.context?.scriptPath ?? 'Show', job.script),
        Arguments: code(job.args.map(shellWord).join(' ')),
        Folder: code(job.cwd),
        Owner: <a href={withQuery('#/jobs', { owner: job.owner })}>{job.owner}</a>,
        Queue: <a href={withQuery('#/jobs', { queue: job.queue })}>{job.queue}</a>,
        [job.nodes > 1 ? 'Workers' : 'Worker']: job.workers.length > 0 && (
          <Links to="workers" names={job.workers} max={job.nodes} />
        ),
        Gang:
          job.nodes * job.ranksPerNode > 1 &&
          `${counted(job.nodes, 'worker')}, ${counted(job.ranksPerNode, 'rank')} on each`,
        Steps: !!steps && `${count(steps)} started in this attempt`,
        Array: job.array && (job.array.range ?? counted(job.array.size, 'line')),
        'At a time': job.array?.maxRunning && count(job.array.maxRunning),
        Priority: job.priority !== 0 && job.priority,
        Retries: job.retries,
        'Not before': job.beginAt && <Time at={job.beginAt} />,
        'Starts by': job.expectedStartAt && <Time at={job.expectedStartAt} />,
        'After success': jobLinks(job.afterOk),
        'After failure': jobLinks(job.afterFail),
        'After the end': jobLinks(job.afterAny),
        'After the start': jobLinks(job.afterStart),
        Singleton: job.singleton && "After its owner's earlier jobs of this name",
        Requires: job.require.join(', '),
        'Only on': job.on.length > 0 && <Links to="workers" names={job.on} />,
        'Not on': job.notOn.length > 0 && <Links to="workers" names={job.notOn} />,
        Warning: warningOf(job),
        Grace: job.graceMs !== null && `${duration(job.graceMs)} from TERM to KILL`,
        Requeued: job.noRequeue
          ? 'never'
          : job.requeueOn
              .map((cause) => (typeof cause === 'number' ? `on exit code ${cause}` : `on ${words(cause)}`))
              .join(', '),
        Mail: job.mail?.to,
        'Output file': code(job.output),
        'Error file': code(job.error),
        Labels: pairs(job.labels).join(', '),
        Environment: variables.length > 0 && folded(`${variables.length} set`, variables.join('\n')),
      }}
    />
  );
}

/** For a limit, coming close is worth a warning. For CPUs it is the aim. */
function against(used: number, asked: number, text: string, isLimit = true): JSX.Element {
  const series = isLimit && used > 0.9 * asked ? 'near-limit' : 'series-0';
  return (
    <Meter shares={[{ name: 'used', amount: used, series }]} whole={asked}>
      {text} <span class="muted">({percent(used, asked)})</span>
    </Meter>
  );
}

/** What it asked for, and what its latest attempt has used of that. */
export function Resources({ job }: { job: Job }): JSX.Element {
  const { array, nodes, memoryBytes, timeLimitMs, gpus, gpuType, usage } = job;
  const { startedAt = null, finishedAt = null } = job.startedAt ? (job.attempts.at(-1) ?? {}) : {};
  const elapsedMs = startedAt ? (finishedAt ? Date.parse(finishedAt) : Date.now()) - Date.parse(startedAt) : 0;
  const each = nodes > 1 ? ' on each worker' : array ? ' for each task' : '';
  const cpus = job.cpus * nodes;
  const busy = usage.cpuMs / elapsedMs;
  const hasMean = elapsedMs > (finishedAt ? 0 : minLiveMeanMs);
  const peak = usage.maxRssBytes > 0 && `${size(usage.maxRssBytes)} at ${array ? "the largest task's" : 'its'} peak`;
  const asked = memoryBytes === null ? 'no amount requested' : `${size(memoryBytes)} requested${each}`;
  return (
    <Facts
      of={{
        CPUs: hasMean
          ? against(busy, cpus, `${rounded(busy)} busy on average, of ${count(cpus)} requested`, false)
          : `${count(job.cpus)} requested${each}`,
        'CPU time': usage.cpuMs > 0 && duration(usage.cpuMs),
        Memory:
          peak && memoryBytes
            ? against(usage.maxRssBytes, memoryBytes, `${peak}, of ${asked}`)
            : [peak, asked].filter(Boolean).join('; '),
        GPUs: gpus > 0 && `${gpus}${gpuType ? ` × ${gpuType}` : ''}${each}`,
        Other: pairs(job.resources).join(', '),
        Exclusive: job.exclusive && 'It shares no worker',
        Time:
          timeLimitMs && startedAt
            ? against(elapsedMs, timeLimitMs, `${duration(elapsedMs)} of ${duration(timeLimitMs)}`)
            : [startedAt && duration(elapsedMs), timeLimitMs ? `at most ${duration(timeLimitMs)}` : 'no limit']
                .filter(Boolean)
                .join('; '),
      }}
    />
  );
}
