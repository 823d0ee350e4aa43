"""The SDK: the recorder, its spool, and the shippers for HTTP and Kafka."""
