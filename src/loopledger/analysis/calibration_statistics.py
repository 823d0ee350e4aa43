"""Agreement between two graders, and a rate corrected for a grader's error."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Sequence
from math import hypot

from msgspec import Struct
from nltk.metrics.agreement import AnnotationTask

from loopledger.analysis.intervals import Estimate, wilson

MOST_GRADES = 20  # more distinct values are a measurement, and no scale of grades


class Agreement(Struct):
    """A coefficient is None where it is undefined, as when both graders gave one grade only."""

    n: int
    exact: float
    scale: list[float] = []
    confusion: list[list[int]] = []  # a row per grade of the first grader, a column per grade of the second
    kappa: float | None = None
    kappa_linear: float | None = None
    kappa_quadratic: float | None = None
    alpha: float | None = None


def agreement(pairs: Sequence[tuple[float, float]]) -> Agreement | None:
    """Cohen's kappa (1960, and weighted 1968) and Krippendorff's ordinal alpha."""
    if not pairs:
        return None
    found = Agreement(len(pairs), sum(first == second for first, second in pairs) / len(pairs))
    grades = sorted(grade for pair in pairs for grade in pair)
    scale, counts = sorted(set(grades)), Counter(pairs)
    if len(scale) > MOST_GRADES:
        return found
    found.scale, found.confusion = scale, [[counts[first, second] for second in scale] for first in scale]
    if len(scale) > 1:
        data = [(coder, item, grade) for item, pair in enumerate(pairs) for coder, grade in enumerate(pair)]

        def task(distance: Callable[[float, float], float]) -> AnnotationTask:
            return AnnotationTask(data, distance)

        # Krippendorff's ordinal distance is the squared difference of the grades' mean ranks.
        rank = {grade: (bisect_left(grades, grade) + bisect_right(grades, grade)) / 2 for grade in scale}
        found.kappa = task(lambda a, b: a != b).weighted_kappa()
        found.kappa_linear = task(lambda a, b: abs(a - b)).weighted_kappa()
        found.kappa_quadratic = task(lambda a, b: (a - b) ** 2).weighted_kappa()
        found.alpha = task(lambda a, b: (rank[a] - rank[b]) ** 2).alpha()
    return found


def corrected_rate(judged: Estimate, sample: Sequence[tuple[bool, bool]]) -> Estimate:
    """Tenenbein's double-sampling estimate of the rate that people would find, with a MOVER interval.

    `judged` is the judge's rate of hard fails, and `sample` says of a random sample of the same scores
    whether a person, then the judge, found one. Where the sample has none of the judge's fails, or none of
    its passes, the judge's word stands for those, and the interval allows anything.
    """
    assert judged.value is not None and judged.low is not None and judged.high is not None
    value, rates, down, up = 0.0, [], [], []
    for verdict, weight in ((True, judged.value), (False, 1 - judged.value)):
        truths = [human for human, judge in sample if judge == verdict]
        rate = sum(truths) / len(truths) if truths else float(verdict)
        low, high = wilson(rate, len(truths)) if truths else (0, 1)
        value += weight * rate
        rates.append(rate)
        down.append(weight * (rate - low))
        up.append(weight * (high - rate))
    below, above = sorted((rates[0] - rates[1]) * (end - judged.value) for end in (judged.low, judged.high))
    return Estimate(
        value, len(sample), max(value - hypot(*down, below), 0), min(value + hypot(*up, above), 1)
    )
