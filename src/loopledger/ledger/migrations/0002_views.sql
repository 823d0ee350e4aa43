-- What analysts query. Each view gives the single-delivery answer, before and after merges.

-- A row per distinct event.
CREATE VIEW IF NOT EXISTS events (
    project LowCardinality(String) COMMENT 'the project',
    run_id String COMMENT 'the run',
    iteration_id String COMMENT 'the iteration; empty where the row is about the run',
    writer String COMMENT 'the process that wrote it',
    seq Nullable(Int64) COMMENT 'its position among the events of that writer; null on a verdict',
    type LowCardinality(String) COMMENT 'the type of the event',
    time DateTime64(6, 'UTC') COMMENT 'when it happened, by the clock of the producer',
    body String COMMENT 'the event as JSON, unknown fields included',
    conflicts UInt64 COMMENT 'other contents under the same identity; the lowest hash counts'
) AS
SELECT project, run_id, iteration_id, writer, nullIf(e.seq, -1) AS seq, argMin(e.type, hash) AS type,
    argMin(e.time, hash) AS time, argMin(e.body, hash) AS body, uniqExact(hash) - 1 AS conflicts
FROM event_log AS e
WHERE e.type != 'withdrawn' AND (project, run_id, writer) NOT IN (
    SELECT project, run_id, arrayJoin(JSONExtract(w.body, 'writers', 'Array(String)'))
    FROM event_log AS w WHERE w.type = 'withdrawn')
GROUP BY project, run_id, iteration_id, writer, e.seq, if(e.seq < 0, hash, 0)
SETTINGS optimize_aggregation_in_order = 1;

-- A row per content, where several share one identity.
CREATE VIEW IF NOT EXISTS conflicts (
    project LowCardinality(String) COMMENT 'the project',
    run_id String COMMENT 'the run',
    iteration_id String COMMENT 'the iteration; empty where the row is about the run',
    writer String COMMENT 'the process that wrote it',
    seq Nullable(Int64) COMMENT 'its position among the events of that writer; null on a verdict',
    type LowCardinality(String) COMMENT 'the type of the event',
    time DateTime64(6, 'UTC') COMMENT 'when it happened, by the clock of the producer',
    body String COMMENT 'the event as JSON, unknown fields included',
    counts Bool COMMENT 'this is the content that the other views use'
) AS
SELECT project, run_id, iteration_id, writer, seq, type, time, body,
    hash = min(hash) OVER (PARTITION BY project, run_id, iteration_id, writer, seq) AS counts
FROM event_log FINAL
WHERE (project, run_id, iteration_id, writer, seq) IN (
    SELECT project, run_id, iteration_id, writer, seq FROM event_log WHERE seq >= 0
    GROUP BY ALL HAVING min(hash) != max(hash));

-- A row per run.
CREATE VIEW IF NOT EXISTS runs (
    project LowCardinality(String) COMMENT 'the project',
    run_id String COMMENT 'the run',
    time DateTime64(6, 'UTC') COMMENT 'when it started',
    case_id String COMMENT 'the golden case, or empty',
    labels Map(LowCardinality(String), LowCardinality(String)) COMMENT 'the labels of the run, overlaid with those of the iteration',
    state LowCardinality(String) COMMENT 'open, incomplete (finished, events missing), complete or abandoned (silent past the time-out)',
    status LowCardinality(String) COMMENT 'ok, error, cancelled or waiting; empty until it finishes',
    duration_ms Nullable(Float64) COMMENT 'from start to finish; null if either is unknown',
    hard_fails UInt32 COMMENT 'current scores below their floor',
    unscored UInt32 COMMENT 'scores that are skipped, in error or still owed',
    conflicts UInt32 COMMENT 'events that lost to other content under the same identity',
    arrived DateTime64(6, 'UTC') COMMENT 'when its latest event reached the ledger',
    iterations UInt32 COMMENT 'how many have arrived',
    passed Nullable(Bool) COMMENT 'its reward is 1, where it has one; else it has no hard fail; null if unknown'
) AS
SELECT project, run_id, time, case_id, labels,
    if(s.state = 'open' AND abandoned_us < toUnixTimestamp64Micro(now64(6)), 'abandoned', s.state) AS state,
    status, duration_ms, hard_fails, unscored, conflicts, fromUnixTimestamp64Micro(arrived_us, 'UTC') AS arrived,
    number AS iterations, passed
FROM subjects AS s FINAL
WHERE iteration_id = '' AND s.state != 'removed';

-- A row per iteration.
CREATE VIEW IF NOT EXISTS iterations (
    project LowCardinality(String) COMMENT 'the project',
    run_id String COMMENT 'the run',
    iteration_id String COMMENT 'the iteration',
    time DateTime64(6, 'UTC') COMMENT 'when it started',
    number UInt32 COMMENT 'its position in the run, from 1, by start time',
    kind LowCardinality(String) COMMENT 'initial or continuation',
    case_id String COMMENT 'the golden case, or empty',
    labels Map(LowCardinality(String), LowCardinality(String)) COMMENT 'the labels of the run, overlaid with those of the iteration',
    state LowCardinality(String) COMMENT 'open, incomplete (finished, events missing), complete or abandoned (silent past the time-out)',
    status LowCardinality(String) COMMENT 'ok, error, cancelled or waiting; empty until it finishes',
    duration_ms Nullable(Float64) COMMENT 'from start to finish; null if either is unknown',
    hard_fails UInt32 COMMENT 'current scores below their floor',
    unscored UInt32 COMMENT 'scores that are skipped, in error or still owed',
    conflicts UInt32 COMMENT 'events that lost to other content under the same identity',
    arrived DateTime64(6, 'UTC') COMMENT 'when its latest event reached the ledger',
    completeness LowCardinality(String) COMMENT 'proved by sequence numbers, or assumed where the source has none; empty unless complete',
    through_stage LowCardinality(String) COMMENT 'later stages were switched off; else empty',
    first_failing_stage LowCardinality(String) COMMENT 'the earliest stage with a hard fail, or empty',
    triage LowCardinality(String) COMMENT 'the cause of its failure; empty if it did not fail',
    triage_evidence String COMMENT 'the facts behind that cause',
    owed Array(LowCardinality(String)) COMMENT 'paid evaluators that have yet to score it'
) AS
SELECT project, run_id, iteration_id, time, number, kind, case_id, labels,
    if(s.state = 'open' AND abandoned_us < toUnixTimestamp64Micro(now64(6)), 'abandoned', s.state) AS state,
    status, duration_ms, hard_fails, unscored, conflicts, fromUnixTimestamp64Micro(arrived_us, 'UTC') AS arrived,
    multiIf(s.state != 'complete', '', assumed, 'assumed', 'proved') AS completeness,
    through_stage, first_failing_stage, triage, triage_evidence, owed
FROM subjects AS s FINAL
WHERE iteration_id != '' AND s.state != 'removed';

-- A row per step.
CREATE VIEW IF NOT EXISTS steps (
    project LowCardinality(String) COMMENT 'the project',
    run_id String COMMENT 'the run',
    iteration_id String COMMENT 'the iteration',
    time DateTime64(6, 'UTC') COMMENT 'when the step started, else when it finished',
    kind LowCardinality(String) COMMENT 'the kind of its iteration',
    labels Map(LowCardinality(String), LowCardinality(String)) COMMENT 'the labels of the run, overlaid with those of the iteration',
    step_id String COMMENT 'the step',
    parent String COMMENT 'the step that it is nested in, or empty',
    stage LowCardinality(String) COMMENT 'its stage',
    name LowCardinality(String) COMMENT 'its name, or empty',
    status LowCardinality(String) COMMENT 'ok, error or cancelled; open until its end arrives',
    error String COMMENT 'the text of its error',
    model LowCardinality(String) COMMENT 'the model that was asked for',
    served_model LowCardinality(String) COMMENT 'the model that answered',
    stop_reason LowCardinality(String) COMMENT 'why the model stopped',
    input_tokens Nullable(UInt64) COMMENT 'all input tokens, cached ones included; null where a nested step carries them',
    cache_read_tokens Nullable(UInt64) COMMENT 'input tokens read from the cache; null where a nested step carries them',
    cache_write_tokens Nullable(UInt64) COMMENT 'input tokens written to the cache; null where a nested step carries them',
    output_tokens Nullable(UInt64) COMMENT 'output tokens; null where a nested step carries them',
    cost_usd Nullable(Float64) COMMENT 'at list price; null when the price is unknown',
    duration_ms Nullable(Float64) COMMENT 'null without both a start and an end'
) AS
SELECT project, run_id, iteration_id, step_time AS time, kind, labels, step_id, parent, stage, name,
    step_status AS status, error, model, served_model, stop_reason,
    input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, cost_usd, step_ms AS duration_ms
FROM subjects FINAL
ARRAY JOIN steps.time AS step_time, steps.step_id AS step_id, steps.parent AS parent, steps.stage AS stage,
    steps.name AS name, steps.status AS step_status, steps.error AS error, steps.model AS model,
    steps.served_model AS served_model, steps.stop_reason AS stop_reason, steps.input_tokens AS input_tokens,
    steps.cache_read_tokens AS cache_read_tokens, steps.cache_write_tokens AS cache_write_tokens,
    steps.output_tokens AS output_tokens, steps.cost_usd AS cost_usd, steps.duration_ms AS step_ms;

-- A row per tool call that was really executed.
CREATE VIEW IF NOT EXISTS effects (
    project LowCardinality(String) COMMENT 'the project',
    run_id String COMMENT 'the run',
    iteration_id String COMMENT 'the iteration',
    time DateTime64(6, 'UTC') COMMENT 'when it was committed',
    stage LowCardinality(String) COMMENT 'its own stage, else that of its step',
    step_id String COMMENT 'its step, or empty',
    call_id String COMMENT 'the id of the call; not unique in real logs',
    tool LowCardinality(String) COMMENT 'the tool',
    arguments String COMMENT 'JSON, with integers of any size exact',
    result String COMMENT 'the text that the tool returned, or JSON for any other value; empty if none',
    is_error Bool COMMENT 'the tool failed'
) AS
SELECT project, run_id, iteration_id, effect_time AS time, stage, step_id, call_id, tool, arguments, result, is_error
FROM subjects FINAL
ARRAY JOIN effects.time AS effect_time, effects.stage AS stage, effects.step_id AS step_id,
    effects.call_id AS call_id, effects.tool AS tool, effects.arguments AS arguments, effects.result AS result,
    effects.is_error AS is_error;

-- A row per iteration or run and metric: the current score.
CREATE VIEW IF NOT EXISTS scores (
    project LowCardinality(String) COMMENT 'the project',
    run_id String COMMENT 'the run',
    iteration_id String COMMENT 'the iteration; empty where the row is about the run',
    time DateTime64(6, 'UTC') COMMENT 'when the iteration or run started',
    number UInt32 COMMENT 'the position of the iteration in its run, from 1; 0 for a run',
    kind LowCardinality(String) COMMENT 'initial or continuation; empty for a run',
    case_id String COMMENT 'the golden case, or empty',
    labels Map(LowCardinality(String), LowCardinality(String)) COMMENT 'the labels of the run, overlaid with those of the iteration',
    status LowCardinality(String) COMMENT 'how the iteration or run ended',
    stage LowCardinality(String) COMMENT 'the stage that the metric belongs to, or empty',
    layer LowCardinality(String) COMMENT 'judge, gold, gate or diagnostic',
    metric LowCardinality(String) COMMENT 'the name of the metric or suite',
    outcome LowCardinality(String) COMMENT 'scored, not_applicable, skipped or error',
    value Nullable(Float64) COMMENT 'null unless the outcome is scored',
    floor Nullable(Float64) COMMENT 'below this is a hard fail; null if the metric only explains',
    hard_fail Bool COMMENT 'the value is below the floor',
    explanation String COMMENT 'why this value, or why there is none',
    detail String COMMENT 'JSON, such as a raw reply or the spread of samples',
    source LowCardinality(String) COMMENT 'who gave it: an evaluator, the source of a recorded verdict, or human',
    evaluator_version LowCardinality(String) COMMENT 'a hash of the code version and settings of the evaluator; empty for a recorded verdict'
) AS
SELECT project, run_id, iteration_id, time, if(iteration_id = '', 0, s.number) AS number, kind, case_id, labels, status,
    stage, layer, metric, outcome, value, floor, ifNull(value < floor, false) AS hard_fail,
    explanation, detail, source, evaluator_version
FROM subjects AS s FINAL
ARRAY JOIN scores.stage AS stage, scores.layer AS layer, scores.metric AS metric,
    scores.outcome AS outcome, scores.value AS value, scores.floor AS floor,
    scores.explanation AS explanation, scores.detail AS detail, scores.source AS source,
    scores.version AS evaluator_version;

-- A row per score ever written or recorded.
CREATE VIEW IF NOT EXISTS score_history (
    project LowCardinality(String) COMMENT 'the project',
    run_id String COMMENT 'the run',
    iteration_id String COMMENT 'the iteration; empty where the row is about the run',
    time DateTime64(6, 'UTC') COMMENT 'when the iteration or run started',
    number UInt32 COMMENT 'the position of the iteration in its run, from 1; 0 for a run',
    kind LowCardinality(String) COMMENT 'initial or continuation; empty for a run',
    case_id String COMMENT 'the golden case, or empty',
    labels Map(LowCardinality(String), LowCardinality(String)) COMMENT 'the labels of the run, overlaid with those of the iteration',
    status LowCardinality(String) COMMENT 'how the iteration or run ended',
    stage LowCardinality(String) COMMENT 'the stage that the metric belongs to, or empty',
    layer LowCardinality(String) COMMENT 'judge, gold, gate or diagnostic',
    metric LowCardinality(String) COMMENT 'the name of the metric or suite',
    outcome LowCardinality(String) COMMENT 'scored, not_applicable, skipped or error',
    value Nullable(Float64) COMMENT 'null unless the outcome is scored',
    floor Nullable(Float64) COMMENT 'below this is a hard fail; null if the metric only explains',
    hard_fail Bool COMMENT 'the value is below the floor',
    explanation String COMMENT 'why this value, or why there is none',
    detail String COMMENT 'JSON, such as a raw reply or the spread of samples',
    source LowCardinality(String) COMMENT 'who gave it: an evaluator, the source of a recorded verdict, or human',
    evaluator_version LowCardinality(String) COMMENT 'a hash of the code version and settings of the evaluator; empty for a recorded verdict',
    inputs_digest Nullable(UInt64) COMMENT 'a hash of the inputs that the evaluator got',
    written Nullable(DateTime64(6, 'UTC')) COMMENT 'when the evaluator wrote it; null for a recorded verdict'
) AS
SELECT project, run_id, iteration_id, time, if(iteration_id = '', 0, s.number) AS number, kind, case_id, labels, status,
    stage, layer, metric, outcome, value, floor, ifNull(value < floor, false) AS hard_fail,
    explanation, detail, source, evaluator_version, digest AS inputs_digest,
    fromUnixTimestamp64Micro(written_us, 'UTC') AS written
FROM (
    SELECT project, run_id, iteration_id, digest, written_us, stage, layer, metric, outcome, value, floor,
        explanation, detail, source, evaluator_version
    FROM score_log FINAL
    ARRAY JOIN scores.stage AS stage, scores.layer AS layer, scores.metric AS metric,
        scores.outcome AS outcome, scores.value AS value, scores.floor AS floor,
        scores.explanation AS explanation, scores.detail AS detail, scores.source AS source,
        scores.version AS evaluator_version
) AS logged
JOIN (
    SELECT project, run_id, iteration_id, time, number, kind, case_id, labels, status FROM subjects FINAL
) AS s USING (project, run_id, iteration_id)
UNION ALL
SELECT project, run_id, iteration_id, time, if(iteration_id = '', 0, s.number) AS number, kind, case_id, labels, status,
    v.stage, v.layer, v.metric, v.outcome, v.value, v.floor, ifNull(v.value < v.floor, false),
    v.explanation, v.detail, v.source, v.version, NULL, NULL
FROM subjects AS s FINAL
ARRAY JOIN arrayConcat(verdicts, arrayFilter(score -> score.evaluator = '', scores)) AS v;

-- A row per iteration or run and stage that has a quality score.
CREATE VIEW IF NOT EXISTS stage_scores (
    project LowCardinality(String) COMMENT 'the project',
    run_id String COMMENT 'the run',
    iteration_id String COMMENT 'the iteration; empty where the row is about the run',
    time DateTime64(6, 'UTC') COMMENT 'when the iteration or run started',
    number UInt32 COMMENT 'the position of the iteration in its run, from 1; 0 for a run',
    kind LowCardinality(String) COMMENT 'initial or continuation; empty for a run',
    case_id String COMMENT 'the golden case, or empty',
    labels Map(LowCardinality(String), LowCardinality(String)) COMMENT 'the labels of the run, overlaid with those of the iteration',
    status LowCardinality(String) COMMENT 'how the iteration or run ended',
    stage LowCardinality(String) COMMENT 'the stage; empty for scores that have none',
    mean Nullable(Float64) COMMENT 'the mean of its quality scores, each as a share of its best value; null if one is unknown',
    lowest Nullable(Float64) COMMENT 'the lowest of them; null if one is unknown',
    hard_fail Nullable(Bool) COMMENT 'one of them is below its floor; null if none has a floor, or one is unknown',
    inherited Bool COMMENT 'it has a hard fail, and so has an earlier stage'
) AS
SELECT project, run_id, iteration_id, time, if(iteration_id = '', 0, s.number) AS number, kind, case_id, labels, status,
    stage, mean, lowest, hard_fail, ifNull(hard_fail, false) AND stage != first_failing_stage AND first_failing_stage != '' AS inherited
FROM subjects AS s FINAL
ARRAY JOIN stages.name AS stage, stages.mean AS mean, stages.lowest AS lowest, stages.hard_fail AS hard_fail;

-- A row per iteration or run and composite, such as usable_continuation_response_rate.
CREATE VIEW IF NOT EXISTS composites (
    project LowCardinality(String) COMMENT 'the project',
    run_id String COMMENT 'the run',
    iteration_id String COMMENT 'the iteration; empty where the row is about the run',
    time DateTime64(6, 'UTC') COMMENT 'when the iteration or run started',
    number UInt32 COMMENT 'the position of the iteration in its run, from 1; 0 for a run',
    kind LowCardinality(String) COMMENT 'initial or continuation; empty for a run',
    case_id String COMMENT 'the golden case, or empty',
    labels Map(LowCardinality(String), LowCardinality(String)) COMMENT 'the labels of the run, overlaid with those of the iteration',
    status LowCardinality(String) COMMENT 'how the iteration or run ended',
    name LowCardinality(String) COMMENT 'the name of the composite',
    value Nullable(Float64) COMMENT 'a mean, or 1 where the condition holds and else 0; null if an input is unknown'
) AS
SELECT project, run_id, iteration_id, time, if(iteration_id = '', 0, s.number) AS number, kind, case_id, labels, status,
    name, value
FROM subjects AS s FINAL
ARRAY JOIN composites.name AS name, composites.value AS value;

-- A row per piece of input that was refused.
CREATE VIEW IF NOT EXISTS rejected (
    time DateTime64(6, 'UTC') COMMENT 'when it was first refused',
    project LowCardinality(String) COMMENT 'the project that it was sent to',
    origin String COMMENT 'the file, or the way that it came',
    place String COMMENT 'where in the origin',
    reason String COMMENT 'the cause',
    input String COMMENT 'its start, with credentials masked'
) AS
SELECT fromUnixTimestamp64Micro(received_us, 'UTC') AS time, project, origin, place, reason, input
FROM rejected_log FINAL;

-- A row per activation of evaluator versions, stage order, floors and cases.
CREATE VIEW IF NOT EXISTS definitions (
    time DateTime64(6, 'UTC') COMMENT 'when it was activated',
    project LowCardinality(String) COMMENT 'the project',
    hash String COMMENT 'equal for equal definitions',
    body String COMMENT 'the definition as JSON'
) AS
SELECT fromUnixTimestamp64Micro(activated_us, 'UTC') AS time, project, hash, body
FROM definition_log FINAL;
