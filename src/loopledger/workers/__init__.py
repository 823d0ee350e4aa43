"""The processes' loops: scoring, sweeping, monitoring and consuming Kafka."""
