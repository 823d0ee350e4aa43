"""A ledger with something for every panel: a judged assistant, and a shop with stages of its own."""

import random
from datetime import UTC, datetime, timedelta

from loopledger.evaluators.packs.diagnostic_loop import SUITES
from tests.support.events import effect, iteration, run, step, verdict

NOW = datetime.now(UTC).replace(microsecond=0)
BIG_INTEGERS = (9054686819491029395, 2**64, 2**64 + 1)
MARKUP = "</script><img src=x onerror=\"document.title='ran'\"><b id=bold>$data"
QUOTES = "it's \\' OR 1=1 --, a=b $__timeFilter(x) é"
BROKEN_SUITE = "continuation_next_check_progression"

PROJECT_FILE = """
stages: [plan, {name: pay, blast_radius: medium}]
metrics:
  polite: {stage: reply, layer: judge, floor: 1, scale: [0, 1, 2]}
gates:
  looks_up: {stage: plan, must_call: {tool: find_order}}
  charges_once: {stage: pay, count: {tool: charge, max: 1}}
"""


def assistant_events(runs=120, first=NOW - timedelta(hours=20), apart=timedelta(minutes=10)):
    """Judged runs of three iterations. v2, the later half, fails in `frame_update`, and so in its answer.

    Nothing starts in the twelve slots after the twentieth.
    """
    pick, events = random.Random(5), []
    for number in range(runs):
        if 20 <= number < 32:
            continue
        run_id, at, version = f"run-{number:03}", first + number * apart, "v2" if number >= runs / 2 else "v1"
        turns = []
        for turn in range(3):
            kind, start = "continuation" if turn else "initial", at + timedelta(seconds=10 * turn)
            usage = {"input_tokens": 1000, "output_tokens": 200}
            gold = {"ranked": {"theory": {"c7": 1}}}
            found = step(
                "retrieval", {"ranked": {"theory": pick.choice([["c7"]] * 9 + [["c2", "c7"], ["c1"]])}}
            )
            answer = step("final_answer", model="claude-sonnet-5-6" if turn else "home-made", usage=usage)
            status = "error" if (number, turn) == (7, 1) else "ok"
            turns.append(iteration(run_id, f"i{turn}", found, answer, at=start, status=status, expected=gold))
            broken = bool(turn) and version == "v2" and pick.random() < 0.6
            for suite in SUITES:
                if kind in (suite.kinds or [kind]):
                    fails = broken and suite.name in (BROKEN_SUITE, "final_first_check_discriminates")
                    value = 0 if fails else pick.choices((0, 1, 2), (1, 15, 84))[0]
                    value = None if (number, turn) == (9, 0) else value
                    why = "It asks again for the check that was just answered." if fails else "Sound."
                    events.append(verdict(run_id, f"i{turn}", suite.name, value, start, explanation=why))
        events += run(run_id, *turns, at=at, labels={"version": version, "region": f"r{number % 2}"})
    events += iteration("gap", "i0", step("retrieval"), at=first)[::3]
    events += iteration("unfinished", "i0", step("retrieval"), at=first)[:2]
    return events


def shop_events():
    """Its third run charges twice, and has markup, quotes and long integers wherever text is recorded."""
    events = []
    for number in range(8):
        odd, at = number == 2, NOW - timedelta(minutes=50 - number)
        run_id = MARKUP if odd else f"order-{number}"
        charge = effect("charge", {"ids": BIG_INTEGERS, MARKUP: MARKUP}, stage="pay", result=MARKUP)
        parts = (
            step("plan"),
            effect("find_order", stage="plan"),
            step("pay"),
            charge * (1 + odd),
            step("reply"),
        )
        turn = iteration(run_id, "i0", *parts, at=at, project="shop", input=MARKUP, output=BIG_INTEGERS[0])
        events += run(run_id, turn, at=at, project="shop", labels={"team": QUOTES if odd else "pay"})
        events.append(
            verdict(run_id, "i0", "polite", 0 if odd else 2, at, project="shop", explanation=MARKUP)
        )
        if odd:
            events.append(verdict(run_id, "i0", MARKUP, 0, at, project="shop", stage=MARKUP, floor=1))
    return events


def add_finding(store, state="degraded", at=NOW, project="default"):
    windows = (at - timedelta(hours=21), at - timedelta(hours=10), at - timedelta(hours=10))
    columns = "project", "time", "state", "stage", "sentence", "baseline_since", "baseline_until", "since"
    store.insert(
        "finding_log", columns, [(project, at, state, "frame_update", f"frame_update {state}", *windows)]
    )


def add_judge_calls(store, calls, errors, at=NOW - timedelta(minutes=5)):
    columns = "request", "project", "run_id", "started_us", "model", "error", "input_tokens", "cost_usd"
    started = int(at.timestamp() * 1e6)
    rows = [
        (
            f"{started}-{n}",
            "default",
            f"run-{n:03}",
            started,
            "claude-sonnet-5-6",
            "overloaded" * (n < errors),
            500,
            0.01,
        )
        for n in range(calls)
    ]
    store.insert("judge_log", columns, rows)


def add_lost_range(store, at=NOW - timedelta(minutes=5)):
    columns = "topic", "partition", "first_offset", "last_offset", "noticed_us"
    store.insert("lost_range_log", columns, [("events", 3, 100, 499, int(at.timestamp() * 1e6))])


def fill(ledger):
    ledger.load([*assistant_events(), b"not an event " + MARKUP.encode()])
    add_finding(ledger.store)
    add_judge_calls(ledger.store, 40, errors=2)
    add_lost_range(ledger.store)
    ledger.configure(PROJECT_FILE)
    ledger.load(shop_events(), "shop")
