"""Means and rates with 95% intervals that respect clustering by run."""

from math import isfinite, sqrt
from typing import NamedTuple

from msgspec import Struct
from scipy.special import stdtrit

Bounds = tuple[float, float]
RATE: Bounds = (0, 1)
Z_95 = 1.96


class Estimate(Struct, frozen=True):
    """No data gives no value, never 0."""

    value: float | None = None
    n: int = 0
    low: float | None = None
    high: float | None = None


class Moments(NamedTuple):
    """Sums over clusters, each of which has `n` values that add up to `total`."""

    clusters: int
    n: int
    total: float
    squares: float  # of the single values
    n_n: float
    n_total: float
    total_total: float


def apparent_scale(lowest: float, highest: float) -> Bounds:
    """The usual scale that holds these values, for a metric that declares none."""

    def top(value: float) -> float:
        return next((usual for usual in (1, 2, 5, 10, 100) if value <= usual), value)

    return -top(-lowest) if lowest < 0 else 0, top(highest)


def estimate(moments: Moments, bounds: Bounds | None, runs: int | None = None) -> Estimate:
    """The cluster-robust variance, never taken below that of independent values.

    A bounded score gets Wilson's interval at the effective sample size (Korn and Graubard), which stays
    inside the bounds and is not empty when all values are equal. Any other gets Student's.
    `runs` is given where each cluster holds several.
    """
    clusters, n, total, squares, n_n, n_total, total_total = moments
    if not n:
        return Estimate()
    if not isfinite(sum(moments)):
        return Estimate(total / n if isfinite(total) else None, n)
    mean, variance, quantile = total / n, 0.0, Z_95
    if clusters > 1:
        between = (total_total - 2 * mean * n_total + mean * mean * n_n) * clusters / (clusters - 1) / n**2
        variance = max(between, (squares - n * mean * mean) / (n - 1) / n, 0.0)
        quantile = float(stdtrit(clusters - 1, 0.975))
    if bounds is None:
        half = quantile * sqrt(variance)
        return Estimate(mean, n, mean - half, mean + half) if clusters > 1 else Estimate(mean, n)
    worst, span = bounds[0], bounds[1] - bounds[0]
    share = min(max((mean - worst) / span, 0.0), 1.0)
    if variance > 1e-12 * span * span / n and 0 < share < 1:
        size = share * (1 - share) * span * span / variance * (Z_95 / quantile) ** 2
    else:
        size = runs or clusters
    low, high = wilson(share, size)
    return Estimate(mean, n, min(worst + span * low, mean), max(worst + span * high, mean))


def wilson(share: float, n: float) -> Bounds:
    """Wilson's 95% interval of a rate among `n` independent trials."""
    pull = Z_95**2 / n
    centre, half = share + pull / 2, sqrt(pull * (share * (1 - share) + pull / 4))
    return max((centre - half) / (1 + pull), 0.0), min((centre + half) / (1 + pull), 1.0)
