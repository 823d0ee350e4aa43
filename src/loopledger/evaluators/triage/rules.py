"""What recorded facts show. Each rule gives its evidence, or nothing where they do not decide."""

from collections import Counter
from collections.abc import Sequence

import msgspec

from loopledger.evaluators.text import excerpt, text_of
from loopledger.evaluators.triage.models import is_wrong_model
from loopledger.schemas.definitions import Definition
from loopledger.schemas.iterations import Step, Subject
from loopledger.schemas.scores import StoredScore

Scores = Sequence[StoredScore]

EVIDENCE_CHARS = 400
LOOP_CALLS = 3

# The stop reasons of Anthropic, OpenAI, Gemini, Bedrock and OpenTelemetry, in lower case.
_STOPS = dict.fromkeys(
    ("max_tokens", "length", "max_output_tokens", "model_length", "model_context_window_exceeded"),
    "truncation",
) | dict.fromkeys(
    (
        *("refusal", "content_filter", "content-filter", "content_filtered", "guardrail_intervened"),
        *("safety", "recitation", "blocklist", "prohibited_content", "spii"),
    ),
    "refusal",
)
_encode = msgspec.json.Encoder(order="deterministic").encode


def _name(step: Step) -> str:
    return f"step {step.stage}/{step.name}" if step.name else f"step {step.stage}"


def _stop(step: Step) -> str | None:
    return _STOPS.get(step.stop_reason.lower()) if step.stop_reason else None


def _was_retried(steps: list[Step], position: int) -> bool:
    """A later step did the same work to its end. One with another input is other work."""
    step = steps[position]
    return any(
        (later.stage, later.name, later.status) == (step.stage, step.name, "ok")
        and later.parent != step.step_id
        and not _stop(later)
        and (later.input is None or step.input is None or later.input == step.input)
        for later in steps[position + 1 :]
    )


def interruptions(subject: Subject) -> dict[str, str]:
    """By cause, what makes a failure whatever the scores say. Runs on every iteration, so it is quick."""
    found = {}
    if subject.status == "error":
        error = subject.error or next((step.error for step in reversed(subject.steps) if step.error), None)
        found["harness"] = f"ended in error: {excerpt(error, EVIDENCE_CHARS)}" if error else "ended in error"
    elif subject.status == "cancelled":
        found["harness"] = "was cancelled before its end"
    for position, step in enumerate(subject.steps):
        if step.served_model and step.model and is_wrong_model(step.model, step.served_model):
            found.setdefault("harness", f"{_name(step)} asked for {step.model}, and got {step.served_model}")
        if step.stop_reason and (cause := _stop(step)) and not _was_retried(subject.steps, position):
            found.setdefault(cause, f"{_name(step)} stopped with {step.stop_reason}")
    return found


def described(score: StoredScore) -> str:
    said = f": {excerpt(score.explanation, EVIDENCE_CHARS)}" if score.explanation else ""
    return f"{score.metric} is {score.value:.3g}{said}"


def _first(scores: Scores) -> str:
    return described(scores[0]) if scores else ""


def _failed_stage(scores: Scores, stage: str) -> list[StoredScore]:
    return [score for score in scores if score.stage == stage and score.layer != "gate" and score.hard_fail]


def _zero(scores: Scores, family: str) -> list[StoredScore]:
    return [score for score in scores if score.value == 0 and score.metric.partition(".")[0] == family]


def _broken_step(subject: Subject) -> str:
    """A step that failed for good, and not through a tool."""
    with_tool_error = {effect.step_id for effect in subject.effects if effect.is_error}
    for position, step in enumerate(subject.steps):
        is_tool = step.stage == "tools" or step.step_id in with_tool_error
        if step.status == "error" and not is_tool and not _was_retried(subject.steps, position):
            return (
                f"{_name(step)} failed, and no retry succeeded: {excerpt(step.error or '', EVIDENCE_CHARS)}"
            )
    return ""


def _wrong_calls(scores: Scores, definition: Definition) -> str:
    """A hard fail from an evaluator that sees nothing but tool calls can only be about them."""
    on_effects = {
        each.name
        for each in definition.evaluators
        if {*each.inputs, *each.optional_inputs} - {"expected_effects"} == {"effects"}
    }
    return _first([score for score in scores if score.hard_fail and score.evaluator in on_effects])


def _tool_error(subject: Subject) -> str:
    for effect in {effect.tool: effect for effect in subject.effects}.values():
        if effect.is_error:
            result = excerpt(text_of(effect.result), EVIDENCE_CHARS)
            return f"{effect.tool} returned an error, and no later call of it succeeded: {result}"
    return ""


def _loop(subject: Subject) -> str:
    """Polling until a result changes makes progress, so the results have to be equal too."""
    calls = Counter((effect.tool, _encode([effect.arguments, effect.result])) for effect in subject.effects)
    for (tool, _), times in calls.most_common(1):
        if times >= LOOP_CALLS:
            return f"{tool} was called {times} times with the same arguments and the same result"
    return ""


def explanations(subject: Subject, scores: Scores, definition: Definition) -> dict[str, str]:
    """By cause, what explains a hard fail. None of it makes a failure by itself."""
    found = {
        "harness": _broken_step(subject),
        "retrieval": _first(_failed_stage(scores, "retrieval") or _zero(scores, "strict_hits")),
        "context": _first(_zero(scores, "pack_kept_expected") or _failed_stage(scores, "evidence_pack")),
        "tool": _wrong_calls(scores, definition) or _tool_error(subject),
        "hallucination": _first([s for s in scores if s.metric == "claims_supported" and s.hard_fail]),
        "agent_loop": _loop(subject),
    }
    return {cause: evidence.removesuffix(": ") for cause, evidence in found.items() if evidence}
