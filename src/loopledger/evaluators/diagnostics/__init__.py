"""Signals that explain a score and never fail an iteration."""
