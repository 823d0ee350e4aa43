"""Checks the body of an OTLP/HTTP request."""

from typing import NamedTuple

from loopledger.ingest.otlp import json_form
from loopledger.ingest.otlp.intake import CheckedSpans, Intake
from loopledger.ingest.otlp.wire import TooLarge
from loopledger.schemas.limits import MAX_REQUEST_BYTES
from loopledger.schemas.masking import Masker

MAX_STORED_BYTES = 2 * MAX_REQUEST_BYTES  # each span repeats its resource's labels


class Export(NamedTuple):
    """A request with all that its check needs, so that another process can do it."""

    body: bytes
    is_json: bool
    is_logs: bool
    project: str
    masker: Masker
    masked_fields: tuple[str, ...]
    max_span_bytes: int

    def check(self) -> CheckedSpans:
        """Raises InputError if the request as a whole is refused."""
        if self.is_json:
            items = json_form.decode(self.body)
        else:
            from loopledger.ingest.otlp import protobuf  # slow to import

            items = protobuf.decode(self.body, logs=self.is_logs)
        intake = Intake(self.project, self.masker, self.masked_fields, max_span_bytes=self.max_span_bytes)
        for item in items:
            intake.add(item)
            if intake.size > MAX_STORED_BYTES:
                raise TooLarge(
                    f"the limit of a request is {MAX_STORED_BYTES:,} bytes, with labels counted per span"
                )
        return intake.take()
