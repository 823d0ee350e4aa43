name: suites
title: Suites and runs
description: Each suite, gold metric and gate, and the runs behind their hard fails.
panels:
  - name: suites
    title: Judge suites
    description: 2 is sound, 1 has a contained flaw, and 0 is a hard fail. Unknown scores were skipped or ended in error, and are in no rate.
    shape: table
    wide: true
    columns: [stage, metric, hard_fail_rate, zeros, ones, twos, score, n, unknown]
    empty: This needs the judge's scores, or imported ones.
    optional: true
    sql: |
      {stage_order}
      SELECT * FROM (
          SELECT {stage_name} AS stage, metric, count(value) AS n, {runs} AS runs,
              countIf(outcome IN ('error', 'skipped')) AS unknown, {rate:hard_fail_rate=value < floor}, {mean:score=value},
              countIf(value = 0) + countIf(value = 1) + countIf(value = 2) = n
                  AND (max(value) = 2 OR hard_fail_rate IS NOT NULL) AND n > 0 AS on_scale,
              if(on_scale, countIf(value = 0) / n, NULL) AS zeros, if(on_scale, countIf(value = 1) / n, NULL) AS ones,
              if(on_scale, countIf(value = 2) / n, NULL) AS twos
          FROM scores AS s WHERE {rated} AND layer = 'judge' GROUP BY s.stage, metric HAVING n + unknown > 0
      ) ORDER BY {stage_position}, stage, metric

  - name: gold
    title: Gold metrics
    description: Measured against the golden cases. Those with a floor come first; the others only explain.
    shape: table
    wide: true
    columns: [stage, metric, hard_fail_rate, score, n]
    empty: This needs golden cases.
    optional: true
    sql: |
      {stage_order}
      SELECT * FROM (
          SELECT {stage_name} AS stage, metric, count(value) AS n, {runs} AS runs,
              {rate:hard_fail_rate=value < floor}, {mean:score=value}
          FROM scores AS s WHERE {rated} AND layer = 'gold' GROUP BY s.stage, metric HAVING n > 0
      ) ORDER BY hard_fail_rate IS NULL, {stage_position}, stage, metric

  - name: gates
    title: Gates and checks
    description: Rules over tool calls and outputs. A red gate is a hard fail.
    shape: table
    wide: true
    columns: [stage, metric, hard_fail_rate, score, n]
    empty: No gate has run.
    optional: true
    sql: |
      {stage_order}
      SELECT * FROM (
          SELECT {stage_name} AS stage, metric, count(value) AS n, {runs} AS runs,
              {rate:hard_fail_rate=value < floor}, {mean:score=value}
          FROM scores AS s WHERE {rated} AND (layer = 'gate' OR layer = 'diagnostic' AND floor IS NOT NULL)
          GROUP BY s.stage, metric HAVING n > 0
      ) ORDER BY {stage_position}, stage, metric

  - name: ladder
    title: Bring-up ladder
    description: The newest version, whatever the filters. A level is promoted by enough passes in a row, and those prove only that its failure rate is below a bound, at 95% confidence.
    shape: table
    wide: true
    columns: [level, stage, state, passes, proved_below, last_red, run_id, cost]
    empty: This needs stages with gates in the project file.
    optional: true
    sql: |
      SELECT toString(l.level) AS level, stage, replaceAll(l.state, '_', ' ') AS state,
          concat(l.passes, ', needs ', required) AS passes, if(l.passes > 0, failure_rate_below, NULL) AS proved_below,
          if(red_gate = '', '', concat(red_gate, ': ', red_explanation)) AS last_red, red_run_id AS run_id,
          if(tokens > 0, round(cost_usd, 8), NULL) AS cost
      FROM ladder AS l WHERE project = {project} AND is_latest
          AND (SELECT count() FROM ladder_levels WHERE project = {project} AND notEmpty(gates)) > 0
      ORDER BY l.level

  - name: failing
    title: Failing iterations
    description: The newest 50 with a hard fail, or with the cause that you chose. A run opens with every score and its explanation.
    shape: table
    wide: true
    columns: [time, run_id, iteration, first_failing_stage, explanation]
    empty: Nothing failed.
    sql: |
      WITH (
          SELECT groupArray((run_id, iteration_id)) FROM (
              SELECT time, run_id, iteration_id FROM (
                  SELECT time, run_id, iteration_id FROM stage_scores AS s
                  WHERE {cause} = '*' AND {metric} = '*' AND {rated} AND hard_fail AND {stage} IN ('*', {stage_name})
                  UNION ALL
                  SELECT time, run_id, iteration_id FROM scores
                  WHERE {cause} = '*' AND {metric} != '*' AND {rated} AND metric = {metric} AND hard_fail
                  UNION ALL
                  SELECT time, run_id, iteration_id FROM {causes} WHERE {cause} != '*' AND cause = {cause}
              ) ORDER BY time DESC, run_id, iteration_id LIMIT 1000)
      ) AS failed, arraySlice(arrayDistinct(failed), 1, 50) AS chosen
      SELECT time, run_id, iteration_id, if(iteration_id = '', 'whole run', concat(number, ', ', kind)) AS iteration,
          first_failing_stage, leftUTF8(if({cause} != '*', if(triage = '', 'abandoned', triage_evidence), arrayStringConcat(
              arrayMap(s -> concat(s.metric, ' = ', round(assumeNotNull(s.value), 3), if(s.why = '', '', ': '), s.why),
                  arraySort(s -> indexOf(stages.name, s.stage), arrayFilter(
                      s -> ifNull(s.value < s.floor, false) AND if({metric} != '*', s.metric = {metric}, {stage} IN ('*', {stage_name})),
                      CAST(arrayZip(scores.metric, scores.stage, scores.value, scores.floor, scores.explanation),
                          'Array(Tuple(metric String, stage String, value Nullable(Float64), floor Nullable(Float64), why String))')))),
              '\n')), 1000) AS explanation
      FROM subjects FINAL WHERE project = {project} AND (run_id, iteration_id) IN (SELECT arrayJoin(chosen))
      ORDER BY time DESC, run_id, iteration_id

  - name: run_scores
    title: "The run: scores"
    description: Every score of the run that you chose, with the judge's explanations.
    shape: table
    wide: true
    columns: [iteration, stage, metric, given, outcome, explanation]
    empty: Choose a run above.
    grafana_only: true
    sql: |
      {stage_order}
      SELECT if(iteration_id = '', 'whole run', concat(number, ', ', kind)) AS iteration, {stage_name} AS stage, metric,
          value AS given, if(hard_fail, 'hard fail', s.outcome) AS outcome, explanation
      FROM scores AS s
      WHERE project = {project} AND run_id = {run} AND (layer != 'diagnostic' OR floor IS NOT NULL)
      ORDER BY number, {stage_position}, stage, metric

  - name: run_effects
    title: "The run: tool calls"
    description: Arguments and results are shown as recorded, with integers of any size exact.
    shape: table
    wide: true
    columns: [time, tool, arguments, outcome, result]
    empty: No run is chosen, or it called no tool.
    grafana_only: true
    sql: |
      SELECT time, tool, arguments, if(is_error, 'error', 'ok') AS outcome, leftUTF8(e.result, 2000) AS result
      FROM effects AS e WHERE project = {project} AND run_id = {run} ORDER BY time, iteration_id, tool, arguments
