# Each query gives a row per alert: text columns are its labels, and `value` is held against the threshold.
# No row means that all is well. Alerts cover every project, and cannot use variables.

- name: stage-degraded
  title: Stage degraded
  summary: "{{ .Labels.project }}: {{ .Labels.finding }}"
  panel: finding
  above: 0
  sql: |
    SELECT project, argMax(f.stage, time) AS stage, argMax(sentence, time) AS finding, 1 AS value
    FROM findings AS f GROUP BY project HAVING argMax(state, time) = 'degraded'

- name: usable-low
  title: Usable continuation rate low
  summary: "{{ .Labels.project }}: fewer than 80% of the last hour's continuations are usable, with 95% confidence."
  panel: usable
  minutes: 60
  pending: 5m
  below: 0.8
  sql: |
    SELECT project, usable_high AS value FROM (
        SELECT project, {runs} AS runs, {rate:usable=c.value} FROM composites AS c
        WHERE {period} AND {ran_to_its_end} AND name = 'usable_continuation_response_rate' AND c.value IS NOT NULL
        GROUP BY project)

- name: pipeline-stalled
  title: Pipeline stalled
  summary: "For over 15 minutes, {{ .Labels.problem }}."
  panel: traffic
  above: 15
  sql: |
    SELECT 'events have waited to be scored' AS problem, (toUnixTimestamp(now()) - min(received_us) / 1e6) / 60 AS value
    FROM event_log WHERE received_us >= (SELECT max(settled_us) FROM sweep_mark) HAVING count() > 0
    UNION ALL
    -- Silence counts only after an hour of steady traffic, so that a nightly batch does not page.
    SELECT 'no event has arrived, after steady traffic', (toUnixTimestamp(now()) - max(slot) * 60) / 60
    FROM (
        SELECT DISTINCT intDiv(received_us, 60000000) AS slot FROM event_log
        WHERE received_us >= toUnixTimestamp(now() - INTERVAL 1 DAY) * 1000000 ORDER BY slot DESC LIMIT 45)
    HAVING count() = 45 AND max(slot) - min(slot) < 60

- name: judge-errors
  title: Judge errors
  summary: "{{ .Labels.project }}: over 10% of the judge's calls failed in the last half hour, with 95% confidence."
  panel: judge_errors
  minutes: 30
  pending: 5m
  above: 0.1
  sql: |
    SELECT project, failed_low AS value FROM (
        SELECT project, count() AS runs, {rate:failed=outcome = 'error'} FROM judge_calls
        WHERE {period} GROUP BY project)

- name: events-expired
  title: Events expired unread
  summary: "Kafka removed events from {{ .Labels.topic }} before a writer had read them."
  panel: lost
  minutes: 1440
  above: 0
  sql: |
    SELECT topic, sum(last_offset - first_offset + 1) AS value FROM lost_ranges WHERE {period} GROUP BY topic
