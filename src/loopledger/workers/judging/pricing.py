"""What a call cost, what it may cost at most, and what it is likely to."""

from datetime import UTC, datetime

from loopledger.config.judge import JudgeSettings
from loopledger.ledger.prices import cost_usd
from loopledger.schemas.errors import UsageError
from loopledger.schemas.events import Usage
from loopledger.workers.judging.work import Request

# Rules of thumb for the estimate. The budget does not rest on them.
BYTES_PER_TOKEN = 3.5
THINKING_TOKENS = 500
TOKENS_PER_SUITE = 120


class Pricing:
    def __init__(self, settings: JudgeSettings, *, batch: bool = False) -> None:
        self._settings = settings
        self._batch = batch
        if self._at(settings.model, Usage(1)) is None:
            raise UsageError(
                f"the price of {settings.model} is unknown, so no budget could hold: check judge.model, or "
                "give judge.price as {input: 2, output: 10}, in dollars per million tokens"
            )

    def _at(self, model: str, usage: Usage) -> float | None:
        if (price := self._settings.price) is None:
            return cost_usd(model, usage, datetime.now(UTC), batch=self._batch)
        per_million = (usage.input_tokens or 0) * price.input + (usage.output_tokens or 0) * price.output
        return per_million / (2e6 if self._batch else 1e6)

    def cost(self, usage: Usage, served_model: str = "") -> float:
        return self._at(served_model, usage) or self._at(self._settings.model, usage) or 0

    def at_most(self, request: Request) -> float:
        """A token is a byte at least, and writing to the cache is the dearest way to send it."""
        return self.cost(Usage(request.size, 0, request.size, self._settings.max_tokens))

    def likely(self, request: Request) -> float:
        tokens = int(request.size / BYTES_PER_TOKEN)
        output = THINKING_TOKENS + TOKENS_PER_SUITE * len(request.question.suites)
        return self.cost(Usage(tokens, 0, 0, min(output, self._settings.max_tokens)))
