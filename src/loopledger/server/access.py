"""Who may write to which project, and who may read."""

import base64
import hmac
import ipaddress
import os
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from aiohttp import web

from loopledger.schemas.errors import UsageError

INGEST_PREFIX = "/v1/"
OPEN_PATHS = ("/healthz", "/metrics")  # they tell nothing of any run

# Set on an ingest request that came with a token: the one project that it may write to.
TOKEN_PROJECT = web.RequestKey("token_project", str)

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def presents(request: web.Request, token: str) -> bool:
    """As a bearer token, or as the password that a browser asks for."""
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            given = base64.b64decode(given).decode().partition(":")[2]
    return hmac.compare_digest(given.strip().encode(errors="replace"), token.encode(errors="replace"))


@dataclass(frozen=True)
class Access:
    host: str = "127.0.0.1"
    ingest_tokens: Mapping[str, str] = field(default_factory=dict, repr=False)  # each to its project
    read_token: str = field(default="", repr=False)
    allowed_hosts: tuple[str, ...] = ()  # beside loopback's names, as behind a proxy

    @classmethod
    def from_environment(cls, host: str, project: str, allowed_hosts: tuple[str, ...] = ()) -> "Access":
        pairs = [
            pair.partition("=") for pair in os.environ.get("LOOPLEDGER_TOKENS", "").split(",") if pair.strip()
        ]
        if own := os.environ.get("LOOPLEDGER_TOKEN", "").strip():
            pairs.append((project, "=", own))
        tokens: dict[str, str] = {}
        for name, _, token in pairs:
            if not name.strip() or not token.strip():
                raise UsageError("LOOPLEDGER_TOKENS is PROJECT=TOKEN pairs, with commas between them")
            if tokens.setdefault(token.strip(), name.strip()) != name.strip():
                raise UsageError("two projects have the same ingest token; give each its own")
        read_token = os.environ.get("LOOPLEDGER_READ_TOKEN", "").strip()
        if read_token in tokens:
            raise UsageError("LOOPLEDGER_READ_TOKEN must differ from every ingest token")
        if not tokens and (allowed_hosts or not is_loopback(host)):
            raise UsageError(
                "other machines could reach this server, so it needs a token: set LOOPLEDGER_TOKEN, or "
                "LOOPLEDGER_TOKENS to PROJECT=TOKEN pairs"
            )
        return cls(host, tokens, read_token, tuple(name.lower() for name in allowed_hosts))

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self._check_site(request)
        if request.path.startswith(INGEST_PREFIX):
            self._check_writer(request)
        elif request.path not in OPEN_PATHS:
            self._check_reader(request)
        return await handler(request)

    def _check_site(self, request: web.Request) -> None:
        """Keeps out the pages of other sites, which a browser on this machine would let in."""
        try:
            name = urlsplit(f"//{request.host}").hostname or ""
        except ValueError:
            name = ""
        if is_loopback(self.host) and not is_loopback(name) and name not in self.allowed_hosts:
            raise web.HTTPForbidden(
                text="this server answers on loopback only; behind a proxy, use --allow-host"
            )
        origin = request.headers.get("Origin")
        if origin is not None and origin.partition("://")[2].lower() != request.host.lower():
            raise web.HTTPForbidden(text="requests from other sites are refused")

    def _check_writer(self, request: web.Request) -> None:
        for token, project in self.ingest_tokens.items():
            if presents(request, token):
                request[TOKEN_PROJECT] = project
                return
        if self.ingest_tokens:
            raise web.HTTPUnauthorized(
                text="this needs an ingest token", headers={"WWW-Authenticate": "Bearer"}
            )

    def _check_reader(self, request: web.Request) -> None:
        if self.read_token and not presents(request, self.read_token):
            challenge = {"WWW-Authenticate": 'Basic realm="loopledger"'}
            raise web.HTTPUnauthorized(text="give the read token as the password", headers=challenge)
        if self.ingest_tokens and not self.read_token:
            raise web.HTTPForbidden(
                text="ingest tokens cannot read; start the server with LOOPLEDGER_READ_TOKEN"
            )
