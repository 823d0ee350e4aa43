"""One review of a diagnosis: its frozen context, and each attempt at a decision."""

import hashlib
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec.structs import replace

from loopledger.evaluators.decisions.protocols import CURRENT_PROTOCOL, protocol_of, validate
from loopledger.evaluators.decisions.records import Context, Evidence, Failure, Hypothesis, Record
from loopledger.schemas.errors import InputError, UsageError

_encode = msgspec.json.Encoder(order="sorted").encode


def _as_stored(value: Any) -> Any:
    """A copy that is the same before and after a trip through JSON, and that its owner cannot change."""
    try:
        return msgspec.json.decode(_encode(msgspec.to_builtins(value, str_keys=True, order="sorted")))
    except (TypeError, ValueError) as error:
        raise InputError(f"a review holds only what JSON can: {error}") from None


class Feedback(Record, frozen=True):
    call_ref: str
    failures: tuple[Failure, ...]


class Request(Record, frozen=True):
    """All that the model is sent for one attempt."""

    protocol: int
    instructions: str
    context: Context
    feedback: tuple[Feedback, ...]

    @property
    def text(self) -> str:
        """Compact JSON with sorted keys."""
        return _encode(self).decode()

    @property
    def hash(self) -> str:
        """SHA-256 of `text`, in hex."""
        return hashlib.sha256(_encode(self)).hexdigest()


class Attempt(Record, frozen=True):
    call_ref: str
    protocol: int
    request_hash: str
    reply: Any = None
    failures: tuple[Failure, ...] | None = None  # None while the call is pending; empty once accepted


class Review(Record, frozen=True):
    """Immutable: `begin` and `answer` return the next state. Store `record()` after each."""

    context: Context
    attempts: tuple[Attempt, ...] = ()

    @staticmethod
    def start(
        review_id: str,
        question: str,
        hypotheses: Iterable[Hypothesis | dict[str, Any]],
        evidence: Iterable[Evidence | dict[str, Any]],
        protocol: int = CURRENT_PROTOCOL,
    ) -> "Review":
        """Freeze a copy of the context, and its protocol. Raises InputError."""
        protocol_of(protocol)
        hypotheses = list(hypotheses)
        if len(hypotheses) < 2:
            raise InputError(
                f"review {review_id}: give two hypotheses or more, so that one can be counterchecked"
            )
        context = {"review_id": review_id, "evaluation_protocol": protocol, "question": question}
        given = {"hypotheses": hypotheses, "evidence": list(evidence)}
        return Review.load(_as_stored({"context": context | given}))

    @staticmethod
    def load(record: Any) -> "Review":
        """The inverse of `record`. Raises InputError."""
        try:
            return msgspec.convert(record, Review)
        except msgspec.ValidationError as error:
            raise InputError(f"not a decision review: {error}") from None

    def record(self) -> Any:
        """Plain JSON values, for your own store and for the key `decision` of a step's output."""
        return _as_stored(self)

    @property
    def pending(self) -> bool:
        return bool(self.attempts) and self.attempts[-1].failures is None

    @property
    def accepted(self) -> bool:
        return bool(self.attempts) and self.attempts[-1].failures == ()

    def begin(self, call_ref: str) -> "Review":
        """Open the next attempt. A pending one stays as it is, with its reference, request and hash."""
        if self.accepted:
            raise UsageError(f"review {self.context.review_id} is decided; start another to decide again")
        if self.pending:
            return self
        protocol = CURRENT_PROTOCOL if self.attempts else self.context.evaluation_protocol
        attempt = Attempt(call_ref, protocol, self._request(protocol, self.attempts).hash)
        return replace(self, attempts=(*self.attempts, attempt))

    @property
    def request(self) -> Request:
        """The last attempt's request, rebuilt. Raises InputError if it no longer has the stored hash."""
        if not self.attempts:
            raise UsageError(f"review {self.context.review_id} has no request yet; call begin() first")
        *earlier, last = self.attempts
        request = self._request(last.protocol, earlier)
        if request.hash != last.request_hash:
            raise InputError(f"call {last.call_ref}: the review was changed after its request was made")
        return request

    def answer(self, reply: Any) -> "Review":
        """Validate the pending call's reply, under the protocol of its request, and keep both."""
        if not self.pending:
            raise UsageError(f"review {self.context.review_id} has no pending call; call begin() first")
        if isinstance(reply, str | bytes):
            data = reply.encode(errors="replace") if isinstance(reply, str) else reply
            reply = data.decode(errors="replace")
        reply = _as_stored(reply)
        failures = validate(reply, self.context, self.request.protocol)
        *earlier, last = self.attempts
        return replace(self, attempts=(*earlier, replace(last, reply=reply, failures=failures)))

    def altered_requests(self) -> list[Attempt]:
        """The attempts whose request, rebuilt from this review, does not have the stored hash."""
        return [
            attempt
            for number, attempt in enumerate(self.attempts)
            if self._request(attempt.protocol, self.attempts[:number]).hash != attempt.request_hash
        ]

    def replay(self) -> list[tuple[Attempt, tuple[Failure, ...]]]:
        """Each answered attempt, with the failures that its own protocol finds now. Changes nothing."""
        answered = [attempt for attempt in self.attempts if attempt.failures is not None]
        return [(attempt, validate(attempt.reply, self.context, attempt.protocol)) for attempt in answered]

    def _request(self, protocol: int, earlier: Iterable[Attempt]) -> Request:
        # The stored guidance is used, so that rewording it in a release changes no hash.
        feedback = tuple([Feedback(attempt.call_ref, attempt.failures or ()) for attempt in earlier])
        return Request(protocol, protocol_of(protocol).instructions, self.context, feedback)
