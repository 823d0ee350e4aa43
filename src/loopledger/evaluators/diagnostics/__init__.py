"""Checks that need no golden case and no judge."""
