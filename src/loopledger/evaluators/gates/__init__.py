"""Gates: checks of what an agent really did. A gate sees its effects, so it cannot match a prompt."""

from loopledger.evaluators.gates.scope import gate

__all__ = ["gate"]
