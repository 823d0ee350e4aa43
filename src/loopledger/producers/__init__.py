"""The SDK: the recorder, its spool and its shippers."""
