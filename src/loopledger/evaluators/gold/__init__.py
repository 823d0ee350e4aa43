"""Metrics that compare an iteration with its case's expected targets."""
