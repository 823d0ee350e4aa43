"""List prices of model calls, from genai-prices' bundled table."""

from bisect import bisect_left
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from loopledger.schemas.events import Usage

_PERIOD_SECONDS = 1800  # some prices change with the time of day, on the half hour


def cost_usd(model: str | None, usage: Usage, time: datetime, *, batch: bool = False) -> float | None:
    """Each bucket of tokens priced once. None when the price is unknown or the counts are not whole."""
    if not model or usage.input_tokens is None:
        return None
    read, written = usage.cache_read_tokens or 0, usage.cache_write_tokens or 0
    written_1h = usage.cache_write_1h_tokens or 0
    uncached = usage.input_tokens - read - written
    tariff = _tariff(model, int(time.timestamp()) // _PERIOD_SECONDS, batch)
    if tariff is None or uncached < 0 or written_1h > written:
        return None
    tier_starts, tiers = tariff
    per_call, per_uncached, per_read, per_write, per_write_1h, per_output = tiers[
        bisect_left(tier_starts, usage.input_tokens)
    ]
    cost = per_call + uncached * per_uncached + read * per_read + (usage.output_tokens or 0) * per_output
    return round(cost + (written - written_1h) * per_write + written_1h * per_write_1h, 12)


Tariff = tuple[list[int], list[tuple[float, ...]]]
_tariffs: dict[str, Tariff] = {}


@lru_cache(maxsize=65536)
def _tariff(model: str, period: int, batch: bool) -> Tariff | None:
    if (known := _model(model)) is None:
        return None
    moment = datetime.fromtimestamp(period * _PERIOD_SECONDS, UTC)
    price = known.get_prices(moment, {"processing": "batch"} if batch else None)
    if (key := repr(price)) not in _tariffs:
        starts = sorted({tier.start for part in vars(price).values() for tier in getattr(part, "tiers", ())})
        _tariffs[key] = starts, [_rates(price, start + 1) for start in (0, *starts)]
    return _tariffs[key]


@lru_cache(maxsize=4096)
def _model(name: str) -> Any:
    import genai_prices  # takes half a second, which a ledger without usage never pays

    provider, _, bare = name.rpartition("/")
    for model, provider_id in ((name, None), (bare, provider or None), (bare, "aws")):
        try:
            return genai_prices.calc_price(genai_prices.Usage(), model, provider_id=provider_id).model
        except LookupError:
            continue
    return None


def _rates(price: Any, tokens: int) -> tuple[float, ...]:
    """Within a tier a price is linear, so six calls of the library's slow exact sum give its rates."""
    from genai_prices import Usage

    def total(input_tokens: int = tokens, **counts: int) -> Any:
        return price.calc_price(Usage(input_tokens=input_tokens, **counts))["total_price"]

    per_call = total(0)
    per_input = (
        total(),
        total(cache_read_tokens=tokens),
        total(cache_write_tokens=tokens),
        total(cache_write_tokens=tokens, cache_write_1h_tokens=tokens),
    )
    per_output = total(output_tokens=1) - total()
    return (float(per_call), *(float((cost - per_call) / tokens) for cost in per_input), float(per_output))
