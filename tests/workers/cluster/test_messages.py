from loopledger.ingest.items import Rejection
from loopledger.ingest.lines import EXCERPT_BYTES
from loopledger.producers.kafka import MAX_VALUE_BYTES
from loopledger.schemas.events import RunKey
from loopledger.schemas.limits import MAX_ID_CHARS
from loopledger.workers.cluster import refusals, wakeups

WIDEST = "\x01"  # six bytes in JSON


def test_many_runs_share_few_wake_ups_and_a_run_keeps_its_key():
    runs = [RunKey("default", f"run-{number}") for number in range(5000)]
    messages = list(wakeups.messages(runs, swept=True))

    assert len(messages) == wakeups.KEYS
    keys = {run: key for key, value in messages for run in wakeups.decode(value).runs}
    assert keys == {run: next(wakeups.messages([run]))[0] for run in runs}
    assert all(wakeups.decode(value).swept for _, value in messages)


def test_wake_ups_for_the_longest_ids_fit_in_kafka():
    runs = [
        RunKey(f"{number:03}".ljust(MAX_ID_CHARS, WIDEST), WIDEST * MAX_ID_CHARS) for number in range(200)
    ]
    values = [value for _, value in wakeups.messages(runs)]

    assert max(map(len, values)) < MAX_VALUE_BYTES
    assert [run for value in values for run in wakeups.decode(value).runs] == runs


def test_the_longest_refusals_fit_in_kafka():
    longest = WIDEST * EXCERPT_BYTES
    rejections = [Rejection(f"line {number}", longest, longest) for number in range(200)]
    values = [value for _, value in refusals.messages(WIDEST * MAX_ID_CHARS, "POST /v1/events", rejections)]

    assert max(map(len, values)) < MAX_VALUE_BYTES
    assert [each for value in values for each in refusals.decode(value).rejections] == rejections
