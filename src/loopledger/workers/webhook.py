"""Posts findings to the URL in LOOPLEDGER_WEBHOOK_URL, which is a secret and never logged."""

import html
import os
from collections import deque
from collections.abc import Iterable

import aiohttp
import msgspec

from loopledger.schemas.errors import LoopledgerError, UsageError
from loopledger.workers.monitor import Finding


class Webhook:
    def __init__(self) -> None:
        self._url = os.environ.get("LOOPLEDGER_WEBHOOK_URL", "").strip()
        if self._url and not self._url.startswith(("http://", "https://")):
            raise UsageError("LOOPLEDGER_WEBHOOK_URL must start with http:// or https://")
        self._unsent: deque[Finding] = deque(maxlen=100 if self._url else 0)

    async def send(self, findings: Iterable[Finding]) -> None:
        """What fails is kept, and goes first the next time."""
        self._unsent.extend(findings)
        while self._unsent:
            finding = self._unsent[0]
            # Chat services show `text`, and read <...> in it as a mention or a link.
            text = html.escape(f"{finding.project}: {finding.sentence}", quote=False)
            body = msgspec.to_builtins(finding) | {"text": text, "body": msgspec.json.decode(finding.body)}
            try:
                async with (
                    aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(10), trust_env=True) as session,
                    session.post(self._url, json=body, allow_redirects=False) as response,
                ):
                    problem = "" if response.status < 300 else f"HTTP {response.status}"
            except (aiohttp.ClientError, TimeoutError) as error:
                problem = type(error).__name__
            if problem:
                raise LoopledgerError(
                    f"the webhook did not take a finding ({problem}), which will be sent again"
                )
            self._unsent.popleft()
