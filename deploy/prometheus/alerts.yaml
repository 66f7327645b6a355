# For the parties' /metrics, scraped under the job name `cellward`.
# An edge gives most of its metrics only for the bearer token in its state/monitor.token.
# Incidents are not here: an edge sends those to Alertmanager itself, through a sink.
groups:
  - name: cellward
    rules:
      - alert: CellwardDown
        expr: up{job="cellward"} == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "A party does not answer: see its log."}
      - alert: CellwardUnhealthy
        expr: cellward_healthy == 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "A party cannot do its work: its /health says why."}
      - alert: CellwardMetricsWithheld
        expr: cellward_metrics_withheld == 1
        labels: {severity: warning}
        annotations: {summary: "Most rules are blind to an edge: scrape it with its monitor.token."}
      - alert: CellwardCertificateEnds
        expr: cellward_certificate_expiry_seconds - time() < 30 * 86400
        labels: {severity: warning}
        annotations: {summary: "A certificate ends within 30 days: have it signed again."}
      - alert: CellwardNotScoring
        # Also fires for an edge that has never scored a window, and so has no such series.
        expr: >-
          cellward_lanes > 0 unless ignoring(what)
          rate(cellward_stream_total{what="windows scored"}[5m]) > 0
        for: 30m
        labels: {severity: critical}
        annotations: {summary: "An edge detects nothing: its source is silent, or it has no model."}
      - alert: CellwardBehind
        expr: rate(cellward_delay_seconds_sum[5m]) / rate(cellward_delay_seconds_count[5m]) > 60
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Rows are scored over a minute late: add a replica, or check clocks."}
      - alert: CellwardRowsLost
        # A counter appears with its first count, which increase() alone would miss.
        expr: >-
          increase(cellward_stream_total{what=~"rows not scored.*|messages that the broker.*"}[15m]) > 0
          or (cellward_stream_total{what=~"rows not scored.*|messages that the broker.*"} > 0
          unless cellward_stream_total offset 15m)
        labels: {severity: critical}
        annotations: {summary: "Telemetry went unscored: the edge's notice names the cure."}
      - alert: CellwardBadRows
        expr: >-
          rate(cellward_stream_total{what=~"dead letters|bad points skipped|rows too late.*"}[10m])
          > ignoring(what) group_left 0.01 * rate(cellward_stream_total{what="rows taken"}[10m])
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Over 1% of an edge's input is unreadable or too late."}
      - alert: CellwardBadFiles
        expr: cellward_data_faults > 0
        labels: {severity: warning}
        annotations: {summary: "An edge's files have bad rows: run `cellward doctor` there."}
      - alert: CellwardRoundsAbort
        expr: increase(cellward_events_total{event="aborted"}[30m]) > 3
        labels: {severity: warning}
        annotations: {summary: "Rounds keep aborting: run `cellward doctor` at the aggregator."}
      - alert: CellwardRefusal
        expr: >-
          increase(cellward_events_total{event=~"refused|model refused|cut short|left out|overran|ledger caught up"}[1h]) > 0
          or (cellward_events_total{event=~"refused|model refused|cut short|left out|overran|ledger caught up"}
          unless cellward_events_total offset 1h)
        labels: {severity: warning}
        annotations:
          summary: "Something was refused, cut short, late or lost: see the audit log."
