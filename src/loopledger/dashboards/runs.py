"""One run, as the page gets it."""

import msgspec

from loopledger.analysis.show import Node, show_run
from loopledger.ledger.store import Store

SHOWN_CHARS = 20_000


def run_for_page(store: Store, project: str, run_id: str) -> Node:
    """Recorded values come as text: a browser would round a 64-bit integer as it parsed the JSON."""
    run = show_run(store, project, run_id)
    for node in (run, *run.iterations):
        node.input, node.output = _text(node.input), _text(node.output)
        for step in node.steps:
            step.input, step.output = _text(step.input), _text(step.output)
        for effect in node.effects:
            effect.arguments, effect.result = _text(effect.arguments), _text(effect.result)
    return run


def _text(value: object) -> str | None:
    if value is None:
        return None
    text = value if isinstance(value, str) else msgspec.json.format(msgspec.json.encode(value)).decode()
    rest = len(text) - SHOWN_CHARS
    return (
        f"{text[:SHOWN_CHARS]}\n… {rest:,} more characters: `loopledger show --json` has them"
        if rest > 0
        else text
    )
