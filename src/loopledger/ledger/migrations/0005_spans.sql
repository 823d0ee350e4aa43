-- Spans that were acknowledged and have yet to be mapped. A row goes once its trace's events are stored,
-- so only small parts are worth merging.
CREATE TABLE IF NOT EXISTS span_inbox (
    project LowCardinality(String),
    trace_id String,
    hash UInt64 COMMENT 'XXH3 of the spans',
    arrived_us Int64,
    has_root Bool,
    bytes UInt64,
    spans String COMMENT 'a JSON array'
) ENGINE = MergeTree
ORDER BY arrived_us
SETTINGS index_granularity = 256, max_bytes_to_merge_at_max_space_in_pool = 1048576,
    parts_to_delay_insert = 10000, parts_to_throw_insert = 20000,
    cleanup_delay_period = 2, cleanup_delay_period_random_add = 1, max_cleanup_delay_period = 10, {durable};

-- Spans that were mapped, without the inputs and outputs that their events hold. With those events,
-- this is all that a trace needs to be mapped again when a span comes late.
CREATE TABLE IF NOT EXISTS trace_log (
    project LowCardinality(String),
    trace_id String CODEC(ZSTD(1)),
    run_id String COMMENT 'empty on the mark that an erased trace leaves' CODEC(ZSTD(1)),
    hash UInt64 COMMENT 'XXH3 of the run id and the spans',
    mapped_us Int64 COMMENT 'the latest row names the run that the trace is in',
    spans String COMMENT 'a JSON array of those that no earlier row of this run has' CODEC(ZSTD(1))
) ENGINE = ReplacingMergeTree(mapped_us)
ORDER BY (project, trace_id, hash)
SETTINGS index_granularity = 256, {durable};

-- A row per OpenTelemetry span, whether or not it became a step.
CREATE VIEW IF NOT EXISTS spans (
    project LowCardinality(String) COMMENT 'the project',
    run_id String COMMENT 'the run',
    iteration_id String COMMENT 'the iteration, which is the trace id',
    time DateTime64(6, 'UTC') COMMENT 'when the span started',
    span_id String COMMENT 'the span; also the step_id, if it is a step',
    parent String COMMENT 'its parent span, or empty',
    name String COMMENT 'its name',
    role String COMMENT 'agent, model, tool, retrieval, embedding, guardrail, evaluation or plumbing',
    error String COMMENT 'the text of its error',
    duration_ms Float64 COMMENT 'from start to end',
    attributes String COMMENT 'JSON: the attributes and events that were not mapped to anything'
) AS
SELECT project, run_id, trace_id AS iteration_id,
    fromUnixTimestamp64Micro(JSONExtractInt(span, 'time', 1), 'UTC') AS time, span_id,
    JSONExtractString(span, 'parent') AS parent, JSONExtractString(span, 'span_name') AS name,
    if(JSONHas(span, 'kind'), JSONExtractString(span, 'kind'), 'plumbing') AS role,
    JSONExtractString(span, 'error') AS error,
    (JSONExtractInt(span, 'time', 2) - JSONExtractInt(span, 'time', 1)) / 1000 AS duration_ms,
    if(JSONHas(span, 'attributes'), JSONExtractRaw(span, 'attributes'), '{}') AS attributes
FROM (
    SELECT project, trace_id, JSONExtractString(copy, 'step_id') AS span_id,
        argMax(t.run_id, mapped_us) AS run_id, argMax(copy, mapped_us) AS span
    FROM trace_log AS t
    ARRAY JOIN JSONExtractArrayRaw(t.spans) AS copy
    GROUP BY project, trace_id, span_id
)
WHERE role NOT IN ('note', 'judge');
