CREATE TABLE IF NOT EXISTS lost_range_log (
    topic LowCardinality(String),
    partition Int32,
    first_offset Int64,
    last_offset Int64,
    noticed_us Int64
) ENGINE = ReplacingMergeTree(noticed_us)
ORDER BY (topic, partition, first_offset, last_offset)
SETTINGS {durable};

-- A row per range of messages that Kafka deleted before any writer had committed them.
CREATE VIEW IF NOT EXISTS lost_ranges (
    time DateTime64(6, 'UTC') COMMENT 'when a writer noticed',
    topic LowCardinality(String) COMMENT 'the Kafka topic',
    partition Int32 COMMENT 'its partition',
    first_offset Int64 COMMENT 'the first message that is gone',
    last_offset Int64 COMMENT 'the last one; reading went on after it'
) AS
SELECT fromUnixTimestamp64Micro(noticed_us, 'UTC') AS time, topic, partition, first_offset, last_offset
FROM lost_range_log FINAL;
