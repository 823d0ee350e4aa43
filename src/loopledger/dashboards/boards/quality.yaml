name: quality
title: Where quality is lost
description: The stage at which iterations start to fail, and since when.
panels:
  - name: finding
    title: Latest finding
    description: What the monitor found when it last compared the recent window with its baseline. It covers the whole project, whatever the filters.
    shape: finding
    wide: true
    columns: [time, state, sentence]
    empty: The monitor has made no finding.
    optional: true
    sql: |
      SELECT time, state, sentence, baseline_since, baseline_until, since
      FROM findings WHERE project = {project} ORDER BY time DESC LIMIT 1

  - name: headline
    title: Iterations
    description: Hard fails are counted among the iterations that are scored in full. Those that ended in error are in no quality rate. A run passes by its reward, or else by having no hard fail.
    shape: stats
    wide: true
    columns: [iterations, failing, passed_rate, errored, abandoned, unscored_rate]
    empty: No iterations.
    sql: |
      WITH iteration_id != '' AS is_iteration, is_iteration AND state = 'complete' AS is_complete
      SELECT countIf(is_iteration) AS iterations, {runs} AS runs,
          {rate:failing=if(is_iteration AND {ran_to_its_end}, {failed}, NULL)},
          {rate:passed_rate=if(is_iteration, NULL, passed)},
          countIf(is_complete AND NOT ({ran_to_its_end})) AS errored, countIf(is_iteration AND {abandoned}) AS abandoned,
          {rate:unscored_rate=if(is_complete, unscored > 0, NULL)}
      FROM subjects FINAL WHERE state != 'removed' AND {cohort} HAVING runs > 0

  - name: stage_heat
    title: Hard fails by stage and time
    description: The share of iterations with a score below its floor. Stages run from top to bottom, so where several rows turn red together, suspect the highest.
    shape: heatmap
    wide: true
    columns: [hard_fail_rate]
    empty: No score here has a floor, so nothing can be a hard fail. Floors are set in the project file.
    sql: |
      {stage_order}
      SELECT *, {stage_position} AS position, stage AS series FROM (
          SELECT {bucket} AS bucket, {stage_name} AS stage, count(hard_fail) AS n, {runs} AS runs,
              {rate:hard_fail_rate=hard_fail}
          FROM stage_scores AS s WHERE {rated} GROUP BY bucket, s.stage HAVING n > 0
      ) ORDER BY bucket, position, series

  - name: first_failing
    title: First failing stage
    description: A stage that gets bad input fails too. Its own hard fails, with none before them, stand apart from those that it inherited.
    shape: table
    columns: [stage, own_rate, inherited_rate, n]
    empty: No score here has a floor.
    sql: |
      {stage_order}
      SELECT * FROM (
          SELECT {stage_name} AS stage, count(hard_fail) AS n, {runs} AS runs,
              {rate:own_rate=hard_fail > inherited}, {rate:inherited_rate=inherited * hard_fail}
          FROM stage_scores AS s WHERE {rated} GROUP BY s.stage HAVING n > 0
      ) ORDER BY {stage_position}, stage

  - name: stage_means
    title: Mean score by stage
    description: Each score as a share of its best value. This shows a slide from 2 to 1, which is no hard fail yet.
    shape: lines
    columns: [quality]
    empty: Nothing is scored.
    sql: |
      {stage_order}
      SELECT *, {stage_position} AS position, stage AS series FROM (
          SELECT {bucket} AS bucket, {stage_name} AS stage, count(mean) AS n, {runs} AS runs, {mean:quality=mean}
          FROM stage_scores AS s WHERE {rated} GROUP BY bucket, s.stage HAVING n > 0
      ) ORDER BY bucket, position, series

  - name: by_kind
    title: Initial beside continuation
    description: A first answer and a follow-up pass through different stages, and can fail in different places.
    shape: table
    columns: [stage, kind, hard_fail_rate, quality, n]
    empty: Nothing is scored.
    sql: |
      {stage_order}
      SELECT * FROM (
          SELECT {stage_name} AS stage, if(s.kind = '', 'run', s.kind) AS kind, count(mean) AS n, {runs} AS runs,
              {rate:hard_fail_rate=hard_fail}, {mean:quality=mean}
          FROM stage_scores AS s WHERE {rated_of_every_kind} GROUP BY s.stage, s.kind HAVING n > 0
      ) ORDER BY {stage_position}, stage, kind != 'initial', kind

  - name: by_version
    title: Version beside version
    description: The three newest values of the label that you compare by, oldest first.
    shape: table
    columns: [stage, version, hard_fail_rate, quality, n]
    empty: No scored iteration has this label.
    optional: true
    sql: |
      {stage_order}, (
          SELECT groupArray(version) FROM (
              SELECT labels[{by}] AS version FROM subjects WHERE project = {project} GROUP BY version
              HAVING version != '' AND max({period} AND {labels}) ORDER BY min(time) DESC, version DESC LIMIT 3)
      ) AS newest
      SELECT * FROM (
          SELECT {stage_name} AS stage, labels[{by}] AS version, count(mean) AS n, {runs} AS runs,
              {rate:hard_fail_rate=hard_fail}, {mean:quality=mean}
          FROM stage_scores AS s WHERE {rated} AND has(newest, version) GROUP BY s.stage, version HAVING n > 0
      ) ORDER BY {stage_position}, stage, indexOf(newest, version) DESC

  - name: causes
    title: Failures by cause
    description: Triage gives each failure the first cause that the recorded facts support, and never guesses.
    shape: table
    wide: true
    columns: [cause, failures, part, fix]
    empty: Nothing failed.
    sql: |
      SELECT cause, count() AS failures, failures / sum(failures) OVER () AS part, {usual_fix} AS fix
      FROM {causes} GROUP BY cause ORDER BY failures DESC, cause
