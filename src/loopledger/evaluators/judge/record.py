"""Recorded inputs as the judge reads them: masked, bounded, and unable to pass for instructions."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from loopledger.producers.encoding import fit
from loopledger.schemas.iterations import Effect, Step
from loopledger.schemas.masking import Masker

# What the judge is told of an input whose name does not say it all.
LEGEND = {
    "query": "the problem as the user first reported it",
    "input": "what the user sent in this turn",
    "answer": "the agent's reply in this turn",
    "output": "what the agent put out in this turn",
    "terms": "the structured query: terms by field",
    "card": "the precedent incident that the agent chose",
    "pack": "the chunks of evidence that the agent was given, with their roles",
    "observation": "the user's message, as the agent restated it to stand alone",
    "frame": "the agent's diagnosis in this turn",
    "previous_frame": "its diagnosis before this turn",
    "previous_output": "its reply before this turn",
    "earlier_checks": "the checks that it proposed before, oldest first",
    "conversation": "the turns so far, oldest first",
    "steps": "the agent's steps; of its model calls, only the last recorded input is shown",
    "effects": "the tool calls that were really executed, with their results",
    "reviewed_decision": "a question, hypotheses and evidence, with the agent's decision on them",
}

_TAG = re.compile(r"<(?=[/A-Za-z!?])")


def _plain(value: Any, model_calls: list[dict[str, Any]]) -> Any:
    """Without ids, times and usage, which tell the judge nothing and would make equal work look different."""
    match value:
        case dict():
            return {key: _plain(member, model_calls) for key, member in value.items()}
        case list():
            return [_plain(item, model_calls) for item in value]
        case Effect(tool, arguments, result, is_error):
            return _present(tool=tool, arguments=arguments, result=result, is_error=is_error or None)
        case Step(stage=stage, name=name, input=given, output=output, error=error):
            step = _present(stage=stage, name=name or None, input=given, output=output, error=error)
            if value.model and given is not None:
                model_calls.append(step)
            return step
    return value


def _present(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _json(value: Any) -> bytes:
    return msgspec.json.encode(value, order="deterministic")


def _tag(name: str, data: bytes) -> str:
    return f"<{name}>" + _TAG.sub(r"\\u003c", data.decode()) + f"</{name}>"


def render(inputs: Mapping[str, Any], cut: Iterable[str], masker: Masker, most_bytes: int) -> str:
    """Each input as JSON in a tag of its name. `cut` names what the producer shortened."""
    parts = []
    notes = [f"{name} was shortened when it was recorded" for name in sorted(set(cut))]
    shown: dict[bytes, str] = {}
    model_calls: list[dict[str, Any]] = []
    plain = _plain(dict(inputs), model_calls)
    for step in model_calls[:-1]:  # each one's input repeats that of the one before
        del step["input"]
    for name, value in plain.items():
        # Under its name, so that masking by field finds it. Before the cut, which could halve a secret.
        masked = msgspec.json.decode(masker.mask(_json({name: value})))
        (value,) = masked.values()
        data = _json(value)
        if (first := shown.setdefault(data, name)) != name and len(data) > 40:
            parts.append(f'<{name} same_as="{first}"/>')
            continue
        if len(data) > most_bytes:
            notes.append(f"{name} was shortened from {len(data):,} bytes, at the ends of its longest parts")
            data = _json(fit(value, most_bytes))
        parts.append(_tag(name, data))
    if notes:
        parts.append(_tag("cut", masker.mask(_json(notes))))
    return "\n".join(["<record>", *parts, "</record>"])
