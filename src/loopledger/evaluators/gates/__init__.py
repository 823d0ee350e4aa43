"""Checks over the effects that an agent committed."""
