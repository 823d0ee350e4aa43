"""Storage: migrations, the writer, the fold from events to iterations, and reads."""
