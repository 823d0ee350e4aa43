import pytest

from loopledger.evaluators.diagnostics.frame_update import frame_update_checks
from loopledger.evaluators.diagnostics.observation import observation_checks
from tests.support.frames import LOCK, POOL, frame
from tests.support.scores import loop_evaluator, values

frame_checks = loop_evaluator("frame_checks")


def test_a_sound_frame_passes_every_check():
    assert set(values(frame_checks(frame())).values()) == {1}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"hypotheses": [POOL]}, "hypotheses"),
        ({"hypotheses": [POOL, LOCK | {"status": "rejected"}]}, "rejection_reason"),
        ({"first_check": " "}, "not blank"),
        ({"extra": 1}, "extra"),
        ({"problem_understanding": "This CONFIRMS the root cause"}, "confirms the root cause"),
    ],
)
def test_a_malformed_frame_names_the_cause(changes, cause):
    score = frame_checks(frame(**changes))[0]
    assert (score.metric, score.value) == ("frame_well_formed", 0)
    assert cause in score.explanation


def test_a_frame_of_another_shape_is_still_actionable():
    assert values(frame_checks({"hypotheses": ["a", "b"], "next_check": "look"}))["frame_actionable"] == 1
    assert values(frame_checks({"hypotheses": ["a", "a"], "next_check": "look"}))["frame_actionable"] == 0.5


def updated(*earlier, **changes):
    return values(frame_update_checks(frame(**changes), [frame(), *earlier]))


@pytest.mark.parametrize(
    ("check", "repeated"),
    [("Please check pool usage on node-1 again.", 1), ("Check the pool usage on node-2", 0)],
)
def test_a_check_that_repeats_any_earlier_one(check, repeated):
    assert updated(frame(first_check="List the locks"), first_check=check)["repeated_next_check"] == repeated


@pytest.mark.parametrize(
    ("hypotheses", "unmoved"),
    [
        ([POOL, LOCK], 1),
        ([POOL | {"text": "The connection pool is fully exhausted"}, LOCK], 1),
        ([POOL | {"text": "DNS fails"}, LOCK], 0),
        ([POOL | {"confidence": "high"}, LOCK], 0),
        ([LOCK, POOL], 0),
    ],
)
def test_hypotheses_that_did_not_move(hypotheses, unmoved):
    assert updated(hypotheses=hypotheses)["hypotheses_unmoved"] == unmoved


@pytest.mark.parametrize(("status", "progress"), [("weakened", 2 / 3), ("rejected", 1)])
def test_a_dropped_rival_costs_progress_unless_one_was_rejected(status, progress):
    hypotheses = [POOL, LOCK | {"status": status}]
    scores = updated(hypotheses=hypotheses, first_check="List locks", competing_interpretation=None)
    assert (scores["dropped_competing_interpretation"], scores["frame_progress"]) == pytest.approx(
        (1, progress)
    )


def test_a_referring_observation_must_gain_its_context():
    whole = observation_checks("Pool usage reached 100 connections", "It reached 100", frame())
    assert values(whole) == {"observation_kept": 1, "observation_stands_alone": 1}
    assert values(observation_checks("It reached 10", "It reached 100", frame())) == {
        "observation_kept": 0.5,
        "observation_stands_alone": 0,
    }
