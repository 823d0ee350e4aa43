-- What the monitor found. Monitors that run side by side write the same key for the same look.
CREATE TABLE IF NOT EXISTS finding_log (
    project LowCardinality(String),
    time DateTime64(6, 'UTC'),
    state LowCardinality(String),
    stage String,
    kind String,
    metric String,
    sentence String,
    baseline_since DateTime64(6, 'UTC'),
    baseline_until DateTime64(6, 'UTC'),
    since DateTime64(6, 'UTC'),
    body String
) ENGINE = ReplacingMergeTree
ORDER BY (project, time)
SETTINGS {durable};

-- A row per change of state. The latest row of a project is its present state.
CREATE VIEW IF NOT EXISTS findings (
    project LowCardinality(String) COMMENT 'the project',
    time DateTime64(6, 'UTC') COMMENT 'the end of the window in which it was found',
    state LowCardinality(String) COMMENT 'degraded or recovered',
    stage String COMMENT 'the earliest stage that moved; empty if what moved has no stage',
    kind String COMMENT 'the kind of iteration that it showed in; empty if in both',
    metric String COMMENT 'the suite or metric that moved most within the stage',
    sentence String COMMENT 'the finding in plain words',
    baseline_since DateTime64(6, 'UTC') COMMENT 'the start of the baseline',
    baseline_until DateTime64(6, 'UTC') COMMENT 'the end of the baseline',
    since DateTime64(6, 'UTC') COMMENT 'the start of the window',
    body String COMMENT 'the whole comparison, as `locate --json` prints it'
) AS
SELECT * FROM finding_log FINAL;
