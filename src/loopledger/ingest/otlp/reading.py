"""Reads one span by the conventions. What depends on other spans, or on settings, is left to the mapping."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from loopledger.ingest.items import SentSpan
from loopledger.ingest.lines import YEARS
from loopledger.ingest.otlp import content, conventions
from loopledger.ingest.otlp.attributes import Fields, Sorter, as_count, as_labels, as_map, as_number, as_text
from loopledger.ingest.otlp.conventions import Role
from loopledger.ingest.otlp.span import FIRST_US, LAST_US, Span, Verdict
from loopledger.ingest.values import content_id
from loopledger.schemas.cases import Expected
from loopledger.schemas.events import Usage
from loopledger.schemas.limits import MAX_ID_CHARS

_IDS = re.compile(r"(?!0{32})[0-9a-f]{32} (?!0{16})[0-9a-f]{16} ([0-9a-f]{16})?")
_NO_PARENT = "0" * 16
_SPENDING = ("model", "served_model", "input_tokens", "output_tokens")
_RARE = frozenset(
    {"kind", "status", "case_id", "labels", "expected", "scores", "metric", "evaluations"}
    | {"documents", "instructions", "stage", "tool_status"}
)


class SpanReader:
    def __init__(self, project: str, masked_fields: Iterable[str], labels: Mapping[str, str]) -> None:
        self._project = project
        self._labels = dict(labels)
        self._sort = Sorter(masked_fields).sort
        self._resource: tuple[Fields | None, Fields, dict[str, str] | None] = None, {}, None

    def read(self, sent: SentSpan) -> Span | None:
        """None for a log record that is not about a model call. Raises ValueError with the cause."""
        if sent.is_log and sent.events[0][0] not in conventions.EVENTS:
            return None
        _check(sent)
        inherited, resource_labels = self._read_resource(sent.resource)
        fields, rest = self._sort(sent.attributes)
        if inherited:
            fields = inherited | fields
        start = sent.start_ns // 1000
        span = Span(
            self._project,
            sent.trace_id,
            sent.span_id,
            as_text(fields.get("conversation")) or "",
            (start, min(max(sent.end_ns // 1000, start), LAST_US)),
            sent.name[:MAX_ID_CHARS],
            "" if sent.parent_id == _NO_PARENT else sent.parent_id,
            local_parent=sent.local_parent,
            error=sent.error,
            labels=self._labels or None,
            resource_labels=resource_labels,
        )
        if sent.events:
            self._read_events(span, sent, fields, rest)
        if fields:
            _fill(span, fields, rest)
        if span.error == "":
            span.error = as_text(rest.get("error.type")) or "the span has the status ERROR"
        span.attributes = rest or None
        if sent.is_log:
            span.role, span.parent, span.span_id = (
                "note",
                sent.span_id,
                content_id(sent.span_id, sent.start_ns, sent.events),
            )
        if sent.resource.get("service.name") in conventions.OWN_SERVICES or _is_judges(fields, rest):
            return Span(span.project, span.trace_id, span.span_id, "", span.time, "", span.parent, "judge")
        return span

    def _read_resource(self, resource: Fields) -> tuple[Fields, dict[str, str] | None]:
        if self._resource[0] is not resource:
            fields, rest = self._sort(resource)
            labels = {
                label: rest.get(key) for key, label in conventions.RESOURCE_LABELS.items() if key in rest
            }
            if str(labels.get("service")).startswith("unknown_service"):
                del labels["service"]
            inherited = {name: fields[name] for name in conventions.RESOURCE_FIELDS if name in fields}
            self._resource = resource, inherited, as_labels(labels | as_map(fields.get("labels"), "labels"))
        return self._resource[1:]

    def _read_events(self, span: Span, sent: SentSpan, fields: Fields, rest: Fields) -> None:
        messages: dict[str, list[Any]] = {"input": [], "output": []}
        others = []
        for name, attributes in sent.events:
            given, plain = self._sort(attributes)
            if name in conventions.DETAIL_EVENTS:
                fields.update(given | fields)
            elif name in conventions.MESSAGE_EVENTS:
                messages["input"].append(_message(conventions.MESSAGE_EVENTS[name], plain))
            elif name == conventions.CHOICE_EVENT:
                messages["output"].append(_message("assistant", plain))
                fields.setdefault("stop_reason", plain.get("finish_reason"))
            elif name == conventions.EVALUATION_EVENT and "metric" in given:
                span.verdicts = [*(span.verdicts or ()), *_verdicts(given)]
            else:
                others.append({"event": name, **plain})
                if name == "exception" and span.error == "":
                    parts = (as_text(plain.get(key)) for key in ("exception.type", "exception.message"))
                    span.error = ": ".join(filter(None, parts))
        for field, listed in messages.items():
            if listed:
                fields.setdefault(
                    field, listed[-1].get("content") if _role(fields, rest) == "tool" else listed
                )
        if others:
            rest["otel.events"] = others


def _check(sent: SentSpan) -> None:
    if not _IDS.fullmatch(f"{sent.trace_id} {sent.span_id} {sent.parent_id}"):
        raise ValueError("it needs a trace id of 16 bytes and span ids of 8, in hex and not all zero")
    if not FIRST_US <= sent.start_ns // 1000 <= LAST_US:
        raise ValueError(f"its time must be in nanoseconds, and in the years {YEARS[0]} to {YEARS[-2]}")


def _role(fields: Fields, rest: Fields) -> Role:
    if role := conventions.ROLES.get(str(fields.get("role")).lower()):
        return role
    if conventions.RPC in rest and fields.keys().isdisjoint(
        ("role", "output_tokens", "stage", "input", "output")
    ):
        return "plumbing"  # a cloud SDK's request, which names a model even for an image or an embedding
    if ("model" in fields or "served_model" in fields) and ("role" not in fields or "input_tokens" in fields):
        return "model"
    if "tool" in fields and "role" not in fields:
        return "tool"
    if "documents" in fields:
        return "retrieval"
    does_work = not fields.keys().isdisjoint(
        ("role", "input", "output", "instructions", "input_tokens", "stage")
    )
    return "agent" if does_work else "plumbing"


def _fill(span: Span, fields: Fields, rest: Fields) -> None:
    get = fields.get
    span.role = _role(fields, rest)
    if span.role in ("plumbing", "embedding"):  # steps count the calls that generate text
        rest.update({name: fields.pop(name) for name in _SPENDING if name in fields})
    if span.role == "tool":
        _fill_tool(span, fields)
    else:
        span.input, span.output = content.parsed(get("input")), content.parsed(get("output"))
    if span.role != "tool":
        span.model, span.served_model = as_text(get("model")), as_text(get("served_model"))
        if (stop := content.parsed(get("stop_reason"))) is not None:
            span.stop_reason = as_text(stop[-1] if type(stop) is list and stop else stop or None)
    if "input_tokens" in fields or "output_tokens" in fields:
        span.usage = _usage(fields)
    if not _RARE.isdisjoint(fields):
        _fill_rare(span, fields)


def _fill_tool(span: Span, fields: Fields) -> None:
    named = as_text(fields.get("tool") or fields.get("entity"))
    span.tool = (named or span.name.removeprefix("execute_tool ") or "unnamed")[:MAX_ID_CHARS]
    span.call_id = as_text(fields.get("call_id"))
    span.input = content.arguments(content.parsed(fields.get("input")))
    span.output = content.parsed(fields.get("output"), ("{", "[", '"'))
    if type(span.output) is dict and span.output.get("isError") is True:  # the Model Context Protocol's
        span.error = span.error or "the tool returned an error"
    if span.tool in conventions.NOT_A_TOOL:
        span.role, span.tool, span.input, span.output = "plumbing", "", None, None


def _fill_rare(span: Span, fields: Fields) -> None:
    get = fields.get
    span.stage = as_text(get("stage")) or ""
    span.case_id = as_text(get("case_id"))
    span.iteration_kind = _choice(fields, "kind", ("initial", "continuation"))
    span.status = _choice(fields, "status", ("ok", "error", "cancelled", "waiting"))
    if "labels" in fields:
        span.labels = as_labels(as_map(fields["labels"], "labels") | (span.labels or {}))
    if "expected" in fields:
        try:
            span.expected = msgspec.convert(content.parsed(fields["expected"]), Expected)
        except msgspec.ValidationError as error:
            raise ValueError(f"loopledger.expected: {error}") from None
    if "instructions" in fields and (span.input is None or type(span.input) is list):
        system = {"role": "system", "content": content.parsed(fields["instructions"])}
        span.input = [system, *(span.input or ())]
    if "documents" in fields:
        documents = content.parsed(fields["documents"])
        if type(documents) is list:
            span.output = content.retrieved(list(map(content.parsed, documents)), as_text(get("target")))
        elif span.output is None:
            span.output = documents
    if get("tool_status") == "error":
        span.error = span.error or "the tool returned an error"
    span.verdicts = [*(span.verdicts or ()), *_verdicts(fields)] or None


def _usage(fields: Fields) -> Usage | None:
    given, read, written, output = [
        as_count(fields.get(name))
        for name in ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")
    ]
    cached = (read or 0) + (written or 0)
    if given is not None and cached > given:  # Anthropic's own count, which leaves the cached tokens out
        given += cached
    return None if given is None and output is None else Usage(given, read, written, output)


def _verdicts(fields: Fields) -> Iterable[Verdict]:
    listed = content.parsed(fields.get("evaluations"))
    results = [each for each in listed if type(each) is dict] if type(listed) is list else []
    results += [
        {"name": name, "score": value} for name, value in as_map(fields.get("scores"), "scores").items()
    ]
    own = {"name": "metric", "score": "score", "label": "score_label", "explanation": "explanation"}
    results.append({key: fields.get(name) for key, name in (own | {"annotator_kind": "annotator"}).items()})
    for result in results:
        if metric := as_text(result.get("name")):
            label, score = as_text(result.get("label")), result.get("score")
            by_human = str(result.get("annotator_kind")).lower() == "human"
            value = as_number(label if score is None else score)
            yield Verdict(metric[:MAX_ID_CHARS], value, label, as_text(result.get("explanation")), by_human)


def _message(role: str, attributes: Fields) -> dict[str, Any]:
    body = attributes.pop("message", None)
    message = {"role": role, **attributes, **(body if type(body) is dict else {})}
    message["content"] = content.parsed(body if type(body) is str else message.get("content"))
    return message


def _is_judges(fields: Fields, rest: Fields) -> bool:
    """Its requests name it as their user, which instrumentation records under many names, and first in
    their system prompt. Anywhere else the mark is just text, which an agent may well read."""
    mark = conventions.JUDGE_MARK
    if "model" not in fields and "served_model" not in fields:
        return False
    if any(
        type(value) is str and (value == mark or f'"user_id": "{mark}"' in value) for value in rest.values()
    ):
        return True
    prompt = fields.get("instructions") or fields.get("input")
    if type(prompt) is list and prompt:
        prompt = as_text(prompt[0])
    if type(prompt) is not str or mark not in prompt:
        return False
    match content.parsed(prompt):
        case _ if "instructions" in fields:
            return True
        case ({"role": "system"} as first) | [{"role": "system"} as first, *_] | {"system": first}:
            return mark in str(first)
    return False


def _choice(fields: Fields, name: str, allowed: tuple[str, ...]) -> Any:
    if name not in fields:
        return None
    if (value := str(fields[name]).strip().lower()) not in allowed:
        raise ValueError(f"loopledger.{name} must be one of {', '.join(allowed)}")
    return value
