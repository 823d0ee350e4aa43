"""Suites that a model scores."""
