"""Interpreter settings for the commands that move many events."""

import gc


def tune_for_batches() -> None:
    """A batch is many objects and few cycles, so the collector's default pace only wastes time."""
    gc.freeze()
    gc.set_threshold(200_000, 20, 20)
