"""One call to Claude, and what its answer or its failure means."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

import anthropic
import httpx2

from loopledger.config.judge import JudgeSettings
from loopledger.config.project import Project
from loopledger.evaluators.judge.verdicts import Reply, read_verdicts
from loopledger.evaluators.triage.models import is_wrong_model
from loopledger.ledger.spend import Call
from loopledger.schemas.errors import UsageError
from loopledger.schemas.events import Usage
from loopledger.workers.judging.pricing import Pricing
from loopledger.workers.judging.work import Request

_STOPS = {
    "max_tokens": "the judge's reply was cut off; raise judge.max_tokens or lower judge.effort",
    "model_context_window_exceeded": "the judge's reply was cut off; lower judge.max_input_bytes",
    "refusal": "the judge refused",
}
_PAUSES = {
    401: "the API refused the key; check ANTHROPIC_API_KEY",
    403: "the key is not allowed to make this call",
    404: "the API knows no such model or path; check judge.model and ANTHROPIC_BASE_URL",
}
# A limit that the account set itself comes as a plain 400, with no code.
_ALLOWANCE = re.compile(r"spend.limit|usage limit|credit balance|billing_error")


class Answer(NamedTuple):
    reply: Reply
    usage: Usage | None = None
    served_model: str = ""
    cost_usd: float | None = 0  # None where the call may have been served, and its answer was lost
    flaw: str = ""  # the verdict of some suite is no good
    passing: bool = False  # the same call may work later
    throttled: bool = False  # fewer calls at once would help
    retry_after: float = 0
    pause: str = ""  # why no call can work until somebody acts

    def enter_in(self, call: Call) -> Call:
        usage = self.usage or Usage()
        call.served_model, call.cost_usd = self.served_model, self.cost_usd
        call.reply, call.error = self.reply.text, self.reply.error or self.flaw
        call.input_tokens, call.output_tokens = usage.input_tokens, usage.output_tokens
        call.cache_read_tokens, call.cache_write_tokens = usage.cache_read_tokens, usage.cache_write_tokens
        return call


def with_limit(request: Request, settings: JudgeSettings) -> dict[str, Any]:
    """The whole body. The limit changes no verdict, so it is in neither the version nor the request's key."""
    return request.question.params | {"max_tokens": settings.max_tokens}


class Claude:
    """Retries are the caller's: the SDK's own would go unrecorded, and wait as long as they are told to."""

    def __init__(self, project: Project, *, batch: bool = False) -> None:
        self.settings = project.file.judge
        self.pricing = Pricing(self.settings, batch=batch)
        self._masker = project.masker
        try:
            # The SDK's spans would come back to the ledger as runs, to be judged in turn.
            self.client = anthropic.AsyncAnthropic(
                max_retries=0, timeout=httpx2.Timeout(300, connect=10), open_telemetry=False
            )
        except (anthropic.AnthropicError, httpx2.InvalidURL) as error:
            raise UsageError(f"the ANTHROPIC_* variables cannot be used: {error}") from None
        self._messages = self.client.messages  # a slow import, better made before the loop is busy

    @property
    def lacks(self) -> str:
        """Why no call can even be tried, or nothing."""
        client = self.client
        has_key = client.api_key or client.auth_token or client.credentials
        return "" if has_key else "there is no key; set ANTHROPIC_API_KEY"

    async def ask(self, request: Request) -> Answer:
        try:
            message = await self._messages.create(**with_limit(request, self.settings))
        except Exception as error:
            return self.failure(error)
        return self.read(message, self.settings.model, request.question.suites)

    def read(self, message: Any, model: str, suites: Sequence[str]) -> Answer:
        try:
            text = _encodable("".join([block.text for block in message.content if block.type == "text"]))
            usage, served, stop = _usage(message.usage), _encodable(message.model), message.stop_reason
        except (AttributeError, TypeError, ValueError):  # the SDK does not check what it is sent
            return Answer(Reply(self.safe(message), "the API's answer is not a message"), cost_usd=None)
        error = ""
        if is_wrong_model(model, served):
            error = f"{served} answered in place of {model}"
        elif stop != "end_turn":
            error = _STOPS.get(stop, f"the judge stopped with {stop}")
            if category := getattr(message.stop_details, "category", None):
                error += f" ({category})"
        reply = Reply(text, error)
        flaw = next((each.explanation for each in read_verdicts(suites, reply) if each.score is None), "")
        return Answer(reply, usage, served, self.pricing.cost(usage, served), flaw)

    def failure(self, error: Exception) -> Answer:
        if isinstance(error, anthropic.APIStatusError):
            return self._refusal(error)
        # Only the names of other errors are shown, since their text can quote a header.
        cause = error.__cause__ or error
        if isinstance(error, anthropic.APIConnectionError) and not isinstance(
            cause, httpx2.LocalProtocolError | httpx2.UnsupportedProtocol
        ):
            unsent = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.PoolTimeout)
            reason = f"the API did not answer ({type(cause).__name__})"
            return Answer(Reply("", reason), cost_usd=0 if unsent else None, passing=True)
        if isinstance(error, ValueError) and not isinstance(error, UnicodeEncodeError):
            return Answer(Reply("", "the API's answer is not JSON"), cost_usd=None)
        reason = f"no call can be made ({type(cause).__name__}); check the ANTHROPIC_* variables"
        return Answer(Reply("", reason), pause=reason)

    def _refusal(self, error: anthropic.APIStatusError) -> Answer:
        status, headers = error.status_code, error.response.headers
        said = self.safe(error.api_message or error.response.reason_phrase)[:300]
        reply = Reply(self.safe(error.response.text), f"the API answered {status}: {said}")
        pause = _PAUSES.get(status, "")
        if status == 402 or _ALLOWANCE.search(f"{error.error_code} {error.type} {said}".lower()):
            pause = "the account's allowance is spent"
        passing = status in (408, 409, 429) or status >= 500
        return Answer(
            reply,
            passing=passing and headers.get("x-should-retry") != "false",
            throttled=status in (429, 529),
            retry_after=_retry_after(headers),
            pause=pause and f"{pause} ({status}: {said})",
        )

    def safe(self, text: object) -> str:
        """A gateway's error can quote the key that it was sent."""
        shown = _encodable(str(text))
        for secret in filter(None, (self.client.api_key, self.client.auth_token)):
            shown = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "[masked]", shown)
        return self._masker.mask_text(shown)[:4000]


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()


def _usage(usage: Any) -> Usage:
    """The API's `input_tokens` leaves out the cached ones, and ours includes them."""
    read, written = int(usage.cache_read_input_tokens or 0), int(usage.cache_creation_input_tokens or 0)
    return Usage(int(usage.input_tokens) + read + written, read, written, int(usage.output_tokens))


def _retry_after(headers: httpx2.Headers) -> float:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return 0
