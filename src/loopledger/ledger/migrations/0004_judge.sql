-- A row per call to the judge, failures included. Sorted by request, since a reply serves every equal request.
CREATE TABLE IF NOT EXISTS judge_log (
    request String COMMENT 'a hash of the project, the prompt, the settings and the number of the sample',
    call_id String,
    project LowCardinality(String),
    run_id String CODEC(ZSTD(1)),
    iteration_id String CODEC(ZSTD(1)),
    evaluator LowCardinality(String),
    version LowCardinality(String),
    started_us Int64,
    model LowCardinality(String),
    served_model LowCardinality(String),
    error String CODEC(ZSTD(1)),
    reply String CODEC(ZSTD(1)),
    input_tokens Nullable(UInt64),
    cache_read_tokens Nullable(UInt64),
    cache_write_tokens Nullable(UInt64),
    output_tokens Nullable(UInt64),
    cost_usd Nullable(Float64),
    duration_ms Nullable(Float64),
    batch_id LowCardinality(String)
) ENGINE = ReplacingMergeTree
ORDER BY (request, call_id)
SETTINGS index_granularity = 256, {durable};

-- A row per request that was handed to the Message Batches API. It is pending until judge_log has its call.
CREATE TABLE IF NOT EXISTS judge_batch_log (
    request String,
    batch_id LowCardinality(String),
    project LowCardinality(String),
    run_id String CODEC(ZSTD(1)),
    iteration_id String CODEC(ZSTD(1)),
    evaluator LowCardinality(String),
    version LowCardinality(String),
    started_us Int64,
    model LowCardinality(String),
    suites Array(LowCardinality(String))
) ENGINE = ReplacingMergeTree
ORDER BY (request, batch_id)
SETTINGS index_granularity = 1024, {durable};

-- What each process has taken of a budget. Apart from judge_log, so that erasing a run refunds nothing.
CREATE TABLE IF NOT EXISTS judge_purses (
    account String COMMENT 'a UTC day, or the id of a command with a budget of its own',
    holder String,
    revision UInt64,
    spent_usd Float64,
    claimed_usd Float64 COMMENT 'spent, and set aside for calls in flight',
    written DateTime64(3, 'UTC') DEFAULT now64(3)
) ENGINE = ReplacingMergeTree(revision)
ORDER BY (account, holder)
SETTINGS {durable};

-- The requests that each process is asking now. A claim that is not renewed lapses within seconds.
CREATE TABLE IF NOT EXISTS judge_claims (
    holder String,
    revision UInt64,
    requests Array(String),
    written DateTime64(3, 'UTC') DEFAULT now64(3)
) ENGINE = ReplacingMergeTree(revision)
ORDER BY holder
SETTINGS {durable};

-- The scores that `calibrate --draw` picked at random, for people to label.
CREATE TABLE IF NOT EXISTS calibration_draws (
    project LowCardinality(String),
    metric LowCardinality(String),
    drawn_us Int64,
    run_id String,
    iteration_id String,
    cohort LowCardinality(String) COMMENT 'JSON: the filters of the population that it was drawn from'
) ENGINE = ReplacingMergeTree
ORDER BY (project, metric, drawn_us, run_id, iteration_id)
SETTINGS {durable};

-- A row per call to the judge, failures included.
CREATE VIEW IF NOT EXISTS judge_calls (
    project LowCardinality(String) COMMENT 'the project',
    run_id String COMMENT 'the run; empty for a shipped example, or a run that was erased during the call',
    iteration_id String COMMENT 'the iteration; empty where the call is about the run',
    time DateTime64(6, 'UTC') COMMENT 'when the call was made',
    evaluator LowCardinality(String) COMMENT 'the stage or isolated suite that it served',
    evaluator_version LowCardinality(String) COMMENT 'a hash of the rubrics, model and settings',
    model LowCardinality(String) COMMENT 'the model that was asked for',
    served_model LowCardinality(String) COMMENT 'the model that answered, or empty',
    outcome LowCardinality(String) COMMENT 'ok, or error',
    error String COMMENT 'why it failed, or empty',
    reply String COMMENT 'the raw reply',
    input_tokens Nullable(UInt64) COMMENT 'all input tokens, cached ones included; null if the API gave no usage',
    cache_read_tokens Nullable(UInt64) COMMENT 'input tokens read from the cache',
    cache_write_tokens Nullable(UInt64) COMMENT 'input tokens written to the cache',
    output_tokens Nullable(UInt64) COMMENT 'output tokens, thinking included',
    cost_usd Nullable(Float64) COMMENT 'at list price; 0 if the API refused the call, null if its answer was lost',
    duration_ms Nullable(Float64) COMMENT 'null in a batch',
    batch_id LowCardinality(String) COMMENT 'its Message Batch, or empty'
) AS
SELECT project, run_id, iteration_id, fromUnixTimestamp64Micro(started_us, 'UTC') AS time, evaluator,
    version AS evaluator_version, model, served_model, if(error = '', 'ok', 'error') AS outcome, error, reply,
    input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, cost_usd, duration_ms, batch_id
FROM judge_log FINAL;
