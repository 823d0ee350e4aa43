"""The judge's lane: the calls that cost money, kept apart from the free scores."""

from loopledger.workers.judging.lane import JudgeLane

__all__ = ["JudgeLane"]
