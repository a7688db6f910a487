import type { JSX } from 'preact';
import type { OutputOf } from '../../protocol/operations.js';
import { succeed, type Result } from '../../protocol/result.js';
import { hourMs, isoTime } from '../../protocol/time.js';
import type { Cluster } from '../data/cluster.js';
import { usePolled } from '../data/polling.js';
import { count, day, moment, percent, rounded, sum } from '../format.js';
import { Card, Empty, Loaded, Table } from '../parts/basics.js';
import { Choice, TextFilter } from '../parts/filters.js';
import { coloursFor } from '../parts/meter.js';
import { roundUp, Scale } from '../parts/plot.js';
import { useTitle, withQuery, type Query } from '../route.js';

const path = '/usage';
const reloadMs = 10_000;
const lastDay = { label: '24 hours', bars: 24, everyHours: 1 };
const periods = new Map([
  ['day', lastDay],
  ['week', { label: '7 days', bars: 28, everyHours: 6 }],
  ['month', { label: '30 days', bars: 30, everyHours: 24 }],
  ['year', { label: '52 weeks', bars: 52, everyHours: 168 }],
]);
const measures = { cpuHours: 'CPU hours', gpuHours: 'GPU hours' };

type Row = OutputOf<'usage'>['usage'][number];
type Measure = keyof typeof measures;

interface Usage {
  readonly rows: readonly Row[];
  /** Where each bar begins. */
  readonly starts: readonly string[];
  readonly everyHours: number;
}

/** One owner's rows, or one queue's. */
interface Group {
  readonly name: string;
  readonly rows: readonly Row[];
}

const totalOf = (rows: readonly Row[], field: Measure | 'busyCpuHours' | 'attempts'): number =>
  sum(rows.map((row) => row[field]));

/** The last bar holds the present. Bars are lined up with the reader's midnight, as near as whole hours allow. */
async function loadUsage(cluster: Cluster, { period = '', owner, queue }: Query): Promise<Result<Usage>> {
  const { bars, everyHours } = periods.get(period) ?? lastDay;
  const midnightMs = Math.floor(new Date().setHours(0, 0, 0, 0) / hourMs) * hourMs;
  const stepMs = everyHours * hourMs;
  const lastMs = Date.now() - ((Date.now() - midnightMs) % stepMs);
  const starts = Array.from({ length: bars }, (_, index) => isoTime(lastMs - (bars - 1 - index) * stepMs));
  const answer = await cluster.read('usage', path, { since: starts[0], everyHours: String(everyHours), owner, queue });
  return answer.ok ? succeed({ rows: answer.value.usage, starts, everyHours }) : answer;
}

function Bars(props: { usage: Usage; groups: readonly Group[]; measure: Measure }): JSX.Element {
  const { usage, groups, measure } = props;
  const colourOf = coloursFor(groups.map(({ name }) => name));
  const named = (start: string): string => (usage.everyHours < 24 ? moment(start).slice(0, -3) : day(start));
  const bars = usage.starts.map((start) => ({
    start,
    parts: groups
      .map(({ name, rows }) => ({
        name,
        amount: totalOf(
          rows.filter(({ from }) => from === start),
          measure,
        ),
      }))
      .filter(({ amount }) => amount > 0),
  }));
  const top = roundUp(Math.max(0.01, ...bars.map(({ parts }) => sum(parts.map(({ amount }) => amount)))));
  return (
    <figure class="plot tall">
      <figcaption class="muted">
        {measures[measure]} in each {usage.everyHours === 1 ? 'hour' : `${usage.everyHours} hours`}
      </figcaption>
      <Scale top={top} />
      <div class="bars">
        {bars.map(({ start, parts }) => (
          <div>
            {parts.map(({ name, amount }) => (
              <span
                class={colourOf(name)}
                title={`${name}: ${rounded(amount)} ${measures[measure]} from ${named(start)}`}
                style={{ height: `${(100 * amount) / top}%` }}
              />
            ))}
          </div>
        ))}
      </div>
      <div class="ends">
        {usage.starts.map((start, index) => index % (bars.length / 2) === 0 && <span>{named(start)}</span>)}
        <span>now</span>
      </div>
    </figure>
  );
}

function Breakdown({ usage, query }: { usage: Usage; query: Query }): JSX.Element {
  if (usage.rows.length === 0) return <Empty>No attempt has ended in this period.</Empty>;
  const by = query.by === 'queue' ? 'queue' : 'owner';
  const measure = query.measure === 'gpuHours' ? 'gpuHours' : 'cpuHours';
  const groups = [...new Set(usage.rows.map((row) => row[by]))]
    .map((name) => ({ name, rows: usage.rows.filter((row) => row[by] === name) }))
    .sort((a, b) => totalOf(b.rows, measure) - totalOf(a.rows, measure));
  const colourOf = coloursFor(groups.map(({ name }) => name));
  return (
    <>
      <Bars usage={usage} groups={groups} measure={measure} />
      <Table
        rows={groups}
        keyOf={({ name }) => name}
        columns={{
          [by === 'queue' ? 'Queue' : 'Owner']: ({ name }) => (
            <a class={`key ${colourOf(name)}`} href={withQuery('#/jobs', { [by]: name })}>
              {name}
            </a>
          ),
          '#Share': ({ rows }) => percent(totalOf(rows, measure), totalOf(usage.rows, measure)),
          '#CPU hours': ({ rows }) => rounded(totalOf(rows, 'cpuHours')),
          '#Of those, busy': ({ rows }) => percent(totalOf(rows, 'busyCpuHours'), totalOf(rows, 'cpuHours')),
          '#GPU hours': ({ rows }) => rounded(totalOf(rows, 'gpuHours')),
          '#Attempts': ({ rows }) => count(totalOf(rows, 'attempts')),
        }}
      />
    </>
  );
}

export function UsageView({ cluster, query }: { cluster: Cluster; query: Query }): JSX.Element {
  const { period, owner, queue } = query;
  const polled = usePolled(withQuery(path, { period, owner, queue }), () => loadUsage(cluster, query), reloadMs);
  const field = { path, filter: query };
  const periodOptions = Object.fromEntries([...periods].map(([name, { label }]) => [name, label]));
  useTitle('Usage');
  return (
    <Card title="Usage" aside="What attempts held, counted once they have ended">
      <div class="toolbar filters" role="search">
        <Choice {...field} name="period" label="The last" options={periodOptions} />
        <Choice {...field} name="measure" label="Measure" options={measures} />
        <Choice {...field} name="by" label="Split by" options={{ owner: 'owner', queue: 'queue' }} />
        <TextFilter {...field} name="owner" label="Owner" />
        <TextFilter {...field} name="queue" label="Queue" />
      </div>
      <Loaded from={polled}>{(usage) => <Breakdown usage={usage} query={query} />}</Loaded>
    </Card>
  );
}
