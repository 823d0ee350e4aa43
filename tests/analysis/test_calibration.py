import random

import pytest

from loopledger.analysis.calibration_statistics import agreement, corrected_rate
from loopledger.analysis.intervals import Estimate, wilson


def test_weighted_kappas_of_a_table_worked_by_hand():
    # Observed distances add up to 3, and squared to 5. By chance they would be 5 and 7.8.
    found = agreement([(0, 0), (0, 2), (1, 1), (1, 2), (2, 2)])
    assert found.confusion == [[1, 0, 1], [0, 1, 1], [0, 0, 1]]
    assert found.kappa == pytest.approx(1 - 2 / 3.6)
    assert found.kappa_linear == pytest.approx(1 - 3 / 5)
    assert found.kappa_quadratic == pytest.approx(1 - 5 / 7.8)


def test_agreement_that_is_undefined_has_no_value():
    assert agreement([]) is None
    found = agreement([(2, 2)] * 5)
    assert (found.exact, found.kappa, found.alpha) == (1, None, None)
    assert agreement([(n / 7, n / 9) for n in range(50)]).confusion == []


@pytest.mark.parametrize("true_rate", [0.05, 0.3])
def test_the_corrected_rate_is_unbiased_and_its_interval_covers_where_the_judges_does_not(true_rate):
    draw, values, covered, naive = random.Random(1), [], 0, 0
    for _ in range(200):
        truths = [draw.random() < true_rate for _ in range(1500)]
        pairs = [(fails, draw.random() < (0.5 if fails else 0.1)) for fails in truths]
        share = sum(judge for _, judge in pairs) / len(pairs)
        judged = Estimate(share, len(pairs), *wilson(share, len(pairs)))
        corrected = corrected_rate(judged, pairs[:120])
        values.append(corrected.value)
        covered += corrected.low <= true_rate <= corrected.high
        naive += judged.low <= true_rate <= judged.high
    assert sum(values) / 200 == pytest.approx(true_rate, abs=0.01)
    assert covered >= 186
    assert naive < 10


def test_a_sample_with_none_of_the_judges_fails_proves_nothing_about_them():
    corrected = corrected_rate(Estimate(0.1, 1000, 0.08, 0.12), [(False, False)] * 20)
    assert corrected.value == pytest.approx(0.1)
    assert corrected.low == 0
