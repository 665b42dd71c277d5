# Prometheus alert rules for memspan's metrics. The thresholds are starting points.
groups:
  - name: memspan findings
    rules:
      - alert: MemspanLeak
        expr: >
          sum by (job, rule) (increase(memspan_findings_total{
            rule=~".*-leak|crossed-users|forgotten-returned", severity!="info"}[15m])) > 0
        labels:
          severity: critical
        annotations:
          summary: "An agent used another user's data, or forgotten data ({{ $labels.rule }})."
          description: "`memspan check --since 1h` lists the turns."

      - alert: MemspanErrorFinding
        expr: >
          sum by (job, rule) (increase(memspan_findings_total{
            rule!~".*-leak|crossed-users|forgotten-returned", severity="error"}[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "The rule {{ $labels.rule }} found an error."
          description: "`memspan check --since 1h` lists the turns."

      - alert: MemspanStaleLoads
        expr: >
          sum by (job) (rate(memspan_findings_total{rule=~"retired-loaded|stale-.*"}[30m]))
          / sum by (job) (rate(memspan_turns_total[30m])) > 0.05
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "There is more than one stale load in every 20 turns."

  - name: memspan operations
    rules:
      - alert: MemspanWritesFailing
        expr: >
          sum by (job) (rate(memspan_failed_writes_total[10m]))
          / sum by (job) (rate(memspan_writes_total[10m])) > 0.05
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of writes to memory fail."

      - alert: MemspanSearchesFindNothing
        expr: >
          sum by (job) (rate(memspan_empty_searches_total[15m]) + rate(memspan_failed_searches_total[15m]))
          / sum by (job) (rate(memspan_searches_total[15m])) > 0.9
          and sum by (job) (increase(memspan_searches_total[15m])) >= 20
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of searches fail or find nothing."

  # While one of these fires, the silence of the other alerts proves nothing.
  - name: memspan itself
    rules:
      - alert: MemspanDown
        expr: up{job="memspan"} == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Prometheus cannot scrape {{ $labels.instance }}. Check the process and its token."

      - alert: MemspanCheckingLags
        expr: memspan_check_lag_seconds > 300
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Checking is {{ $value | humanizeDuration }} behind. See memspan's log."

      - alert: MemspanSpansLost
        expr: memspan_lost_spans > memspan_lost_spans offset 15m
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Spans are going missing. `memspan doctor` has the details."

      - alert: MemspanFindingsUnsent
        expr: memspan_unsent_findings > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Findings are not reaching the tracing backend. See memspan's log."
