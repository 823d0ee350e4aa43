"""The `otlp:` section of the project file."""

from datetime import timedelta

from loopledger.config.section import Section
from loopledger.config.values import Duration, Many


class Otlp(Section):
    stages: dict[str, Many[str]] = {}  # each stage to the names of its spans, where `*` is any text
    ignore: Many[str] = ()  # a trace whose root span has such a name is no iteration
    filtered: bool = False  # spans are dropped on their way here, so a missing parent is no loss
    settle_after: Duration = timedelta(seconds=2)  # of silence, once the root has come
    root_timeout: Duration = timedelta(minutes=5)  # of silence, while it has not
