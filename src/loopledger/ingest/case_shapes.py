"""One golden case, in our own shape or the diagnostic loop's published one. Faults raise ValueError."""

from difflib import get_close_matches
from typing import Any

from loopledger.ingest.values import identifier
from loopledger.ingest.yaml_values import Spelled
from loopledger.schemas.cases import Case, Expected, ExpectedEffect

_PARTS = ("ranked", "terms", "effects")
_PUBLISHED_TARGETS = {
    "expected_candidate_cards": "candidate_cards",
    "expected_theory_evidence": "theory_evidence",
}
_PUBLISHED = ("expected_query_structuring", "expected_incident_evidence", *_PUBLISHED_TARGETS)
_KEYS = ("case_id", "id", "input", "query", "expected", *_PUBLISHED)


def case_of(value: Any) -> Case:
    """Other keys, such as notes, are ignored, unless they look like misplaced or misspelled targets."""
    fields = _mapping(value, "a case")
    case_id = _name(fields.get("case_id", fields.get("id")), "case_id")
    expected = None
    try:
        for key in fields.keys() - _KEYS:
            if key in _PARTS:
                raise ValueError(f"{key} belongs under expected")
            if key.lower().startswith("exp") and get_close_matches(key.lower(), _KEYS, 1, 0.8):
                raise _unknown(key, _KEYS)
        if fields.get("expected") is not None:
            expected = _expected(_mapping(fields["expected"], "expected"))
        elif fields.keys() & _PUBLISHED:
            expected = _published(fields)
    except ValueError as error:
        raise ValueError(f"case {case_id!r}: {error}") from None
    return Case(case_id, expected, _plain(fields.get("input", fields.get("query"))))


def grade(value: Any, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < 1e300:
        shown = "unknown" if value is None else repr(value)
        raise ValueError(f"the grade of {name!r} must be a number of 0 or more, not {shown:.60}")
    return float(value)


def _unknown(key: str, known: tuple[str, ...]) -> ValueError:
    return ValueError(f"unknown key {key!r}; did you mean {get_close_matches(key.lower(), known, 1, 0)[0]}?")


def _mapping(value: Any, what: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"{what} must be a mapping, not {value!r:.60}")
    return value


def _name(value: Any, what: str) -> str:
    if isinstance(value, float):
        value = value.spelling if isinstance(value, Spelled) else repr(value)
    return identifier(value.strip() if isinstance(value, str) else value, what)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return float(value) if isinstance(value, Spelled) else value


def _expected(fields: dict[str, Any]) -> Expected:
    for key in fields.keys() - _PARTS:
        raise _unknown(key, _PARTS)
    ranked, terms = (
        None
        if fields.get(part) is None
        else {
            name: _grades(grades, f"{part}.{name}") for name, grades in _mapping(fields[part], part).items()
        }
        for part in ("ranked", "terms")
    )
    effects = fields.get("effects")
    if not isinstance(effects, list | None):
        raise ValueError("effects must be a list")
    return Expected(ranked, terms, None if effects is None else [_effect(effect) for effect in effects])


def _effect(value: Any) -> ExpectedEffect:
    fields = {"tool": value} if isinstance(value, str) else _mapping(value, "an effect")
    for key in fields.keys() - {"tool", "arguments"}:
        raise _unknown(key, ("tool", "arguments"))
    arguments = fields.get("arguments")
    return ExpectedEffect(_name(fields.get("tool"), "tool"), {} if arguments is None else _plain(arguments))


def _grades(value: Any, where: str) -> dict[str, float]:
    """From a mapping of grades, or a list of names that each have grade 1."""
    if isinstance(value, dict):
        pairs = list(value.items())
    else:
        pairs = [
            (name, 1) for name in (value if isinstance(value, list) else [] if value is None else [value])
        ]
    return _distinct(pairs, where)


def _distinct(pairs: list[tuple[Any, Any]], where: str) -> dict[str, float]:
    grades: dict[str, float] = {}
    for written, weight in pairs:
        name = _name(written, f"an entry of {where}")
        if name in grades:
            raise ValueError(f"{where} lists {name!r} twice")
        grades[name] = grade(weight, name)
    return grades


def _published(fields: dict[str, Any]) -> Expected:
    def section(key: str) -> dict[str, Any]:
        return _mapping(fields.get(key) or {}, key)

    ranked = {
        target: _judged(fields[key], key) for key, target in _PUBLISHED_TARGETS.items() if key in fields
    }
    for key, value in section("expected_incident_evidence").items():
        if not key.startswith(("primary", "alternative")):
            raise _unknown(key, ("primary", "alternatives"))
        ranked["incident_primary" if key.startswith("primary") else "incident_alternatives"] = _judged(
            value, key
        )
    terms = {field: _judged(value, field) for field, value in section("expected_query_structuring").items()}
    return Expected(ranked or None, terms or None)


def _judged(value: Any, where: str) -> dict[str, float]:
    """Grades from a strict list, a soft list and `graded_relevance`, however deep they are wrapped."""
    fields = _mapping(value, where)
    lists = {key.partition("_")[0]: item for key, item in fields.items()}
    if not lists.keys() & {"strict", "soft", "graded"}:
        inner = [item for item in fields.values() if isinstance(item, dict)]
        if len(inner) != 1:
            raise ValueError(f"{where} needs a strict list, a soft list or graded_relevance")
        return _judged(inner[0], where)
    grades = dict.fromkeys(_grades(lists.get("soft"), where), 0.5) | _grades(lists.get("strict"), where)
    graded = lists.get("graded") or {}
    pairs = map(_graded_entry, graded) if isinstance(graded, list) else _mapping(graded, where).items()
    for name, weight in _distinct(list(pairs), where).items():
        listed = grades.get(name, weight)
        if (listed >= 1, listed > 0) != (weight >= 1, weight > 0):
            raise ValueError(
                f"{where} lists {name!r} as {'strict' if listed >= 1 else 'soft'} but grades it {weight:g}"
            )
        grades[name] = weight
    return grades


def _graded_entry(value: Any) -> tuple[Any, Any]:
    entry = _mapping(value, "an entry of graded_relevance")
    name = next((item for key, item in entry.items() if key in ("term", "id") or key.endswith("_id")), None)
    return name, entry.get("score", entry.get("grade"))
