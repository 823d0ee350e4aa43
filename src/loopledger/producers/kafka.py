"""Kafka's address and settings, and sending events to it. Needs the `kafka` extra."""

import asyncio
import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

import msgspec

from loopledger.producers.transport import NotDelivered
from loopledger.schemas.errors import UsageError

MAX_VALUE_BYTES = 1_000_000  # with key and framing, under a broker's default `message.max.bytes`
_PACK_BYTES = 512 * 2**10
_SETTINGS = (
    "prefix",
    "security_protocol",
    "sasl_mechanism",
    "username",
    "password",
    "ca_file",
    "cert_file",
    "key_file",
    "key_password",
)
_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")


@dataclass(frozen=True)
class KafkaAddress:
    servers: tuple[str, ...]
    settings: Mapping[str, str] = field(default_factory=dict, repr=False)

    @classmethod
    def parse(cls, address: str, environ: Mapping[str, str] = os.environ) -> "KafkaAddress":
        """Reads `kafka://host:port,host2:port?prefix=...` or `HOST:PORT`.

        Each setting is a parameter of the URL, or else a variable such as `LOOPLEDGER_KAFKA_USERNAME`.
        """
        hosts, _, query = address.strip().removeprefix("kafka://").partition("?")
        servers = [host.strip() for host in hosts.rstrip("/").split(",")]
        if not all(re.fullmatch(r"([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?", server) for server in servers):
            raise UsageError(
                "A Kafka address is HOST:PORT or kafka://HOST:PORT,HOST:PORT. Credentials go in "
                "LOOPLEDGER_KAFKA_USERNAME and LOOPLEDGER_KAFKA_PASSWORD."
            )
        given = dict(parse_qsl(query))
        if unknown := given.keys() - _SETTINGS:
            raise UsageError(f"A Kafka address has no setting {min(unknown)!r}. Use {', '.join(_SETTINGS)}.")
        found = {
            name: given.get(name) or environ.get(f"LOOPLEDGER_KAFKA_{name.upper()}") for name in _SETTINGS
        }
        settings = {name: value for name, value in found.items() if value}
        if not re.fullmatch(r"[A-Za-z0-9._-]{1,200}", settings.get("prefix", "loopledger")):
            raise UsageError(
                "Kafka's topic prefix may hold only letters, digits, dots, dashes and underscores."
            )
        return cls(tuple(s if re.search(r":\d+$", s) else f"{s}:9092" for s in servers), settings)

    @property
    def prefix(self) -> str:
        return self.settings.get("prefix", "loopledger")

    def topic(self, name: str) -> str:
        """The full name of a topic, such as `loopledger.events` for `events`."""
        return f"{self.prefix}.{name}"

    def connection(self) -> dict[str, Any]:
        """Keyword arguments for any aiokafka client. A password travels over TLS unless told otherwise."""
        get = self.settings.get
        default = (
            "SASL_SSL" if get("username") else "SSL" if get("ca_file") or get("cert_file") else "PLAINTEXT"
        )
        protocol = self._choice("security_protocol", _PROTOCOLS, default)
        options: dict[str, Any] = {"bootstrap_servers": list(self.servers), "security_protocol": protocol}
        if protocol.endswith("SSL"):
            import ssl

            try:
                context = options["ssl_context"] = ssl.create_default_context(cafile=get("ca_file"))
                if certificate := get("cert_file"):
                    context.load_cert_chain(certificate, get("key_file"), get("key_password", ""))
            except OSError as error:
                raise UsageError(
                    f"Kafka's ca_file, cert_file or key_file cannot be loaded: {error}."
                ) from None
        if protocol.startswith("SASL"):
            if not (get("username") and get("password")):
                raise UsageError("SASL needs LOOPLEDGER_KAFKA_USERNAME and LOOPLEDGER_KAFKA_PASSWORD.")
            options["sasl_mechanism"] = self._choice("sasl_mechanism", _MECHANISMS, "PLAIN")
            options["sasl_plain_username"] = get("username")
            options["sasl_plain_password"] = get("password")
        return options

    def _choice(self, name: str, allowed: tuple[str, ...], default: str) -> str:
        value = self.settings.get(name, default).upper()
        if value not in allowed:
            raise UsageError(f"Kafka's {name} is {value!r}. Use one of {', '.join(allowed)}.")
        return value


class Refused(NamedTuple):
    line: int  # from 1
    reason: str


class _Keyed(msgspec.Struct):
    run_id: str


def pack(lines: bytes) -> tuple[list[tuple[bytes | None, bytes]], list[Refused]]:
    """Groups lines into messages of one run each, in order, and names the lines that no message can hold.

    A line with no run id goes without a key, for the writer to reject.
    """
    decode = msgspec.json.Decoder(_Keyed).decode
    runs: dict[bytes | None, list[bytes]] = {}
    refused = []
    for number, line in enumerate(lines.split(b"\n"), 1):
        if len(line) >= MAX_VALUE_BYTES:
            refused.append(Refused(number, f"the line is over Kafka's limit of {MAX_VALUE_BYTES} bytes"))
        elif line.strip():
            try:
                key = decode(line).run_id.encode()[:4096]
            except (ValueError, RecursionError):
                key = None
            runs.setdefault(key, []).append(line)
    return [(key, value) for key, run in runs.items() for value in values_of(run)], refused


def values_of(lines: list[bytes]) -> Iterator[bytes]:
    first = size = 0
    for position, line in enumerate(lines):
        if size and size + len(line) > _PACK_BYTES:
            yield b"\n".join([*lines[first:position], b""])
            first, size = position, 0
        size += len(line) + 1
    yield b"\n".join([*lines[first:], b""])


class KafkaSender:
    """An idempotent, compressing producer with acks=all. It connects on first use, and after a failure.

    Keys are partitioned by murmur2, as Java's clients do. Tasks of one event loop may share it.
    """

    def __init__(self, address: KafkaAddress, timeout: float = 20) -> None:
        try:
            import aiokafka
            from aiokafka.codec import has_zstd
        except ImportError:
            raise UsageError("Kafka needs an extra: pip install 'loopledger[kafka]'") from None
        self._aiokafka = aiokafka
        self._address = address
        self._timeout = timeout
        self._options = {**address.connection(), "compression_type": "zstd" if has_zstd() else "gzip"}
        self._producer: Any = None
        self._connecting = asyncio.Lock()

    async def send_lines(self, lines: bytes) -> list[Refused]:
        """Sends masked JSON Lines to the events topic, as `send` does. Returns those too long to send."""
        messages, refused = pack(lines)
        await self.send(self._address.topic("events"), messages)
        return refused

    async def send(self, topic: str, messages: Iterable[tuple[bytes | None, bytes]]) -> None:
        """Sends (key, value) pairs and waits for every acknowledgement.

        Raises `NotDelivered` on a failure or at the time-out. Some may have arrived even then.
        """
        producer = None
        acknowledgements = []
        try:
            async with asyncio.timeout(self._timeout):
                producer = await self._connected()
                for key, value in messages:
                    acknowledgements.append(await producer.send(topic, value, key))
                await asyncio.gather(*acknowledgements)
        except (self._aiokafka.errors.KafkaError, OSError) as error:
            for acknowledgement in acknowledgements:
                acknowledgement.cancel()
            if producer is not None and producer is self._producer:
                await self.close()
            reason = str(error) or f"no acknowledgement in {self._timeout:g} s"
            raise NotDelivered(f"Kafka did not take the messages for {topic}: {reason}") from error

    async def close(self) -> None:
        """Returns in about a second, even with the broker down."""
        producer, self._producer = self._producer, None
        if producer is not None:
            await _stop(producer)

    async def _connected(self) -> Any:
        async with self._connecting:
            if self._producer is None:
                producer = self._aiokafka.AIOKafkaProducer(
                    **self._options,
                    client_id="loopledger",
                    acks="all",
                    enable_idempotence=True,
                    max_batch_size=_PACK_BYTES,
                )
                try:
                    await producer.start()
                except BaseException:
                    await _stop(producer)
                    raise
                self._producer = producer
            return self._producer


async def _stop(producer: Any) -> None:
    try:
        await asyncio.wait_for(producer.stop(), 0.5)
    except Exception:
        # `stop` waits for ever on messages that a dead broker cannot take, and has no public way out.
        for close in (producer._sender.close, producer.client.close):
            with suppress(Exception):
                await asyncio.wait_for(close(), 0.5)


class _ThreadlessLoop(asyncio.SelectorEventLoop):
    """Resolves names and runs SASL in its own thread: Python refuses new threads during the flush at exit."""

    def run_in_executor(self, executor: Any, func: Callable[..., Any], *args: Any) -> asyncio.Future[Any]:  # type: ignore[override]
        future = self.create_future()
        try:
            future.set_result(func(*args))
        except Exception as error:
            future.set_exception(error)
        return future


def _is_the_hosts(record: logging.LogRecord) -> bool:
    """In an outage aiokafka logs many lines a second, where the shipper warns once."""
    return record.threadName != "loopledger-shipper"


class KafkaTransport:
    """The sender, for the shipper's thread."""

    def __init__(self, url: str) -> None:
        import encodings.idna  # noqa: F401  (else the shipper's thread imports it, and a fork then may deadlock)

        self._sender = KafkaSender(KafkaAddress.parse(url))
        self._runner = asyncio.Runner(loop_factory=_ThreadlessLoop)
        for name in ("aiokafka", "aiokafka.conn", "aiokafka.cluster", "aiokafka.producer.sender"):
            logging.getLogger(name).addFilter(_is_the_hosts)

    def send(self, lines: bytes) -> list[str]:
        return [line.reason for line in self._runner.run(self._sender.send_lines(lines))]

    def close(self) -> None:
        self._runner.run(self._sender.close())
        self._runner.close()
