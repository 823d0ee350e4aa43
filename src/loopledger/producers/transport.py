"""What the shipper needs of HTTP and of Kafka."""

from typing import Protocol

from loopledger.schemas.errors import LedgerUnavailable


class NotDelivered(LedgerUnavailable):
    """The lines were not acknowledged. Send them again, after `retry_after` seconds at the least."""

    def __init__(self, reason: str, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class TokenRefused(NotDelivered):
    """The destination does not know the token."""


class Transport(Protocol):
    def send(self, lines: bytes) -> list[str]:
        """Blocks until the lines are acknowledged, or raises. Returns a reason per line refused for good."""

    def close(self) -> None: ...
