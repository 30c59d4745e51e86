# They expect the job to be called spillway. docs/operations.md says what to do about each.
# Every worker exports the same spillway_consumer_* gauges, hence max() and not sum().
groups:
  - name: spillway-nodes
    rules:
      - alert: SpillwayProcessDown
        expr: up{job="spillway"} == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes"

      - alert: SpillwayRequestsFail
        expr: |
          sum(rate(spillway_http_requests_total{status=~"5..", route!="/readyz"}[5m]))
            / sum(rate(spillway_http_requests_total{route!="/readyz"}[5m])) > 0.01
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests fail"

      # Uploads are one request in a hundred, so all of them can fail below the threshold above.
      - alert: SpillwayNodeNotReady
        expr: sum by (instance) (rate(spillway_http_requests_total{route="/readyz", status="503"}[1m])) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot reach a store that it needs"

      - alert: SpillwayReadsSlow
        expr: |
          histogram_quantile(0.99,
            sum by (le) (rate(spillway_http_request_duration_seconds_bucket{route=~"/raw/.*"}[5m]))) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "One read in a hundred takes over {{ $value | humanizeDuration }}"

      - alert: SpillwayRequestsShed
        expr: rate(spillway_requests_shed_total[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refuses {{ $labels.class }} to stay within its memory"

      - alert: SpillwayEventsDropped
        expr: increase(spillway_events_dropped_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has lost events of reads, visits or impressions"

      - alert: SpillwayBodyMismatch
        expr: increase(spillway_body_mismatches_total[15m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} fetched a paste that is not what was uploaded"

      - alert: SpillwayMemcachedFails
        expr: sum(rate(spillway_cache_requests_total{outcome="error"}[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Reads of memcached fail

  - name: spillway-pipeline
    rules:
      - alert: SpillwayNoWorker
        expr: absent(spillway_status_up)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No worker reports, so nothing is stored, erased or watched

      - alert: SpillwayStoreDown
        expr: max(spillway_status_up) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The workers cannot reach Kafka, S3 or Cassandra

      - alert: SpillwayLakeDamaged
        expr: max(spillway_store_up{store="lake"}) == 0 and max(spillway_status_up) == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: A table of the lake is damaged; spillway check names the files

      - alert: SpillwayPasteViral
        expr: max by (paste_id) (spillway_hot_paste_reads_per_second) > 1000
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "Paste {{ $labels.paste_id }} is read {{ $value | humanize }} times a second"

      - alert: SpillwayConsumerStalled
        expr: max by (consumer) (spillway_consumer_stalled) == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.consumer }} stores nothing; spillway status gives the cause"

      - alert: SpillwayConsumerFailed
        expr: max by (consumer) (spillway_consumer_failed) == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.consumer }} has failed; spillway status gives the cause"

      - alert: SpillwayConsumerLags
        expr: |
          max by (consumer) (spillway_consumer_lag_seconds) > 600
            unless max by (consumer) (spillway_consumer_paused) == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.consumer }} is {{ $value | humanizeDuration }} behind"

      # At 1, a user's flow starts to lose records, and a built-in consumer holds back the producers.
      - alert: SpillwayBacklogLarge
        expr: max by (consumer) (avg_over_time(spillway_consumer_unread_fill_ratio[10m])) > 0.5
        labels: { severity: critical }
        annotations:
          summary: "The backlog of {{ $labels.consumer }} is past half of log.max_unread"

      - alert: SpillwayQueueFull
        expr: max by (consumer) (avg_over_time(spillway_consumer_queue_fill_ratio[15m])) > 0.9
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The queue of {{ $labels.consumer }} stays full"

      - alert: SpillwayRecordsRejected
        expr: sum by (flow) (increase(spillway_rejects_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.flow }} has put records into the table rejected"

      # An upkeep task runs at least hourly, and one failure is tried again.
      - alert: SpillwayUpkeepFails
        expr: sum by (chore) (increase(spillway_upkeep_failures_total[3h])) > 2
        labels: { severity: warning }
        annotations:
          summary: "The lake's {{ $labels.chore }} keeps failing"

      - alert: SpillwayErasuresOverdue
        expr: max(spillway_erasures_overdue) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} gone pastes are still stored after pastes.erase_within"
