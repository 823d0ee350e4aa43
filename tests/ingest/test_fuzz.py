"""Damaged files give events, rejections or an InputError, and nothing else."""

import json
import random
from contextlib import suppress

import msgspec
import pytest

from loopledger.ingest.cases import read_cases
from loopledger.schemas.errors import InputError
from tests.support.files import EXAMPLES, example, read_file

PIECES = [
    *(bytes([byte]) for byte in b'"\n\r\t,;:[]{}\\-!%\0\xff'),
    *(word.encode() for word in ("\\ud800", "1e999", "NaN", "null", "\ufeff", "&a ", "*a", "<<: ", "²")),
    b"9" * 5000,
]
ODD_VALUES = [None, True, -1, 1e308, 10**400, "", "\ud800", "x" * 2000, [], [None], {}, {"role": []}]
TRIAL = {
    "task_id": 1,
    "trial": 0,
    "reward": 1,
    "info": {"task": {"actions": [{"name": "t", "kwargs": {}}]}},
    "traj": json.loads(example("chat.json")),
}


def damaged(data, rng):
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(data) + 1)
        data = data[:at] + rng.choice(PIECES) + data[at + rng.choice([0, 0, 1, 4, 40]) :]
    return data


def with_one_value_replaced(value):
    yield from ODD_VALUES
    if isinstance(value, dict):
        for key, item in value.items():
            yield from (value | {key: odd} for odd in with_one_value_replaced(item))
    elif isinstance(value, list):
        for at, item in enumerate(value):
            yield from ([*value[:at], odd, *value[at + 1 :]] for odd in with_one_value_replaced(item))


def survives(read, argument):
    """Whether anything was read. What comes back must be fit to store."""
    with suppress(InputError):
        return len(msgspec.json.encode(read(argument))) > 100
    return False


@pytest.mark.parametrize("path", sorted(EXAMPLES.iterdir()), ids=lambda path: path.name)
def test_damaged_bytes(path, tmp_path):
    def as_cases(data):
        (tmp_path / path.name).write_bytes(data)
        return read_cases(tmp_path / path.name)

    rng = random.Random(1)
    read = as_cases if path.stem == "cases" else read_file
    assert sum(survives(read, damaged(path.read_bytes(), rng)) for _ in range(300)) > 5


@pytest.mark.parametrize(
    "value",
    [TRIAL, [json.loads(line) for line in example("message-log.jsonl").splitlines()]],
    ids=["trial", "log"],
)
def test_a_value_of_the_wrong_type_anywhere(value):
    assert sum(survives(read_file, json.dumps(odd)) for odd in with_one_value_replaced(value)) > 100
