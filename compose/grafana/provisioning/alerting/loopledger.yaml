# Written by `loopledger grafana export`.
apiVersion: 1
groups:
- orgId: 1
  name: loopledger
  folder: loopledger
  interval: 60s
  rules:
  - condition: B
    data:
    - datasourceUid: loopledger
      model:
        refId: A
        datasource:
          type: grafana-clickhouse-datasource
          uid: loopledger
        editorType: sql
        pluginVersion: 4.20.0
        format: 1
        queryType: table
        rawSql: 'SELECT project, argMax(f.stage, time) AS stage, argMax(sentence, time) AS finding, 1 AS value

          FROM findings AS f GROUP BY project HAVING argMax(state, time) = ''degraded'''
      refId: A
      relativeTimeRange:
        from: 600
        to: 0
    - datasourceUid: __expr__
      model:
        conditions:
        - evaluator:
            params:
            - 0.0
            type: gt
        expression: A
        type: threshold
        datasource:
          type: __expr__
          uid: __expr__
        refId: B
      refId: B
    execErrState: Error
    for: 0s
    noDataState: OK
    title: Stage degraded
    annotations:
      summary: '{{ .Labels.project }}: {{ .Labels.finding }}'
      __dashboardUid__: loopledger-quality
      __panelId__: '1'
    labels:
      source: loopledger
    uid: loopledger-stage-degraded
  - condition: B
    data:
    - datasourceUid: loopledger
      model:
        refId: A
        datasource:
          type: grafana-clickhouse-datasource
          uid: loopledger
        editorType: sql
        pluginVersion: 4.20.0
        format: 1
        queryType: table
        rawSql: "SELECT project, usable_high AS value FROM (\n    SELECT project, uniqCombined(14)(cityHash64(run_id))\
          \ AS runs, sum(c.value) / nullIf(count(c.value), 0) AS usable,\n    abs(round((least(runs, count(c.value))\
          \ * usable + 1.9208 - 1.96 * sqrt(least(runs, count(c.value)) * usable * (1 - usable) + 0.9604)) / (least(runs,\
          \ count(c.value)) + 3.8416), 4)) AS usable_low,\n    round((least(runs, count(c.value)) * usable + 1.9208\
          \ + 1.96 * sqrt(least(runs, count(c.value)) * usable * (1 - usable) + 0.9604)) / (least(runs, count(c.value))\
          \ + 3.8416), 4) AS usable_high FROM composites AS c\n    WHERE ($__timeFilter_ms(time)) AND status NOT\
          \ IN ('error', 'cancelled') AND name = 'usable_continuation_response_rate' AND c.value IS NOT NULL\n \
          \   GROUP BY project)"
      refId: A
      relativeTimeRange:
        from: 3600
        to: 0
    - datasourceUid: __expr__
      model:
        conditions:
        - evaluator:
            params:
            - 0.8
            type: lt
        expression: A
        type: threshold
        datasource:
          type: __expr__
          uid: __expr__
        refId: B
      refId: B
    execErrState: Error
    for: 5m
    noDataState: OK
    title: Usable continuation rate low
    annotations:
      summary: '{{ .Labels.project }}: fewer than 80% of the last hour''s continuations are usable, with 95% confidence.'
      __dashboardUid__: loopledger-continuation
      __panelId__: '1'
    labels:
      source: loopledger
    uid: loopledger-usable-low
  - condition: B
    data:
    - datasourceUid: loopledger
      model:
        refId: A
        datasource:
          type: grafana-clickhouse-datasource
          uid: loopledger
        editorType: sql
        pluginVersion: 4.20.0
        format: 1
        queryType: table
        rawSql: "SELECT 'events have waited to be scored' AS problem, (toUnixTimestamp(now()) - min(received_us)\
          \ / 1e6) / 60 AS value\nFROM event_log WHERE received_us >= (SELECT max(settled_us) FROM sweep_mark) HAVING\
          \ count() > 0\nUNION ALL\n-- Silence counts only after an hour of steady traffic, so that a nightly batch\
          \ does not page.\nSELECT 'no event has arrived, after steady traffic', (toUnixTimestamp(now()) - max(slot)\
          \ * 60) / 60\nFROM (\n    SELECT DISTINCT intDiv(received_us, 60000000) AS slot FROM event_log\n    WHERE\
          \ received_us >= toUnixTimestamp(now() - INTERVAL 1 DAY) * 1000000 ORDER BY slot DESC LIMIT 45)\nHAVING\
          \ count() = 45 AND max(slot) - min(slot) < 60"
      refId: A
      relativeTimeRange:
        from: 600
        to: 0
    - datasourceUid: __expr__
      model:
        conditions:
        - evaluator:
            params:
            - 15.0
            type: gt
        expression: A
        type: threshold
        datasource:
          type: __expr__
          uid: __expr__
        refId: B
      refId: B
    execErrState: Error
    for: 0s
    noDataState: OK
    title: Pipeline stalled
    annotations:
      summary: For over 15 minutes, {{ .Labels.problem }}.
      __dashboardUid__: loopledger-pipeline
      __panelId__: '2'
    labels:
      source: loopledger
    uid: loopledger-pipeline-stalled
  - condition: B
    data:
    - datasourceUid: loopledger
      model:
        refId: A
        datasource:
          type: grafana-clickhouse-datasource
          uid: loopledger
        editorType: sql
        pluginVersion: 4.20.0
        format: 1
        queryType: table
        rawSql: "SELECT project, failed_low AS value FROM (\n    SELECT project, count() AS runs, sum(outcome =\
          \ 'error') / nullIf(count(outcome = 'error'), 0) AS failed,\n    abs(round((least(runs, count(outcome\
          \ = 'error')) * failed + 1.9208 - 1.96 * sqrt(least(runs, count(outcome = 'error')) * failed * (1 - failed)\
          \ + 0.9604)) / (least(runs, count(outcome = 'error')) + 3.8416), 4)) AS failed_low,\n    round((least(runs,\
          \ count(outcome = 'error')) * failed + 1.9208 + 1.96 * sqrt(least(runs, count(outcome = 'error')) * failed\
          \ * (1 - failed) + 0.9604)) / (least(runs, count(outcome = 'error')) + 3.8416), 4) AS failed_high FROM\
          \ judge_calls\n    WHERE ($__timeFilter_ms(time)) GROUP BY project)"
      refId: A
      relativeTimeRange:
        from: 1800
        to: 0
    - datasourceUid: __expr__
      model:
        conditions:
        - evaluator:
            params:
            - 0.1
            type: gt
        expression: A
        type: threshold
        datasource:
          type: __expr__
          uid: __expr__
        refId: B
      refId: B
    execErrState: Error
    for: 5m
    noDataState: OK
    title: Judge errors
    annotations:
      summary: '{{ .Labels.project }}: over 10% of the judge''s calls failed in the last half hour, with 95% confidence.'
      __dashboardUid__: loopledger-pipeline
      __panelId__: '5'
    labels:
      source: loopledger
    uid: loopledger-judge-errors
  - condition: B
    data:
    - datasourceUid: loopledger
      model:
        refId: A
        datasource:
          type: grafana-clickhouse-datasource
          uid: loopledger
        editorType: sql
        pluginVersion: 4.20.0
        format: 1
        queryType: table
        rawSql: SELECT topic, sum(last_offset - first_offset + 1) AS value FROM lost_ranges WHERE ($__timeFilter_ms(time))
          GROUP BY topic
      refId: A
      relativeTimeRange:
        from: 86400
        to: 0
    - datasourceUid: __expr__
      model:
        conditions:
        - evaluator:
            params:
            - 0.0
            type: gt
        expression: A
        type: threshold
        datasource:
          type: __expr__
          uid: __expr__
        refId: B
      refId: B
    execErrState: Error
    for: 0s
    noDataState: OK
    title: Events expired unread
    annotations:
      summary: Kafka removed events from {{ .Labels.topic }} before a writer had read them.
      __dashboardUid__: loopledger-pipeline
      __panelId__: '9'
    labels:
      source: loopledger
    uid: loopledger-events-expired
