"""Arranges a trace's spans as a tree, whatever is repeated, missing or circular in them."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec
from msgspec import structs

from loopledger.ingest.otlp.span import Span

_encode = msgspec.json.Encoder().encode


class Tree(NamedTuple):
    nodes: list[tuple[Span, int]]  # each with its depth; parents come first
    root: Span | None
    strays: list[Span]  # their parent has not come


def distinct(spans: Iterable[Span]) -> list[Span]:
    """One span per id, by start. Of copies that differ, the one that ends last counts, then the fullest."""
    by_id: dict[str, Span] = {}
    for span in spans:
        other = by_id.setdefault(span.span_id, span)
        if other is not span and other != span:
            by_id[span.span_id] = max(span, other, key=_precedence)
    return sorted(by_id.values(), key=lambda span: (span.time[0], span.span_id))


def _precedence(span: Span) -> tuple[int, int, bytes]:
    line = _encode(span)
    return span.time[1], len(line), line


def arrange(spans: list[Span]) -> Tree:
    """`spans` come from `distinct`. Notes become part of the span that they are about."""
    by_id = {span.span_id: span for span in spans}
    children: dict[str, list[Span]] = defaultdict(list)
    for span in spans:
        if span.role == "note" and span.parent in by_id:
            continue
        children[span.parent].append(span)
    if sum(map(len, children.values())) < len(spans):
        _merge_notes(spans, children)
    tree = Tree([], next(iter(children.get("", ())), None), [])
    for parent in sorted([parent for parent in children if parent not in by_id], key=bool):
        _descend(tree, children, parent)
    while children:  # parents in a circle
        _descend(tree, children, next(iter(children)))
    return tree


def _descend(tree: Tree, children: dict[str, list[Span]], parent: str) -> None:
    level, depth = children.pop(parent), 0
    if parent:
        tree.strays.extend(level)
        depth = 1 if tree.root else 0
    while level:
        tree.nodes.extend([(span, depth) for span in level])
        level = [child for span in level for child in children.pop(span.span_id, ())]
        depth += 1


def _merge_notes(spans: list[Span], children: dict[str, list[Span]]) -> None:
    notes: dict[str, list[Span]] = defaultdict(list)
    for span in spans:
        if span.role == "note":
            notes[span.parent].append(span)
    for siblings in children.values():
        siblings[:] = [
            _with_notes(span, notes[span.span_id]) if span.span_id in notes else span for span in siblings
        ]


def _with_notes(span: Span, notes: list[Span]) -> Span:
    changes: dict[str, Any] = {}
    for name in ("input", "output", "model", "served_model", "stop_reason", "usage"):
        values = [value for note in notes if (value := getattr(note, name)) is not None]
        if values and getattr(span, name) is None:
            are_messages = all(type(value) is list for value in values)
            changes[name] = [message for value in values for message in value] if are_messages else values[0]
    if changes and span.role == "plumbing":
        changes["role"] = "model"
    verdicts = [verdict for each in (span, *notes) for verdict in each.verdicts or ()]
    return structs.replace(span, **changes, verdicts=verdicts or None)
