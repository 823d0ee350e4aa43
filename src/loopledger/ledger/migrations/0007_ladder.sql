-- Failure triage and the bring-up ladder. The commands and the dashboards both read these views.

-- A row per value of the label `variant` that marks a run as an experiment. A name may follow: `prompt:terse`.
CREATE VIEW IF NOT EXISTS variant_kinds (
    variant String COMMENT 'what was changed for the run'
) AS
SELECT arrayJoin(['oracle_context', 'prompt', 'higher_effort', 'stronger_model', 'lower_effort', 'cheaper_model']) AS variant;

-- A row per run, as a trial of its case.
CREATE VIEW IF NOT EXISTS variant_trials (
    project LowCardinality(String) COMMENT 'the project',
    run_id String COMMENT 'the run',
    time DateTime64(6, 'UTC') COMMENT 'when it started',
    case_id String COMMENT 'the golden case, or empty',
    labels Map(LowCardinality(String), LowCardinality(String)) COMMENT 'the labels of the run',
    variant String COMMENT 'one of `variant_kinds`, from the label `variant`; else empty',
    passed Nullable(Bool) COMMENT 'as in `runs`, but false if it was truncated or refused, and null after a harness failure',
    ungrounded Bool COMMENT 'it made a claim that its sources do not support'
) AS
SELECT project, run_id, own.1 AS time, own.2 AS case_id, own.3 AS labels,
    if((splitByChar(':', labels['variant'])[1] AS named) IN (SELECT variant FROM variant_kinds), named, '') AS variant,
    multiIf(
        has(causes, 'harness'), NULL,
        hasAny(causes, ['truncation', 'refusal']) AND NOT rewarded, false,
        own.4 IS NULL AND finished AND unknown = 0 AND checked, true,  -- its runtime records iterations only
        own.4) AS passed,
    has(causes, 'hallucination') AS ungrounded
FROM (
    SELECT project, run_id, anyIf((s.time, s.case_id, s.labels, s.passed), iteration_id = '') AS own,
        groupUniqArray(triage) AS causes, max(has(scores.metric, 'reward')) AS rewarded,
        min(state = 'complete' OR (iteration_id = '' AND state = 'open')) AS finished, sum(unscored) AS unknown,
        max(arrayExists((value, floor) -> ifNull(value >= floor, false), scores.value, scores.floor)) AS checked
    FROM subjects AS s FINAL
    WHERE state != 'removed'
    GROUP BY project, run_id
);

-- A row per failed iteration, and per failed run of which no iteration failed.
CREATE VIEW IF NOT EXISTS failures (
    project LowCardinality(String) COMMENT 'the project',
    run_id String COMMENT 'the run',
    iteration_id String COMMENT 'the iteration; empty where the failure was scored on the run',
    time DateTime64(6, 'UTC') COMMENT 'when the iteration or run started',
    kind LowCardinality(String) COMMENT 'initial or continuation; empty for a run',
    case_id String COMMENT 'the golden case, or empty',
    labels Map(LowCardinality(String), LowCardinality(String)) COMMENT 'the labels of the run, overlaid with those of the iteration',
    stage LowCardinality(String) COMMENT 'the earliest stage with a hard fail, or empty',
    variant String COMMENT 'as in `variant_trials`; a variant run is an experiment, which clusters leave out',
    cause String COMMENT 'that of `iterations.triage`, or the one that variant runs of its case show',
    evidence String COMMENT 'the facts behind that cause',
    by_variants Bool COMMENT 'variant runs decided the cause'
) AS
WITH
    failed AS (
        SELECT project, run_id, iteration_id, time, kind, case_id, labels, first_failing_stage AS stage,
            if(triage = '', 'harness', triage) AS recorded,
            if(triage = '', 'was abandoned: silent past the time-out', triage_evidence) AS facts,
            arrayExists((metric, source) -> metric = 'triage' AND source = 'human', verdicts.metric, verdicts.source)
                AND startsWith(triage_evidence, 'labelled ') AS labelled,
            arrayFilter((value, metric) -> startsWith(metric, 'recall_strict.') AND value IS NOT NULL,
                arrayFilter((value, at) -> at = 'retrieval', scores.value, scores.stage),
                arrayFilter((metric, at) -> at = 'retrieval', scores.metric, scores.stage)) AS recalls
        FROM subjects FINAL
        WHERE triage != '' OR (iteration_id != '' AND state = 'open' AND abandoned_us < toUnixTimestamp64Micro(now64(6)))
    ),
    varied AS (
        SELECT DISTINCT project, case_id FROM subjects WHERE case_id != '' AND labels['variant'] != ''
    ),
    -- An arm is the runs of one case under one version and one variant, or none.
    arms AS (
        SELECT project, case_id, groupArray(CAST(
            (version, variant, name, runs, passes, ungrounded),
            'Tuple(version String, variant String, name String, runs UInt64, passes UInt64, ungrounded UInt64)')) AS arms
        FROM (
            SELECT project, case_id, labels['version'] AS version, variant, if(variant = '', '', labels['variant']) AS name,
                count() AS runs, countIf(assumeNotNull(passed)) AS passes, countIf(t.ungrounded) AS ungrounded
            FROM variant_trials AS t
            WHERE (project, case_id) IN varied AND passed IS NOT NULL
            GROUP BY project, case_id, version, variant, name
        )
        GROUP BY project, case_id
    )
SELECT project, run_id, iteration_id, time, kind, case_id, labels, stage, variant,
    if(shown = '', recorded, shown) AS cause,
    if(empty(tried), facts, concat(facts, '; variant runs passed: ', arrayStringConcat(
        arrayMap(arm -> concat(arm.name, ' ', toString(arm.passes), ' of ', toString(arm.runs)), tried), ', '))) AS evidence,
    cause != recorded AS by_variants
FROM (
    SELECT *,
        if((splitByChar(':', labels['variant'])[1] AS named) IN (SELECT variant FROM variant_kinds), named, '') AS variant,
        arrayFirst(arm -> arm.variant = '' AND arm.version = labels['version'], arms) AS plain,
        arraySort(arm -> arm.name, arrayFilter(
            arm -> variant = '' AND arm.variant != '' AND arm.version IN ('', labels['version']), arms)) AS tried,
        -- A case that often passes as it is proves nothing by passing once more.
        arrayMap(arm -> arm.variant, arrayFilter(
            arm -> arm.passes / arm.runs - plain.passes / greatest(plain.runs, 1) > 0.5, tried)) AS fixes,
        notEmpty(recalls) AND arrayAll(recall -> ifNull(recall = 1, false), recalls) AS had_the_passage,
        multiIf(
            labelled OR recorded NOT IN ('needs_review', 'hallucination'), '',
            has(fixes, 'oracle_context') AND NOT had_the_passage, 'retrieval',
            recorded = 'hallucination', '',
            has(fixes, 'oracle_context'), 'context',
            has(fixes, 'prompt'), 'prompt',
            arrayExists(arm -> arm.variant = 'oracle_context' AND 2 * arm.ungrounded > arm.runs, tried), 'hallucination',
            has(fixes, 'higher_effort'), 'reasoning',
            has(fixes, 'stronger_model'), 'model_mismatch',
            '') AS shown
    FROM failed LEFT JOIN arms USING (project, case_id)
);

-- A row per level of each project's present ladder.
CREATE VIEW IF NOT EXISTS ladder_levels (
    project LowCardinality(String) COMMENT 'the project',
    level UInt32 COMMENT 'from 1; level N runs stages 1 to N',
    stage String COMMENT 'the stage that it adds',
    stages Array(String) COMMENT 'those of the whole ladder',
    blast_radius String COMMENT 'low, medium or high',
    required UInt32 COMMENT 'passes in a row that promote it',
    gates Array(String) COMMENT 'the gates that it adds',
    per_run Bool COMMENT 'one of its gates waits for the end of the run',
    fingerprint String COMMENT 'a hash of its stages and gates',
    since DateTime64(6, 'UTC') COMMENT 'when those last changed; runs that arrived earlier do not count'
) AS
SELECT project, level, own.stage AS stage, arrayMap(each -> each.stage, present) AS stages, own.blast_radius AS blast_radius,
    own.required AS required, own.gates AS gates, own.per_run AS per_run, own.fingerprint AS fingerprint,
    fromUnixTimestamp64Micro(if(last_other = 0, 0, history[last_other + 1].1), 'UTC') AS since
FROM (
    SELECT project, level, own, present, history,
        arrayLastIndex(past -> past.2[level].fingerprint != own.fingerprint, history) AS last_other
    FROM (
        SELECT project, history[-1].2 AS present, arraySort(past -> past.1, groupArray((activated_us, JSONExtract(body, 'ladder',
            'Array(Tuple(stage String, blast_radius String, required UInt32, gates Array(String), per_run Bool, fingerprint String))'
        )))) AS history
        FROM definition_log
        GROUP BY project
    )
    ARRAY JOIN present AS own, arrayEnumerate(present) AS level
);

-- A row per run and level that the run reached. It ran every earlier stage live, so it counts there too.
CREATE VIEW IF NOT EXISTS ladder_runs (
    project LowCardinality(String) COMMENT 'the project',
    run_id String COMMENT 'the run',
    time DateTime64(6, 'UTC') COMMENT 'when it started',
    version String COMMENT 'its label `version`',
    level UInt32 COMMENT 'the level',
    outcome String COMMENT 'green, red, error (the agent or a gate broke), unfinished, or not_run (the stage or its gates did not run)',
    reds Array(Tuple(level UInt32, gate String, stage String, explanation String)) COMMENT 'its red gates up to this level',
    greens Array(String) COMMENT 'its green gates up to this level',
    cost_usd Float64 COMMENT 'of its priced model calls up to this level',
    unpriced UInt64 COMMENT 'its model calls up to this level that have no price',
    tokens UInt64 COMMENT 'in and out, up to this level'
) AS
WITH recorded AS (
    SELECT project, run_id, min(s.time) AS time, anyIf(labels['version'], iteration_id = '') AS version,
        min(arrived_us) AS first_us, groupUniqArrayIf(through_stage, iteration_id != '') AS stops,
        max(status IN ('error', 'cancelled')) AS broke,
        min(state = 'complete' OR (iteration_id = '' AND state = 'open')) AS whole,
        max(iteration_id = '' AND state = 'complete') AS ended,
        groupArrayArray(arrayFilter((gate, layer, floor) -> layer = 'gate' AND floor IS NOT NULL,
            arrayMap((metric, stage, explanation, outcome, value, floor) -> (
                toString(metric), toString(stage), explanation, multiIf(outcome != 'scored', toString(outcome), value < floor, 'red', 'green')),
                scores.metric, scores.stage, scores.explanation, scores.outcome, scores.value, scores.floor),
            scores.layer, scores.floor)) AS verdicts,
        groupArrayArray(arrayMap(
            (stage, status, cost, input, output) -> (toString(stage), status = 'ok', cost, ifNull(input, 0) + ifNull(output, 0)),
            steps.stage, steps.status, steps.cost_usd, steps.input_tokens, steps.output_tokens)) AS work,
        groupUniqArrayArray(arrayConcat(steps.stage, effects.stage)) AS ran
    FROM subjects AS s FINAL
    WHERE state != 'removed' AND project IN (SELECT project FROM ladder_levels)
    GROUP BY project, run_id
    HAVING notEmpty(stops) AND NOT max(splitByChar(':', labels['variant'])[1] IN (SELECT variant FROM variant_kinds))
)
SELECT project, run_id, time, version, level,
    multiIf(
        notEmpty(reds), 'red',
        broke OR arrayExists(gate -> gate.5 IN ('error', 'skipped'), held), 'error',
        NOT whole OR (per_run AND NOT ended), 'unfinished',
        has(ran, stage) AND arrayExists(gate -> gate.1 = level AND gate.5 = 'green', held), 'green',
        'not_run') AS outcome,
    -- After a crash, a call that is missing says nothing, unless its stage had ended well.
    arraySort(arrayMap(gate -> (gate.1, gate.2, gate.3, gate.4), arrayFilter(gate -> gate.5 = 'red' AND (NOT broke OR (
        has(ran, gate.3) AND NOT arrayExists(step -> step.1 = gate.3 AND NOT step.2, work))), held))) AS reds,
    arrayDistinct(arrayMap(gate -> gate.2, arrayFilter(gate -> gate.5 = 'green', held))) AS greens,
    arraySum(step -> ifNull(step.3, 0), paid) AS cost_usd, arrayCount(step -> step.3 IS NULL AND step.4 > 0, paid) AS unpriced,
    arraySum(step -> step.4, paid) AS tokens
FROM (
    SELECT recorded.project AS project, run_id, time, version, level, stage, per_run, broke, whole, ended, work, ran,
        -- A gate of no listed stage is about the whole workflow, so it joins at the top.
        arrayFilter(gate -> gate.1 <= level, arrayMap(
            gate -> (toUInt32(if(has(stages, gate.2), indexOf(stages, gate.2), length(stages))), gate.1, gate.2, gate.3, gate.4),
            verdicts)) AS held,
        arrayFilter(step -> indexOf(stages, step.1) <= level, work) AS paid
    FROM recorded JOIN ladder_levels USING (project)
    WHERE first_us >= toUnixTimestamp64Micro(since) AND arrayAll(stop -> stop = '' OR indexOf(stages, stop) >= level, stops)
);

-- A row per project, version and level, over the version's newest 300 runs: enough to prove a rate below 1%.
CREATE VIEW IF NOT EXISTS ladder (
    project LowCardinality(String) COMMENT 'the project',
    version String COMMENT 'the label `version`; each has a count of its own',
    is_latest Bool COMMENT 'the newest run that counts has this version',
    level UInt32 COMMENT 'from 1; level N runs stages 1 to N',
    stage String COMMENT 'the stage that it adds',
    blast_radius String COMMENT 'low, medium or high',
    state String COMMENT 'promoted, climbing, red, untested or no_gate',
    passes UInt64 COMMENT 'green runs since the last red one',
    required UInt32 COMMENT 'the passes that promote it',
    failure_rate_below Nullable(Float64) COMMENT 'what those passes prove, at 95% confidence (exact, one-sided)',
    runs UInt64 COMMENT 'of the newest 300 runs of the version, those that reached it since its gates last changed',
    reds UInt64 COMMENT 'those with a red gate',
    errors UInt64 COMMENT 'those in which the agent or a gate broke; they neither pass nor end a count',
    red_gate String COMMENT 'in the last red run, the red gate of the earliest stage; within it, one that has been green comes first',
    red_stage String COMMENT 'the stage of that gate',
    red_explanation String COMMENT 'what it expected, and what was called',
    red_run_id String COMMENT 'that run',
    cost_usd Nullable(Float64) COMMENT 'of stages 1 to N in those runs; null if a price is unknown',
    tokens UInt64 COMMENT 'likewise, in and out',
    time Nullable(DateTime64(6, 'UTC')) COMMENT 'when the last of them started',
    fingerprint String COMMENT 'a hash of its stages and gates'
) AS
WITH
    newest_runs AS (
        SELECT project, run_id FROM runs
        WHERE project IN (SELECT project FROM ladder_levels)
            AND splitByChar(':', labels['variant'])[1] NOT IN (SELECT variant FROM variant_kinds)
        ORDER BY time DESC, run_id DESC LIMIT 300 BY project, labels['version']
    ),
    counted AS (
        SELECT project, version, groupArray(CAST(
            (level, passes, runs, reds, errors, red.2, red.3, red.4, last_red.2, cost_usd, tokens),
            'Tuple(level UInt32, passes UInt64, runs UInt64, reds UInt64, errors UInt64, gate String, stage String, explanation String, run_id String, cost_usd Nullable(Float64), tokens UInt64)'
        )) AS counts, maxMap(map(level, toUnixTimestamp64Micro(newest))) AS times, max(newest) AS latest
        FROM (
            SELECT project, version, level, count() AS runs, countIf(outcome = 'red') AS reds, countIf(outcome = 'error') AS errors,
                maxIf((r.time, run_id), outcome = 'red') AS last_red,
                arrayCount(run -> run > last_red, groupArrayIf((r.time, run_id), outcome = 'green')) AS passes,
                groupUniqArrayArray(greens) AS once_green,
                arraySort(gate -> (gate.1, NOT has(once_green, gate.2), gate.2), argMaxIf(r.reds, (r.time, run_id), outcome = 'red'))[1] AS red,
                if(sum(unpriced) = 0, sum(r.cost_usd), NULL) AS cost_usd, sum(r.tokens) AS tokens, max(r.time) AS newest
            FROM ladder_runs AS r
            WHERE (project, run_id) IN newest_runs
            GROUP BY project, version, level
        )
        GROUP BY project, version
    )
SELECT project, version, version = first_value(version) OVER (PARTITION BY project ORDER BY latest DESC, version) AS is_latest,
    level, stage, blast_radius,
    multiIf(own.passes >= required, 'promoted', own.passes > 0, 'climbing', own.reds > 0, 'red', empty(gates), 'no_gate', 'untested') AS state,
    own.passes AS passes, required, if(own.passes > 0, 1 - pow(0.05, 1 / own.passes), NULL) AS failure_rate_below,
    own.runs AS runs, own.reds AS reds, own.errors AS errors, own.gate AS red_gate, own.stage AS red_stage,
    own.explanation AS red_explanation, own.run_id AS red_run_id, if(own.runs > 0, own.cost_usd, 0) AS cost_usd, own.tokens AS tokens,
    if(own.runs > 0, fromUnixTimestamp64Micro(times[level], 'UTC'), NULL) AS time, fingerprint
FROM (
    SELECT *, arrayFirst(each -> each.level = level, counts) AS own
    FROM ladder_levels LEFT JOIN counted USING (project)
);
