"""An evaluation of a lender's policy assistant: 273 cases, of which 60 fail. All of it is made up.

python policy_assistant.py runs      the evaluation, with its grader's and claim checker's scores
python policy_assistant.py variants  the failures that no rule explains, run again in other ways
python policy_assistant.py labels    stand-ins for the labels that a reader of the rest would give
"""

import sys

import loopledger

# What really goes wrong with each case. The ledger is never told.
FLAWS = (
    ["passage missed"] * 24
    + ["format"] * 11
    + ["two versions"] * 9
    + ["invented fee"] * 7
    + ["eligibility"] * 5
    + ["hard eligibility"]
    + ["long table"] * 3
    + [None] * 213
)
MENDED_BY = {"two versions": "oracle_context", "eligibility": "higher_effort"}
UNEXPLAINED = ("format", "two versions", "eligibility", "hard eligibility")

recorder = loopledger.Recorder()


def answer(case, flaw, variant=None):
    gold = f"policy-{case}"
    labels = {"version": "v1"} | ({"variant": variant} if variant else {})
    expected = {"ranked": {"passages": {gold: 1}}}
    passages = {"passage missed": ["faq-2", "faq-7"], "two versions": [f"{gold}-old", gold]}.get(flaw, [gold])
    with (
        recorder.run(
            f"q{case}-{variant or 'plain'}", case_id=f"q{case}", labels=labels, expected=expected
        ) as run,
        run.iteration(input=f"Question {case}") as iteration,
    ):
        with iteration.step("retrieval") as step:
            step.output = {"ranked": {"passages": [gold] if variant == "oracle_context" else passages}}
        with iteration.step("answer", model="claude-sonnet-4-5") as step:
            step.served_model = "claude-sonnet-4-5-20250929"
            step.stop_reason = "max_tokens" if flaw == "long table" else "end_turn"
        is_right = flaw is None or (variant is not None and MENDED_BY.get(flaw) == variant)
        iteration.score("correct", is_right, floor=1, stage="answer", source="grader")
        if flaw == "invented fee":
            iteration.score("claims_supported", 0, floor=1, explanation="No passage names a $35 fee")


def runs():
    for case, flaw in enumerate(FLAWS):
        answer(case, flaw)


def variants():
    for case, flaw in enumerate(FLAWS):
        if flaw in UNEXPLAINED:
            for variant in ("oracle_context", "prompt:stepwise", "higher_effort"):
                answer(case, flaw, variant)


def labels():
    read = {
        "format": ("grader", "1,200.00 dollars is $1200"),
        "hard eligibility": ("reasoning", "It has every rule, and applies them in the wrong order"),
    }
    for case, flaw in enumerate(FLAWS):
        if flaw in read:
            label, why = read[flaw]
            recorder.score(f"q{case}-plain", "triage", None, label=label, source="human", explanation=why)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("runs", "variants", "labels"):
        {"runs": runs, "variants": variants, "labels": labels}[part]()
