"""Simulated users: each has one golden case's incident, reports it, and answers the assistant's checks."""

from collections.abc import Mapping
from random import Random

from msgspec import Struct

from loopledger import Recorder
from loopledger.demo.assistant import Assistant
from loopledger.demo.corpus import CORPUS, read
from loopledger.schemas.cases import Expected


class _Wording(Struct):
    openers: list[str]
    facts: dict[str, list[str]]
    agree: list[str]
    deny: list[str]
    unsure: list[str]
    asides: list[str]


_WORDING = read("wording.yaml", _Wording)


def converse(
    recorder: Recorder, cases: Mapping[str, Expected], version: str, fault: str | None, runs: int
) -> None:
    """Records `runs` conversations. The version's name seeds its users, so no two versions share them."""
    chance = Random(version)
    for number in range(runs):
        case_id = chance.choice(list(cases))
        assistant, message = Assistant(fault), _report(cases[case_id], chance)
        with recorder.run(f"{version}-{number:03}", case_id=case_id, labels={"version": version}) as run:
            for _ in range(chance.choice((2, 3, 3, 4))):
                with run.iteration(input=message) as iteration:
                    frame = iteration.output = assistant.answer(iteration, message)
                if not frame["first_check"]:
                    break
                message = _reply(case_id, frame["first_check"], chance)


def _report(expected: Expected, chance: Random) -> str:
    """States each strict term in some wording, and a soft one half of the time."""
    grades = [pair for field in (expected.terms or {}).values() for pair in field.items()]
    facts = [chance.choice(_WORDING.facts[term]) for term, grade in grades if chance.random() < grade]
    chance.shuffle(facts)
    return " ".join([chance.choice(_WORDING.openers), *facts]).strip()


def _reply(case_id: str, check: str, chance: Random) -> str:
    is_true = any(statement in check for statement in CORPUS.incidents[case_id].checks)
    replies = _WORDING.unsure if chance.random() < 0.08 else _WORDING.agree if is_true else _WORDING.deny
    aside = f" {chance.choice(_WORDING.asides)}" if chance.random() < 0.15 else ""
    return chance.choice(replies) + aside
