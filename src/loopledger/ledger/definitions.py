"""The log of a project's definitions. Its order decides which score is current."""

import hashlib
from typing import NamedTuple

import msgspec

from loopledger.ledger.store import Store, literal
from loopledger.schemas.definitions import Definition, EvaluatorVersion


class Activated(NamedTuple):
    evaluator: EvaluatorVersion
    number: int  # of the latest activation that had it
    since_us: int  # when its latest unbroken spell began


class Activations(NamedTuple):
    """The latest definition, and every evaluator version that was ever active."""

    number: int  # from 1; 0 if there is none
    hash: str
    activated_us: int
    definition: Definition
    versions: dict[tuple[str, str], Activated]  # by name and version


NONE = Activations(0, "", 0, Definition(), {})


def read_activations(store: Store, project: str, known: Activations = NONE) -> Activations:
    """`known` is returned as it is if nothing was activated since."""
    where = f"FROM definition_log WHERE project = {literal(project)}"
    rows = store.typed(
        f"SELECT DISTINCT activated_us, hash, evaluators {where} ORDER BY 1, 2", tuple[int, str, str]
    )
    # Processes that start together each write the same definition.
    spells = [
        row for before, row in zip([None, *rows], rows, strict=False) if not before or before[1] != row[1]
    ]
    if len(spells) == known.number:
        return known
    versions: dict[tuple[str, str], Activated] = {}
    for number, (activated_us, _, evaluators) in enumerate(spells, 1):
        for evaluator in msgspec.json.decode(evaluators, type=list[EvaluatorVersion]):
            last = versions.get(key := (evaluator.name, evaluator.version))
            since_us = last.since_us if last and last.number == number - 1 else activated_us
            versions[key] = Activated(evaluator, number, since_us)
    activated_us, digest, _ = spells[-1]
    body = store.value(f"SELECT body {where} AND activated_us = {activated_us} AND hash = {literal(digest)}")
    return Activations(len(spells), digest, rows[-1][0], msgspec.json.decode(body, type=Definition), versions)


def activate(store: Store, project: str, definition: Definition, at_us: int) -> Activations:
    """Make `definition` the latest, unless it is."""
    body = msgspec.json.encode(definition, order="deterministic")
    digest = hashlib.sha256(body).hexdigest()[:16]
    before = read_activations(store, project)
    if before.hash == digest:
        return before
    evaluators = msgspec.json.encode(definition.evaluators).decode()
    row = (project, max(at_us, before.activated_us + 1), digest, evaluators, body.decode())
    store.insert("definition_log", ("project", "activated_us", "hash", "evaluators", "body"), [row])
    return read_activations(store, project)
