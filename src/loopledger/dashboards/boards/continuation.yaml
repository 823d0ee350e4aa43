name: continuation
title: Continuation quality
description: Whether the agent stays useful after its first answer. The filter on kind does not apply here.
panels:
  - name: usable
    title: Usable answers
    description: An answer is usable if it leaves the cause open, and has a check and a way to read it. A continuation also needs a sound update.
    shape: lines
    columns: [usable]
    empty: This needs the judge's scores.
    optional: true
    sql: |
      SELECT {bucket} AS bucket, if(kind = 'initial', 1, 2) AS position, kind AS series, count(value) AS n,
          {runs} AS runs, {rate:usable=value}
      FROM composites
      WHERE {rated_of_every_kind} AND name IN ('usable_first_response_rate', 'usable_continuation_response_rate')
      GROUP BY bucket, kind HAVING n > 0 ORDER BY bucket, position

  - name: update_and_input
    title: Update and input scores
    description: From 0 to 2. The input is how well the user's observation was understood; the update is what the agent made of it.
    shape: lines
    columns: [score]
    empty: This needs the judge's scores.
    optional: true
    sql: |
      SELECT {bucket} AS bucket, if(series = 'input', 1, 2) AS position,
          if(name = 'continuation_input_judge_score', 'input', 'update') AS series, count(value) AS n,
          {runs} AS runs, {mean:score=value}
      FROM composites
      WHERE {rated_of_every_kind} AND name IN ('continuation_input_judge_score', 'continuation_update_judge_score')
      GROUP BY bucket, name HAVING n > 0 ORDER BY bucket, position

  - name: passing_by_kind
    title: Iterations without a hard fail
    description: First answers and continuations, on every suite and check that has a floor.
    shape: lines
    columns: [passing]
    empty: No score here has a floor.
    sql: |
      SELECT {bucket} AS bucket, if(kind = 'initial', 1, 2) AS position, kind AS series, count({failed} AS failed) AS n,
          {runs} AS runs, {rate:passing=NOT failed}
      FROM {iteration_rows} AND {rated_of_every_kind}
      GROUP BY bucket, kind HAVING n > 0 ORDER BY bucket, position

  - name: by_number
    title: Quality by iteration number
    description: Whether the agent gets worse as a conversation gets longer. The mean is over all of an iteration's stages.
    shape: table
    columns: [iteration, hard_fail_rate, quality, n]
    empty: Nothing is scored.
    sql: |
      SELECT if(least(number, 10) AS place = 10, '10 and later', toString(place)) AS iteration, count() AS n,
          {runs} AS runs, {rate:hard_fail_rate=failed}, {mean:quality=mean}
      FROM (
          SELECT run_id, number, arrayAvg(arrayMap(m -> assumeNotNull(m), stages.mean)) AS mean, {failed} AS failed
          FROM {iteration_rows} AND {rated_of_every_kind} AND notEmpty(stages.mean) AND NOT has(stages.mean, NULL))
      GROUP BY place ORDER BY place

  - name: continuation_suites
    title: Continuation suites and checks
    description: Those that score continuations only, such as the judge's four continuation suites.
    shape: table
    wide: true
    columns: [stage, metric, hard_fail_rate, score, n]
    empty: No suite or check scores continuations only.
    sql: |
      {stage_order}
      SELECT * FROM (
          SELECT {stage_name} AS stage, metric, count(value) AS n, {runs} AS runs,
              {rate:hard_fail_rate=value < floor}, {mean:score=value}
          FROM scores AS s
          WHERE {rated_of_every_kind} AND kind = 'continuation' AND (layer != 'diagnostic' OR floor IS NOT NULL)
              AND metric NOT IN (
                  SELECT metric FROM scores WHERE {rated_of_every_kind} AND kind = 'initial' AND value IS NOT NULL LIMIT 50000)
          GROUP BY s.stage, metric HAVING n > 0
      ) ORDER BY {stage_position}, stage, metric

  - name: continuation_rates
    title: Usable continuations, and why the others are not
    description: Shares of all continuations that the judge scored. The reasons can overlap.
    shape: table
    columns: [measure, rate, n]
    empty: This needs the judge's scores.
    optional: true
    sql: |
      WITH ['usable_continuation_response_rate', 'bad_continuation_due_to_input_resolution_rate',
          'bad_continuation_due_to_update_logic_rate', 'bad_continuation_despite_good_input_rate',
          'good_continuation_despite_input_issue_rate'] AS names
      SELECT name, ['Usable', 'Unusable: observation misread', 'Unusable: update failed',
          'Unusable despite a good input', 'Usable despite a flawed input'][indexOf(names, name)] AS measure,
          count(value) AS n, {runs} AS runs, {rate:rate=value}
      FROM composites WHERE {rated_of_every_kind} AND name IN names
      GROUP BY name HAVING n > 0 ORDER BY indexOf(names, name)

  - name: continuation_stages
    title: Where continuations fail first
    description: Each continuation with a hard fail is attributed to the earliest stage that has one.
    shape: table
    columns: [stage, own_rate, quality, n]
    empty: No continuation is scored.
    sql: |
      {stage_order}
      SELECT * FROM (
          SELECT {stage_name} AS stage, count(mean) AS n, {runs} AS runs, {rate:own_rate=hard_fail > inherited},
              {mean:quality=mean}
          FROM stage_scores AS s WHERE {rated_of_every_kind} AND kind = 'continuation' GROUP BY s.stage HAVING n > 0
      ) ORDER BY {stage_position}, stage
