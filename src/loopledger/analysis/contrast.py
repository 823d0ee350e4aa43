"""The difference between two cohorts within strata, with its error clustered by run."""

from math import inf, sqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from loopledger.analysis.intervals import Z_95

# With no failure in G runs a rate can still be 3/G, so no error is taken as less than half of that.
_LEAST_ERROR_TIMES_RUNS = 1.5


class Contrast(NamedTuple):
    """Candidate minus baseline."""

    change: float = 0.0
    error: float = inf
    runs: int = 0  # on the smaller side, in strata that both sides have

    @property
    def interval(self) -> tuple[float, float]:
        return self.change - Z_95 * self.error, self.change + Z_95 * self.error

    def z(self, worse: int) -> float:
        """How many errors it moved towards worse, which is -1 for a fall and 1 for a rise."""
        return worse * self.change / self.error

    def p(self, worse: int) -> float:
        return float(ndtr(-self.z(worse)))


def contrast(
    stratum: NDArray[Any],
    run: NDArray[Any],
    side: NDArray[Any],
    n: NDArray[Any],
    total: NDArray[Any],
    unit: float = 1,
) -> Contrast:
    """An entry is one run's `n` values in one stratum and side; strata and runs are small integers.

    The estimate is Mantel and Haenszel's weighted difference. Its variance is the larger of the sandwich and
    the randomisation variance, both taken under no change: either alone is too small when the sides differ
    in size. `unit` is the range of the values.
    """
    size = np.bincount(stratum, n)
    on_candidate = np.bincount(stratum, n * side)
    shared = ((on_candidate > 0) & (on_candidate < size))[stratum] & (n > 0)
    if not shared.any():
        return Contrast()
    stratum, run, side, n, total = stratum[shared], run[shared], side[shared], n[shared], total[shared]
    share = on_candidate[stratum] / size[stratum]
    residual = total - n * np.bincount(stratum, total)[stratum] / size[stratum]
    weight = float((n * share * (1 - share)).sum())
    change = float(((side - share) * residual).sum()) / weight

    residual /= np.sqrt(1 - n / size[stratum])  # a stratum's mean is fitted to its own runs
    sandwich = np.square(np.bincount(run, (side - share) * residual)).sum()
    randomisation = np.square(np.bincount(run, np.sqrt(share * (1 - share)) * residual)).sum()
    runs = min(int(np.count_nonzero(np.bincount(run, side == each))) for each in (0, 1))
    error = sqrt(max(sandwich, randomisation)) / weight
    return Contrast(change, max(error, _LEAST_ERROR_TIMES_RUNS * unit / runs), runs)
