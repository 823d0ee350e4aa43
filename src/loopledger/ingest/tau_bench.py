"""tau-bench's result files: a task is a case, and each of its trials a run."""

from typing import Any

import msgspec

from loopledger.ingest.conversations import Conversation
from loopledger.ingest.items import ReadOptions
from loopledger.ingest.transcripts import read_messages
from loopledger.ingest.values import content_id, identifier
from loopledger.schemas.cases import Expected, ExpectedEffect


class _Action(msgspec.Struct):
    name: str
    kwargs: Any = None
    arguments: Any = None  # the name in early releases


class _Task(msgspec.Struct):
    actions: list[_Action] | None = None


class _Info(msgspec.Struct):
    task: _Task | None = None
    error: Any = None


class _Trial(msgspec.Struct):
    task_id: int | str
    traj: list[Any]
    reward: float | bool | None = None
    info: _Info | None = None


def is_trial(value: Any) -> bool:
    return isinstance(value, dict) and ("traj" in value or {"task_id", "reward", "trial"} <= value.keys())


class Trials:
    def __init__(self, options: ReadOptions) -> None:
        self._labels = dict(options.labels)
        self._seen: set[str] = set()

    def read(self, value: Any) -> Conversation:
        """Raises ValueError with the cause."""
        trial = msgspec.convert(value, _Trial, strict=False)
        info = trial.info or _Info()
        case_id = identifier(trial.task_id, "task_id")
        messages = read_messages(trial.traj)
        for message in messages:
            message.results = [
                result._replace(is_error=True) if str(result.content).startswith("Error") else result
                for result in message.results
            ]
        expected = None
        if info.task and info.task.actions is not None:
            actions = info.task.actions
            expected = Expected(
                effects=[ExpectedEffect(a.name, a.kwargs or a.arguments or {}) for a in actions]
            )
        reward = {"metric": "reward", "value": trial.reward, "layer": "gold", "floor": 1.0}
        return Conversation(
            f"tau-{case_id[:100]}-{self._digest(value)}",
            messages,
            case_id=case_id,
            expected=expected,
            status="error" if info.error else "ok",
            verdict=reward | {"source": "tau-bench", "explanation": str(info.error) if info.error else None},
        )

    def _digest(self, value: dict[str, Any]) -> str:
        digest = content_id(value, self._labels)
        if value.get("trial") is None:
            # With no trial number, only their count tells equal trials apart.
            while digest in self._seen:
                digest = content_id(digest)
            self._seen.add(digest)
        return digest[:20]
