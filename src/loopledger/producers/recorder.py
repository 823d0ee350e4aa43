"""The recorder: where an agent's use of the SDK starts."""

import os
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, Self, Unpack, get_args, overload

from loopledger.producers import values
from loopledger.producers.encoding import Redactor, encode, redact
from loopledger.producers.runs import Iteration, IterationOptions, Run, RunOptions, ScoreOptions
from loopledger.producers.scope import Function, report
from loopledger.producers.sinks import Sink, open_sink
from loopledger.schemas.events import BaseEvent, ScoreRecorded
from loopledger.schemas.scores import Layer

DEFAULT_URL = "http://127.0.0.1:4318"
MAX_SPOOL_BYTES = 2**30

# While this holds any, the lines of every recorder go to them and are not shipped.
captures: list[Callable[[bytes], None]] = []


def _setting(name: str) -> str:
    return os.environ.get(f"LOOPLEDGER_{name}", "").strip()


def _listed(name: str) -> list[str]:
    return [item.strip() for item in _setting(name).split(",") if item.strip()]


class Recorder:
    """Records runs to a disk spool, which a background thread ships.

    No call raises into the host, and only `flush` and `close` wait for the network. When a call returns,
    its event is in the spool and survives kill -9. One recorder serves all threads, tasks and forks.
    Each argument that is left out comes from its `LOOPLEDGER_*` variable.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        project: str | None = None,
        spool: str | os.PathLike[str] | None = None,
        token: str | None = None,
        redact: Redactor | None = None,
        enabled: bool | None = None,
        max_spool_bytes: int = MAX_SPOOL_BYTES,
    ) -> None:
        self.project = values.identifier(project or _setting("PROJECT"), "default")
        is_off = _setting("DISABLED").lower() not in ("", "0", "false", "no", "off")
        self.enabled = not is_off if enabled is None else enabled
        self._redactor = redact
        pairs = (label.partition("=") for label in _listed("LABELS"))
        self._labels = {key.strip(): value.strip() for key, _, value in pairs}
        self._through_stage = _setting("THROUGH_STAGE") or None
        self._stages = _listed("STAGES")
        self._sink = Sink()
        if self.enabled:
            url = values.text(url or _setting("URL") or DEFAULT_URL).strip()
            token = values.text(token or _setting("TOKEN")).strip()
            self._sink = open_sink(url, token, self.project, spool or _setting("SPOOL"), max_spool_bytes)
        self._closed = False

    @overload
    def run(self, run_id: Function) -> Function: ...
    @overload
    def run(self, run_id: str | None = None, **options: Unpack[RunOptions]) -> Run: ...
    def run(self, run_id: Any = None, **options: Any) -> Any:
        """One conversation or job. Without an id, it gets a random one."""
        return Run(self, None, **options)(run_id) if callable(run_id) else Run(self, run_id, **options)

    @overload
    def iteration(self, function: Function, /) -> Function: ...
    @overload
    def iteration(self, /, **options: Unpack[IterationOptions]) -> Iteration: ...
    def iteration(self, function: Any = None, /, **options: Any) -> Any:
        """An iteration of the run that is open around it, or else of a new run of its own."""
        iteration = Iteration(self, None, **options)
        return iteration if function is None else iteration(function)

    def score(
        self,
        run_id: str,
        metric: str,
        value: float | bool | None,
        *,
        iteration_id: str = "",
        **options: Unpack[ScoreOptions],
    ) -> None:
        """Records a verdict made elsewhere, on any run or iteration. A value in words becomes its `label`."""
        if not self._is_recording():
            return
        try:
            number = value if isinstance(value, bool) else values.number(value)
            explanation = options.get("explanation")
            event = ScoreRecorded(
                run_id=values.identifier(run_id, "unknown"),
                time=datetime.now(UTC),
                project=self.project,
                iteration_id=values.identifier(iteration_id, ""),
                metric=values.identifier(metric, "score"),
                value=number,
                source=values.optional_text(options.get("source")),
                layer=values.choice(options.get("layer"), "layer", get_args(Layer)),
                stage=values.optional_text(options.get("stage")),
                floor=values.number(options.get("floor")),
                explanation=None if explanation is None else values.text(explanation),
                label=values.optional_text(options.get("label", value if number is None else None)),
            )
            self._record(event)
        except Exception as failure:
            report(failure)

    def flush(self, timeout: float = 5) -> int:
        """Waits at most `timeout` seconds for delivery. Returns how many events remain in the spool."""
        return self._sink.flush(timeout)

    def close(self, timeout: float = 5) -> int:
        """Flushes, and lets go of the thread and connections. Exit does this too, with 2 seconds."""
        if self._closed:
            return self.flush(timeout)
        self._closed = True
        return self._sink.close(timeout)

    @property
    def dropped(self) -> int:
        """How many events this process could not write for this destination, as on a full spool or disk."""
        return self._sink.dropped

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def _is_recording(self) -> bool:
        return self.enabled or bool(captures)

    def _record(self, event: BaseEvent) -> None:
        if self._redactor is not None:
            redact(event, self._redactor)
        line = encode(event)
        if captures:
            self._divert(line)
        else:
            self._sink.write(line)

    def _divert(self, line: bytes) -> None:
        for capture in captures:
            capture(line)
