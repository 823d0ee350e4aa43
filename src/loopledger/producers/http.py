"""Ships lines to `POST /v1/events`."""

import encodings.idna  # noqa: F401  (else the shipper's thread imports it, and a fork then may deadlock)
import ipaddress
import urllib.request
import zlib
from urllib.parse import urlsplit

import msgspec

from loopledger.producers import values
from loopledger.producers.transport import NotDelivered, TokenRefused
from loopledger.schemas.errors import UsageError

_TIMEOUT_SECONDS = 30
_MAX_RETRY_AFTER_SECONDS = 60
_MAX_ANSWER_BYTES = 16 * 2**20
_BODY_REFUSED = (400, 413, 422)


class _Rejected(msgspec.Struct):
    reason: str = ""


class _Answer(msgspec.Struct):
    accepted: int
    rejected: list[_Rejected] = []


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


class HttpTransport:
    def __init__(self, url: str, token: str) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise UsageError("LOOPLEDGER_URL must start with http://, https://, kafka:// or file://")
        if parts.username or parts.password:
            raise UsageError("LOOPLEDGER_URL takes no password; set LOOPLEDGER_TOKEN")
        if not (token.isascii() and token.isprintable()):
            raise UsageError("LOOPLEDGER_TOKEN holds a character that no header can carry")
        self._url = parts._replace(
            path=parts.path.rstrip("/").removesuffix("/v1/events") + "/v1/events"
        ).geturl()
        self._headers = {"Content-Type": "application/x-ndjson", "User-Agent": "loopledger"}
        if token:
            self._headers["Authorization"] = f"Bearer {token}"
        # With no handler for redirects, the token goes to this address alone.
        self._opener = urllib.request.OpenerDirector()
        self._opener.add_handler(urllib.request.HTTPHandler())
        if parts.scheme == "https":
            import ssl

            self._opener.add_handler(urllib.request.HTTPSHandler(context=ssl.create_default_context()))
        if not _is_loopback(parts.hostname):
            self._opener.add_handler(urllib.request.ProxyHandler())
            self._headers["Content-Encoding"] = "gzip"

    def send(self, lines: bytes) -> list[str]:
        body = zlib.compress(lines, 1, wbits=31) if "Content-Encoding" in self._headers else lines
        request = urllib.request.Request(self._url, body, self._headers)
        with self._opener.open(request, timeout=_TIMEOUT_SECONDS) as response:
            status, answer = response.status, response.read(_MAX_ANSWER_BYTES)
            retry_after = values.number(response.headers.get("Retry-After")) or 0
        if status == 200:
            try:
                return [line.reason for line in msgspec.json.decode(answer, type=_Answer).rejected]
            except msgspec.DecodeError:
                raise NotDelivered("what answered is not a loopledger server") from None
        if status in _BODY_REFUSED and lines:
            return self._send_halves(lines, status)
        if status == 401:
            raise TokenRefused("the token was refused (HTTP 401); check LOOPLEDGER_TOKEN")
        if status == 403:
            raise NotDelivered("HTTP 403; check LOOPLEDGER_TOKEN, and `serve --allow-host` behind a proxy")
        if 300 <= status < 400:
            raise NotDelivered(f"it redirects (HTTP {status}); set LOOPLEDGER_URL to the final address")
        raise NotDelivered(f"HTTP {status}", min(_MAX_RETRY_AFTER_SECONDS, retry_after))

    def _send_halves(self, lines: bytes, status: int) -> list[str]:
        """Finds what a proxy refuses, so that one line never holds up the rest."""
        middle = lines.rfind(b"\n", 0, len(lines) // 2) + 1 or lines.find(b"\n") + 1
        if 0 < middle < len(lines):
            return self.send(lines[:middle]) + self.send(lines[middle:])
        self.send(b"")  # raises if every request is refused: the line is then not at fault, and is kept
        return [f"HTTP {status}"]

    def close(self) -> None:
        pass
