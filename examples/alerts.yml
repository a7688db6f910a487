# Prometheus rules for one cluster, scraped as the job "xce". docs/monitoring.md has the scrape configuration.
groups:
  - name: xce
    rules:
      - alert: XceCannotCommit
        expr: absent(xce_ready == 1 and on (instance) xce_role{role="leader"} == 1)
        for: 30s
        labels: { severity: page }
        annotations: { summary: No controller leads with a majority }
      - alert: XceControllerDown
        expr: up{job="xce"} == 0
        for: 2m
        labels: { severity: warning }
        annotations: { summary: '{{ $labels.instance }} does not answer' }
      - alert: XceFenced
        expr: xce_fenced == 1
        for: 2m
        labels: { severity: page }
        annotations: { summary: '{{ $labels.instance }} is fenced and has not healed; xce status says why' }
      - alert: XceStandbyBehind
        expr: xce_standby_streaming == 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: '{{ $labels.member }} is disconnected or still catching up' }
      - alert: XceWarnings
        expr: xce_warnings > 0
        for: 2m
        labels: { severity: warning }
        annotations: { summary: '{{ $labels.instance }} has a warning in xce status' }
      - alert: XceFactsWaiting
        expr: xce_retained_fact_age_seconds > 10
        labels: { severity: warning }
        annotations: { summary: Results of jobs are waiting for a majority }
      - alert: XceCommitsInDoubt
        expr: sum(rate(xce_commit_resolutions_total{outcome!="ack"}[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations: { summary: Commands keep timing out or losing their leader }
      - alert: XceSlowDisk
        expr: histogram_quantile(0.99, rate(xce_fsync_duration_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations: { summary: '{{ $labels.instance }} takes over 100 ms to sync' }
      - alert: XceClockOff
        expr: max by (member) (abs(xce_clock_skew_seconds)) > 2
        for: 5m
        labels: { severity: warning }
        annotations: { summary: 'The clock of {{ $labels.member }} is off' }
      - alert: XceStateNearlyFull
        expr: xce_state_bytes / xce_state_max_bytes > 0.9 or xce_records / xce_max_records > 0.95
        for: 5m
        labels: { severity: warning }
        annotations: { summary: Submits will soon be refused }
      - alert: XceWorkerOut
        expr: xce_worker_fault == 1
        for: 2m
        labels: { severity: warning }
        annotations: { summary: '{{ $labels.worker }} cannot launch jobs: {{ $labels.fault }}' }
      - alert: XceWorkersAway
        expr: sum by (state) (xce_workers{state!="active"} and on (instance) xce_role{role="leader"} == 1) > 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: '{{ $value }} workers are {{ $labels.state }}' }
      - alert: XceWorkersLeftDraining
        expr: max(xce_workers_draining) > 0
        for: 1d
        labels: { severity: warning }
        annotations: { summary: Workers have been draining for a day; xce workers list says why }
      - alert: XceGpusIdle
        expr: max(xce_used_gpus / xce_gpus) < 0.5 and max(xce_used_cpus / xce_cpus) > 0.95
        for: 1h
        labels: { severity: warning }
        annotations: { summary: GPUs stand idle because other work holds the CPUs beside them }
      - alert: XceQueueStuck
        expr: max by (queue) (xce_queue_pending > 0 and xce_queue_running == 0 and xce_queue_paused == 0)
        for: 6h
        labels: { severity: warning }
        annotations: { summary: 'Jobs wait in {{ $labels.queue }}, and none runs; xce show says why' }
      - alert: XceQueueLeftPaused
        expr: max by (queue) (xce_queue_pending > 0 and xce_queue_paused == 1)
        for: 6h
        labels: { severity: warning }
        annotations: { summary: 'Jobs wait in {{ $labels.queue }}, which is paused' }
