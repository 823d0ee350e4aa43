"""The `gates` section of the project file."""

from loopledger.config.section import Section
from loopledger.evaluators.base import Evaluator


class Gate(Section):
    def evaluator(self, name: str) -> Evaluator:
        raise NotImplementedError
