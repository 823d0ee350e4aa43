name: pipeline
title: Pipeline health and cost
description: Whether the numbers on the other dashboards are whole and fresh, and what they cost.
panels:
  - name: states
    title: Delivery
    description: An incomplete iteration has finished with events missing. An abandoned one has been silent past the time-out. Neither is scored.
    shape: stats
    wide: true
    columns: [iterations, still_open, incomplete, abandoned, waiting]
    empty: No iterations.
    sql: |
      SELECT count() AS iterations, countIf(state = 'open') AS still_open, countIf(state = 'incomplete') AS incomplete,
          countIf(state = 'abandoned') AS abandoned, countIf(notEmpty(owed)) AS waiting
      FROM iterations WHERE {cohort} HAVING iterations > 0

  - name: traffic
    title: Iterations by state
    description: By the time at which they started. A gap means that none did. The first and last interval can be partial.
    shape: lines
    columns: [iterations]
    empty: No iterations.
    sql: |
      SELECT {bucket} AS bucket, indexOf(['complete', 'incomplete', 'open', 'abandoned'], state) AS position,
          state AS series, count() AS iterations
      FROM iterations WHERE {cohort} GROUP BY bucket, state ORDER BY bucket, position

  - name: lag
    title: Delivery lag
    description: From the end of an iteration, by the agent's clock, until its last event was in the ledger. Imports and late verdicts show as long lags.
    shape: lines
    columns: [lag]
    empty: No complete iterations.
    sql: |
      SELECT bucket, position, ['median', '95th percentile'][position] AS series, n, lags[position] / 1000 AS lag FROM (
          SELECT {bucket} AS bucket, count() AS n, quantilesExact(0.5, 0.95)(
              greatest(dateDiff('millisecond', time, arrived) - assumeNotNull(duration_ms), 0)) AS lags
          FROM iterations WHERE {cohort} AND state = 'complete' AND duration_ms IS NOT NULL GROUP BY bucket
      ) ARRAY JOIN [1, 2] AS position ORDER BY bucket, position

  - name: unscored
    title: Unscored share
    description: Complete iterations with a score that was skipped, ended in error, or is still owed. Such a score never counts as 0.
    shape: lines
    columns: [unscored_rate]
    empty: No complete iterations.
    sql: |
      SELECT {bucket} AS bucket, 1 AS position, 'unscored' AS series, count() AS n, {runs} AS runs,
          {rate:unscored_rate=unscored > 0}
      FROM iterations WHERE {cohort} AND state = 'complete' GROUP BY bucket ORDER BY bucket

  - name: judge_errors
    title: Judge errors
    description: Calls that failed, or whose reply could not be used. It covers the whole project.
    shape: lines
    columns: [error_rate]
    empty: The judge made no call.
    optional: true
    sql: |
      SELECT {bucket} AS bucket, 1 AS position, model AS series, count() AS n, {runs} AS runs,
          {rate:error_rate=outcome = 'error'}
      FROM judge_calls WHERE project = {project} AND {period} GROUP BY bucket, model ORDER BY bucket, model

  - name: spend
    title: Spend
    description: At list prices, in each interval. The judge's spend covers the whole project.
    shape: lines
    columns: [cost]
    empty: No model call has a known price.
    optional: true
    sql: |
      SELECT * FROM (
          SELECT {bucket} AS bucket, 1 AS position, 'runtime' AS series, round(sum(cost_usd), 8) AS cost
          FROM steps WHERE {cohort} AND cost_usd IS NOT NULL GROUP BY bucket
          UNION ALL
          SELECT {bucket} AS bucket, 2, 'judge', round(sum(cost_usd), 8)
          FROM judge_calls WHERE project = {project} AND {period} AND cost_usd IS NOT NULL GROUP BY bucket
      ) ORDER BY bucket, position

  - name: spend_by_model
    title: Spend by model
    description: A call whose price is unknown is counted, and adds nothing to the cost.
    shape: table
    columns: [source, model, calls, input_tokens, output_tokens, cost, unpriced]
    empty: No model call reported its tokens.
    optional: true
    sql: |
      SELECT * FROM (
          SELECT 'runtime' AS source, model, count() AS calls, sum(c.input_tokens) AS input_tokens,
              sum(c.output_tokens) AS output_tokens, round(sum(cost_usd), 8) AS cost, calls - count(cost_usd) AS unpriced
          FROM steps AS c WHERE {cohort} AND (c.input_tokens IS NOT NULL OR c.output_tokens IS NOT NULL) GROUP BY model
          UNION ALL
          SELECT 'judge', model, count(), sum(input_tokens), sum(output_tokens), round(sum(cost_usd), 8),
              count() - count(cost_usd)
          FROM judge_calls WHERE project = {project} AND {period} GROUP BY model
      ) ORDER BY source DESC, cost DESC, model

  - name: rejects
    title: Rejected input
    description: What the ledger refused, by reason, with the latest example. It covers the whole project.
    shape: table
    wide: true
    columns: [time, refused, reason, origin, input]
    empty: Nothing was rejected.
    sql: |
      SELECT latest AS time, refused, reason, example.1 AS origin, leftUTF8(example.2, 300) AS input FROM (
          SELECT max(time) AS latest, count() AS refused, reason, argMax((origin, input), (time, place, input)) AS example
          FROM rejected WHERE project = {project} AND {period} GROUP BY reason
      ) ORDER BY refused DESC, reason LIMIT 20

  - name: lost
    title: Events that expired unread
    description: Kafka removed these offsets before a writer had read them. It covers every project.
    shape: table
    wide: true
    columns: [time, topic, offsets]
    empty: Nothing expired unread.
    optional: true
    sql: |
      SELECT time, concat(l.topic, ', partition ', partition) AS topic, concat(first_offset, ' to ', last_offset) AS offsets
      FROM lost_ranges AS l WHERE {period} ORDER BY time DESC, topic, first_offset LIMIT 50
