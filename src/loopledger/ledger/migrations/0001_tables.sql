-- A column that ends in _us counts microseconds since 1970.
-- Logs are ReplacingMergeTrees keyed by content: a redelivery collapses into the first copy.

CREATE TABLE IF NOT EXISTS event_log (
    project LowCardinality(String),
    run_id String CODEC(ZSTD(1)),
    iteration_id String CODEC(ZSTD(1)),
    writer String CODEC(ZSTD(1)),
    seq Int64 COMMENT '-1 on a verdict, whose identity is its hash' CODEC(T64, LZ4),
    hash UInt64 COMMENT 'XXH3 of the body; on a verdict, with sorted keys and no spaces' CODEC(NONE),
    type LowCardinality(String),
    time DateTime64(6, 'UTC') CODEC(Delta, ZSTD(1)),
    received_us Int64,
    body String CODEC(ZSTD(1)),
    earliness UInt64 MATERIALIZED bitNot(toUInt64(received_us)),
    INDEX by_arrival received_us TYPE minmax GRANULARITY 4,
    INDEX by_type type TYPE set(0) GRANULARITY 32
) ENGINE = ReplacingMergeTree(earliness)
PARTITION BY toYYYYMM(time)
ORDER BY (project, run_id, iteration_id, writer, seq, hash)
SETTINGS index_granularity = 256, {durable};

CREATE TABLE IF NOT EXISTS score_log (
    project LowCardinality(String),
    run_id String CODEC(ZSTD(1)),
    iteration_id String CODEC(ZSTD(1)),
    evaluator LowCardinality(String),
    version LowCardinality(String),
    digest UInt64 COMMENT 'of the inputs',
    written_us Int64,
    scores Array(Tuple(
        metric String, value Nullable(Float64), explanation String, outcome String, stage String, layer String,
        floor Nullable(Float64), detail String, source String, evaluator String, version String)) CODEC(ZSTD(1)),
    content UInt64 MATERIALIZED cityHash64(scores.metric, arrayMap(v -> ifNull(v, 0), scores.value), scores.outcome, scores.explanation),
    earliness UInt64 MATERIALIZED bitNot(toUInt64(written_us))
) ENGINE = ReplacingMergeTree(earliness)
ORDER BY (project, run_id, iteration_id, evaluator, version, digest, content)
SETTINGS index_granularity = 128, {durable};

CREATE TABLE IF NOT EXISTS definition_log (
    project LowCardinality(String),
    activated_us Int64,
    hash String,
    evaluators String COMMENT 'JSON; also in the body, which can be large',
    body String CODEC(ZSTD(3))
) ENGINE = ReplacingMergeTree
ORDER BY (project, activated_us, hash)
SETTINGS index_granularity = 1, {durable};

CREATE TABLE IF NOT EXISTS rejected_log (
    project LowCardinality(String),
    origin String,
    place String,
    reason String,
    input String,
    received_us Int64,
    content UInt64 MATERIALIZED cityHash64(origin, place, reason, input),
    earliness UInt64 MATERIALIZED bitNot(toUInt64(received_us))
) ENGINE = ReplacingMergeTree(earliness)
ORDER BY (project, content)
SETTINGS {durable};

-- The time given to imported content that had none.
CREATE TABLE IF NOT EXISTS first_seen (
    key UInt64 COMMENT 'XXH3 of the project and the content key',
    time_us Int64
) ENGINE = MergeTree
ORDER BY key
SETTINGS index_granularity = 1024, {durable};

CREATE TABLE IF NOT EXISTS erased (
    project LowCardinality(String),
    run_id String,
    erased_us Int64
) ENGINE = MergeTree
ORDER BY (project, run_id)
SETTINGS {durable};

-- Derived: no event that arrived before this moment is waiting to be folded.
CREATE TABLE IF NOT EXISTS sweep_mark (
    settled_us Int64
) ENGINE = ReplacingMergeTree(settled_us)
ORDER BY tuple()
SETTINGS allow_suspicious_primary_key = 1, {durable};

-- Derived: a row per iteration, and one per run (iteration_id = ''), with the current scores.
-- The key has no time in it, because a late event can move a subject's start.
CREATE TABLE IF NOT EXISTS subjects (
    revision UInt64 COMMENT 'grows with the definitions, events and scores that the row was made from',
    fingerprint UInt64 COMMENT 'of the columns below, so that an unchanged row is not written again',
    project LowCardinality(String),
    run_id String,
    iteration_id String,
    time DateTime64(6, 'UTC'),
    state LowCardinality(String) COMMENT 'or `removed`, for a stand-in whose verdicts found their iteration',
    number UInt32 COMMENT 'on a run, how many iterations it has',
    kind LowCardinality(String),
    case_id String,
    labels Map(LowCardinality(String), LowCardinality(String)),
    status LowCardinality(String),
    assumed Bool,
    through_stage LowCardinality(String),
    duration_ms Nullable(Float64),
    events UInt32 COMMENT 'on a run, the distinct rows of event_log that were folded',
    conflicts UInt32,
    arrived_us Int64,
    abandoned_us Int64,
    activation UInt32 COMMENT 'on a run, the definition that it was scored under; 0 if an evaluator was missing',
    owed Array(LowCardinality(String)) COMMENT 'paid evaluators that have yet to score it',
    passed Nullable(Bool),
    hard_fails UInt32,
    unscored UInt32,
    first_failing_stage LowCardinality(String),
    triage LowCardinality(String),
    triage_evidence String,
    stages Array(Tuple(
        name LowCardinality(String), mean Nullable(Float64), lowest Nullable(Float64),
        hard_fail Nullable(Bool))),
    composites Array(Tuple(name LowCardinality(String), value Nullable(Float64))),
    scores Array(Tuple(
        metric LowCardinality(String), value Nullable(Float64), explanation String,
        outcome LowCardinality(String), stage LowCardinality(String), layer LowCardinality(String),
        floor Nullable(Float64), detail String, source LowCardinality(String),
        evaluator LowCardinality(String), version LowCardinality(String))) DEFAULT plain_scores,
    verdicts Array(Tuple(
        metric String, value Nullable(Float64), explanation String, outcome String, stage String, layer String,
        floor Nullable(Float64), detail String, source String, evaluator String, version String))
        COMMENT 'recorded verdicts that are not current: human, or superseded. Oldest first',
    steps Array(Tuple(
        step_id String, time DateTime64(6, 'UTC'), stage LowCardinality(String), name LowCardinality(String),
        parent String, status LowCardinality(String), model LowCardinality(String),
        served_model LowCardinality(String), stop_reason LowCardinality(String), error String,
        input_tokens Nullable(UInt64), cache_read_tokens Nullable(UInt64), cache_write_tokens Nullable(UInt64),
        output_tokens Nullable(UInt64), cost_usd Nullable(Float64), duration_ms Nullable(Float64)))
        DEFAULT plain_steps CODEC(ZSTD(1)),
    effects Array(Tuple(
        time DateTime64(6, 'UTC'), stage LowCardinality(String), step_id String, call_id String,
        tool LowCardinality(String), arguments String, result String, is_error Bool)) CODEC(ZSTD(1)),
    -- Inserts fill these. Parsing plain strings and converting them takes half the time of parsing into dictionaries.
    plain_scores Array(Tuple(
        metric String, value Nullable(Float64), explanation String, outcome String, stage String, layer String,
        floor Nullable(Float64), detail String, source String, evaluator String, version String)) EPHEMERAL,
    plain_steps Array(Tuple(
        step_id String, time DateTime64(6, 'UTC'), stage String, name String, parent String, status String,
        model String, served_model String, stop_reason String, error String, input_tokens Nullable(UInt64),
        cache_read_tokens Nullable(UInt64), cache_write_tokens Nullable(UInt64), output_tokens Nullable(UInt64),
        cost_usd Nullable(Float64), duration_ms Nullable(Float64))) EPHEMERAL
) ENGINE = ReplacingMergeTree(revision)
ORDER BY (project, run_id, iteration_id)
SETTINGS index_granularity = 2048, {durable};
