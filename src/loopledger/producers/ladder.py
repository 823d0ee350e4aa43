"""The SDK's half of the bring-up ladder: stages after a chosen one do not run."""

from collections.abc import Sequence


class StageReached(BaseException):
    """Unwinds an iteration. No `except Exception` in the agent can catch it."""


def is_stop(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return all(map(is_stop, error.exceptions))
    return isinstance(error, StageReached)


class Ladder:
    """Decides, for one iteration, which stages may start."""

    def __init__(self, through_stage: str, stages: Sequence[str]) -> None:
        self._through_stage = through_stage
        self._later = set(stages[stages.index(through_stage) + 1 :]) if through_stage in stages else None
        self._started: set[str] = set()

    def check(self, stage: str, enclosing_stages: Sequence[str]) -> None:
        """Raises `StageReached` if `stage` comes after the chosen one.

        Without a stated order, that is a stage that first starts after the chosen one, and outside it.
        """
        if self._later is not None:
            is_later = stage in self._later
        else:
            is_new = stage not in self._started and self._through_stage not in enclosing_stages
            is_later = is_new and self._through_stage in self._started
        if is_later:
            raise StageReached
        self._started.add(stage)
