"""The cluster's two processes: the writer, from Kafka to ClickHouse, and the worker, which scores."""
