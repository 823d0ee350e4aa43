"""The `monitor` section of the project file."""

from datetime import timedelta
from typing import Annotated

from pydantic import Field

from loopledger.config.section import Section
from loopledger.config.values import Duration, Many


class Monitor(Section):
    enabled: bool = True
    # A short window sees a sudden fall soon; a long one sees a slight fall, or any fall in little traffic.
    windows: Annotated[Many[Duration], Field(min_length=1)] = (
        timedelta(minutes=20),
        timedelta(hours=2),
        timedelta(hours=24),
    )
    baseline: Duration = timedelta(days=7)  # it ends where the window starts
    false_alarms: Annotated[float, Field(gt=0, lt=1)] = 0.05  # the chance of any, per project, in 30 days
    smallest_change: Annotated[float, Field(ge=0, lt=1)] = 0.02
