# For `promtool test rules`: every alert stays silent on healthy series, and fires on faulty ones.
rule_files:
  - ../../../examples/monitoring/alerts.yml

tests:
  - name: healthy, with old findings and old losses
    interval: 1m
    input_series:
      - {series: 'up{job="memspan"}', values: 1x60}
      - {series: 'memspan_turns_total{job="memspan"}', values: 0+100x60}
      - {series: 'memspan_findings_total{job="memspan",rule="scope-leak",severity="error"}', values: 7x60}
      - {series: 'memspan_findings_total{job="memspan",rule="scope-leak",severity="info"}', values: 0+1x60}
      - {series: 'memspan_findings_total{job="memspan",rule="stale-loaded",severity="warning"}', values: 0+1x60}
      - {series: 'memspan_writes_total{job="memspan"}', values: 0+100x60}
      - {series: 'memspan_failed_writes_total{job="memspan"}', values: 0+1x60}
      - {series: 'memspan_searches_total{job="memspan"}', values: 0+100x60}
      - {series: 'memspan_empty_searches_total{job="memspan"}', values: 0+30x60}
      - {series: 'memspan_failed_searches_total{job="memspan"}', values: 0x60}
      - {series: 'memspan_check_lag_seconds{job="memspan"}', values: 2x60}
      - {series: 'memspan_lost_spans{job="memspan"}', values: 5x60}
      - {series: 'memspan_unsent_findings{job="memspan"}', values: 0x60}
    promql_expr_test:
      - {expr: "count_over_time(ALERTS[1h])", eval_time: 60m, exp_samples: []}

  - name: faulty
    interval: 1m
    input_series:
      - {series: 'up{job="memspan"}', values: 0x60}
      - {series: 'memspan_turns_total{job="memspan"}', values: 0+100x60}
      - {series: 'memspan_findings_total{job="memspan",rule="message-leak",severity="warning"}', values: 0x55 1x4}
      - {series: 'memspan_findings_total{job="memspan",rule="retired-loaded",severity="error"}', values: 0+10x60}
      - {series: 'memspan_writes_total{job="memspan"}', values: 0+100x60}
      - {series: 'memspan_failed_writes_total{job="memspan"}', values: 0+10x60}
      - {series: 'memspan_searches_total{job="memspan"}', values: 0+100x60}
      - {series: 'memspan_empty_searches_total{job="memspan"}', values: 0+50x60}
      - {series: 'memspan_failed_searches_total{job="memspan"}', values: 0+45x60}
      - {series: 'memspan_check_lag_seconds{job="memspan"}', values: 0+60x60}
      - {series: 'memspan_lost_spans{job="memspan"}', values: 0+1x60}
      - {series: 'memspan_unsent_findings{job="memspan"}', values: 3x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="MemspanLeak"}', value: 1}
          - {labels: '{alertname="MemspanErrorFinding"}', value: 1}
          - {labels: '{alertname="MemspanStaleLoads"}', value: 1}
          - {labels: '{alertname="MemspanWritesFailing"}', value: 1}
          - {labels: '{alertname="MemspanSearchesFindNothing"}', value: 1}
          - {labels: '{alertname="MemspanDown"}', value: 1}
          - {labels: '{alertname="MemspanCheckingLags"}', value: 1}
          - {labels: '{alertname="MemspanSpansLost"}', value: 1}
          - {labels: '{alertname="MemspanFindingsUnsent"}', value: 1}
