import { monitorEventLoopDelay } from 'node:perf_hooks';
import { Counter, Gauge, Registry } from 'prom-client';
import type { Controller } from '../actors/controller.js';
import { statusSchema } from '../protocol/status.js';
import { latencyBoundsMs, type LatencyHistogram } from '../protocol/telemetry.js';
import { addTo, type Amounts } from '../state/amounts.js';
import type { QueueLoad } from '../state/indexes/loads.js';
import { describePool } from '../state/queries.js';

const loopSampleMs = 20;

type Samples = Readonly<Record<string, number>>;

/** A controller's status and telemetry as Prometheus text. Only the event loop's delay is kept between scrapes. */
export class Metrics {
  readonly contentType = Registry.PROMETHEUS_CONTENT_TYPE;
  private readonly loopDelay = monitorEventLoopDelay({ resolution: loopSampleMs });
  private longestStallSeconds = 0;

  constructor() {
    this.loopDelay.enable();
  }

  close(): void {
    this.loopDelay.disable();
  }

  render(controller: Controller): Promise<string> {
    const status = controller.status();
    const telemetry = controller.telemetry();
    const page = new Exposition();
    const standbys = status.members.filter(({ mode }) => mode !== null && mode !== 'leader');
    const byStandby = (value: (member: (typeof standbys)[number]) => number): Samples =>
      Object.fromEntries(standbys.map((member) => [member.id, value(member)]));
    const roles = Object.fromEntries(
      statusSchema.shape.role.options.map((role) => [role, Number(role === status.role)]),
    );

    page.gauges('role', '1 for the role that this controller has', 'role', roles);
    page.gauge('level', 'The feature level', status.level);
    page.gauge('term', 'The Raft term', status.term);
    page.gauge('ready', '1 while requests sent here can be served', Number(status.ready));
    page.gauge('fenced', '1 while this controller is fenced', Number(status.fenced !== null));
    page.gauge('warnings', 'How many warnings its status has', status.warnings.length);
    page.gauge('last_lsn', 'The last entry appended', status.lastLsn);
    page.gauge('committed_lsn', 'The last entry committed', status.committedLsn);
    page.gauge('applied_lsn', 'The last entry applied', status.appliedLsn);
    page.gauge('snapshot_lsn', 'The last entry in the snapshot', status.snapshotLsn);
    page.histogram('commit_duration_seconds', 'From the append of a command to its majority', telemetry.commitLatency);
    page.histogram('fsync_duration_seconds', 'The write and sync of one group commit', telemetry.fsyncLatency);
    page.counters('commit_resolutions_total', 'Registrations, by what resolved them', 'outcome', telemetry.resolutions);
    page.counters('refusals_total', 'Commands turned away before the append', 'code', telemetry.refusals);
    page.gauge('pending_registrations', 'Commands waiting to commit', status.pendingCommits);
    page.gauge('retained_facts', 'Facts waiting to commit', telemetry.retainedFacts.count);
    page.gauge(
      'retained_fact_age_seconds',
      'How long the oldest has waited',
      telemetry.retainedFacts.oldestAgeMs / 1000,
    );
    page.gauges(
      'standby_lag_entries',
      'On the leader: entries not acknowledged',
      'member',
      byStandby(({ ackedLsn }) => status.lastLsn - (ackedLsn ?? 0)),
    );
    page.gauges(
      'standby_streaming',
      'On the leader: 1 for a standby that is up to date',
      'member',
      byStandby(({ mode }) => Number(mode === 'streaming')),
    );
    const skews = status.members.flatMap(({ id, clockSkewMs }) =>
      clockSkewMs === null ? [] : [[id, clockSkewMs / 1000]],
    );
    page.gauges(
      'clock_skew_seconds',
      "How far a member's clock is ahead of the cluster's time",
      'member',
      Object.fromEntries(skews),
    );
    page.gauge('state_bytes', 'What the state takes on the heap, as estimated', telemetry.space.bytes);
    page.gauge('state_max_bytes', 'The least --max-state of any member', telemetry.space.maxBytes);
    page.gauge('records', 'Records of jobs and tasks, held or promised', telemetry.space.records);
    page.gauge('max_records', '--max-jobs', telemetry.space.maxRecords);
    page.gauge('workers_out', 'On the leader: workers that cannot launch jobs', telemetry.workerFaults.length);
    page.flags(
      'worker_fault',
      'On the leader: 1 for each such worker, with its reason',
      ['worker', 'fault'],
      telemetry.workerFaults,
    );
    page.gauges('jobs', 'Jobs on record', 'state', telemetry.jobs);
    addCapacity(page, controller);
    const stallSeconds = Math.max(0, this.loopDelay.max / 1e6 - loopSampleMs) / 1000;
    this.longestStallSeconds = Math.max(this.longestStallSeconds, stallSeconds);
    page.gauge('event_loop_delay_seconds', 'The longest stall since the last scrape', stallSeconds);
    page.gauge(
      'longest_stall_seconds',
      'The longest stall since this controller began to serve',
      this.longestStallSeconds,
    );
    this.loopDelay.reset();
    return page.registry.metrics();
  }
}

/** Workers, GPUs, queues and pools, as sums: a series for each of thousands of workers would be too many. */
function addCapacity(page: Exposition, controller: Controller): void {
  const { index } = controller.state;
  const workers = { active: 0, silent: 0, lost: 0 };
  const used: Amounts = new Map();
  let draining = 0;
  for (const { row, used: own } of index.workers.values()) {
    workers[row.lostAt !== null ? 'lost' : controller.hearsWorker(row.name) === false ? 'silent' : 'active']++;
    draining += Number(row.draining);
    addTo(used, own, 1);
  }
  page.gauges('workers', 'Workers on record; only the leader can tell silent from active', 'state', workers);
  page.gauge('workers_draining', 'Workers that are given no new jobs', draining);
  for (const [kind, name, things] of [
    ['cpus', 'cpus', 'CPUs'],
    ['memoryBytes', 'memory_bytes', 'Memory'],
    ['gpus', 'gpus', 'GPUs'],
  ] as const) {
    page.gauge(name, `${things} of the workers that are not lost`, index.totalCapacity.get(kind) ?? 0);
    page.gauge(`used_${name}`, `${things} that attempts hold`, used.get(kind) ?? 0);
  }
  const byQueue = (value: (queue: QueueLoad) => number): Samples =>
    Object.fromEntries([...index.queues].map(([name, queue]) => [name, value(queue)]));
  page.gauges(
    'queue_pending',
    'Jobs and tasks that wait',
    'queue',
    byQueue(({ pending }) => pending),
  );
  page.gauges(
    'queue_running',
    'Attempts under way',
    'queue',
    byQueue(({ running }) => running),
  );
  page.gauges(
    'queue_paused',
    '1 for a queue that starts nothing',
    'queue',
    byQueue(({ row }) => Number(row.paused)),
  );
  page.gauges(
    'queue_gpus',
    'GPUs that its attempts hold',
    'queue',
    byQueue(({ holders }) => [...holders.values()].reduce((sum, held) => sum + (held.get('gpus') ?? 0), 0)),
  );
  const pools = [...index.pools.values()].map((pool) => describePool(index, pool));
  page.gauges(
    'pool_size',
    'What a pool has',
    'pool',
    Object.fromEntries(pools.map(({ name, count }) => [name, count])),
  );
  page.gauges(
    'pool_used',
    'What attempts hold of it',
    'pool',
    Object.fromEntries(pools.map((pool) => [pool.name, pool.used])),
  );
}

class Exposition {
  readonly registry = new Registry();

  gauge(name: string, help: string, value: number): void {
    new Gauge({ name: `xce_${name}`, help, registers: [this.registry] }).set(value);
  }

  gauges(name: string, help: string, label: string, samples: Samples): void {
    const gauge = new Gauge({ name: `xce_${name}`, help, labelNames: [label], registers: [this.registry] });
    for (const [key, value] of Object.entries(samples)) gauge.labels(key).set(value);
  }

  flags(name: string, help: string, labelNames: string[], samples: readonly Record<string, string>[]): void {
    const gauge = new Gauge({ name: `xce_${name}`, help, labelNames, registers: [this.registry] });
    for (const labels of samples) gauge.set(labels, 1);
  }

  counters(name: string, help: string, label: string, samples: Samples): void {
    const counter = new Counter({ name: `xce_${name}`, help, labelNames: [label], registers: [this.registry] });
    for (const [key, value] of Object.entries(samples)) counter.labels(key).inc(value);
  }

  /** prom-client's own histogram takes only single observations, and the core has already counted them. */
  histogram(shortName: string, help: string, { count, sumMs, buckets }: LatencyHistogram): void {
    const name = `xce_${shortName}`;
    let below = 0;
    const values = [
      ...latencyBoundsMs.map((boundMs, index) => ({
        metricName: `${name}_bucket`,
        labels: { le: boundMs / 1000 },
        value: (below += buckets[index] ?? 0),
      })),
      { metricName: `${name}_bucket`, labels: { le: '+Inf' }, value: count },
      { metricName: `${name}_sum`, labels: {}, value: sumMs / 1000 },
      { metricName: `${name}_count`, labels: {}, value: count },
    ];
    const metric = { name, get: () => ({ name, help, type: 'histogram', values }) };
    this.registry.registerMetric(metric as unknown as Gauge);
  }
}
