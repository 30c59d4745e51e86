# promtool test rules alerts.test.yml
rule_files: [alerts.yml]

tests:
  - name: two workers that see one failure raise one alert
    interval: 1m
    input_series:
      - { series: 'spillway_consumer_failed{consumer="plays", instance="a"}', values: 0 1x5 }
      - { series: 'spillway_consumer_failed{consumer="plays", instance="b"}', values: 0 1x5 }
      - { series: 'spillway_consumer_failed{consumer="logs", instance="a"}', values: 0x6 }
    alert_rule_test:
      - eval_time: 3m
        alertname: SpillwayConsumerFailed
        exp_alerts:
          - exp_labels: { severity: critical, consumer: plays }
            exp_annotations: { summary: plays has failed; spillway status gives the cause }

  - name: a paused flow may lag, but not until its backlog nears the limit
    interval: 1m
    input_series:
      - { series: 'spillway_consumer_lag_seconds{consumer="plays", topic="events"}', values: 500000x15 }
      - { series: 'spillway_consumer_paused{consumer="plays", topic="events"}', values: 1x15 }
      - { series: 'spillway_consumer_lag_seconds{consumer="paste-writer", topic="pastes"}', values: 518400x15 }
      - { series: 'spillway_consumer_paused{consumer="paste-writer", topic="pastes"}', values: 0x15 }
      - { series: 'spillway_consumer_unread_fill_ratio{consumer="plays"}', values: 0.6x15 }
      - { series: 'spillway_consumer_unread_fill_ratio{consumer="paste-writer"}', values: 0.4x15 }
    alert_rule_test:
      - eval_time: 12m
        alertname: SpillwayConsumerLags
        exp_alerts:
          - exp_labels: { severity: warning, consumer: paste-writer }
            exp_annotations: { summary: paste-writer is 6d 0h 0m 0s behind }
      - eval_time: 12m
        alertname: SpillwayBacklogLarge
        exp_alerts:
          - exp_labels: { severity: critical, consumer: plays }
            exp_annotations: { summary: The backlog of plays is past half of log.max_unread }

  - name: a viral paste is named by its id, and a busy one is not
    interval: 1m
    input_series:
      - { series: 'spillway_hot_paste_reads_per_second{paste_id="7", instance="a"}', values: 5000x5 }
      - { series: 'spillway_hot_paste_reads_per_second{paste_id="7", instance="b"}', values: 4900x5 }
      - { series: 'spillway_hot_paste_reads_per_second{paste_id="8", instance="a"}', values: 200x5 }
    alert_rule_test:
      - eval_time: 3m
        alertname: SpillwayPasteViral
        exp_alerts:
          - exp_labels: { severity: warning, paste_id: "7" }
            exp_annotations: { summary: Paste 7 is read 5k times a second }

  - name: a lake that answers and is not up is damaged
    interval: 1m
    input_series:
      - { series: 'spillway_store_up{store="lake"}', values: 0x10 }
      - { series: spillway_status_up, values: 0x4 1x5 }
    alert_rule_test:
      - { eval_time: 4m, alertname: SpillwayLakeDamaged }
      - eval_time: 9m
        alertname: SpillwayLakeDamaged
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: A table of the lake is damaged; spillway check names the files }

  - name: the loss of the last worker is noticed
    interval: 1m
    input_series:
      - { series: 'spillway_status_up{instance="a"}', values: 1x9 stale }
    alert_rule_test:
      - { eval_time: 9m, alertname: SpillwayNoWorker }
      - eval_time: 16m
        alertname: SpillwayNoWorker
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "No worker reports, so nothing is stored, erased or watched" }

  - name: health checks are no part of the share of requests that fail
    interval: 1m
    input_series:
      - { series: 'spillway_http_requests_total{route="/raw/{key}", status="200"}', values: 0+90x15 }
      - { series: 'spillway_http_requests_total{route="/", status="503"}', values: 0+10x15 }
      - { series: 'spillway_http_requests_total{route="/readyz", status="503"}', values: 0+60x15 }
    alert_rule_test:
      - eval_time: 12m
        alertname: SpillwayRequestsFail
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: 10% of requests fail }
