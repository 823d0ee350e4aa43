"""A resolved observation against what the user wrote. These checks compare words, not meaning."""

from typing import Any

from loopledger.evaluators.builtin import builtin, metrics
from loopledger.evaluators.text import content_words, excerpt, text_of, words
from loopledger.schemas.scores import Score

STAGE = "observation_resolution"

_REPLIES = frozenset({"yes", "no", "yeah", "yep", "nope", "ok", "okay"})
_REFERENCES = _REPLIES | {"it", "it's", "they", "that", "this", "those", "these", "same", "both", "neither"}
_FRAGMENT_WORDS = 3
_STEM_CHARS = 5


def _stems(found: frozenset[str]) -> dict[str, str]:
    """So that `restarted` matches `restarts`. Numbers and names with digits must match whole."""
    return {word: word.removesuffix("s")[:_STEM_CHARS] if word.isalpha() else word for word in found}


def _score(observation: Any, input: Any, previous_frame: Any) -> list[Score]:
    """Needs a previous frame, since many other agents call a tool's result an observation."""
    raw = text_of(input)
    said = _stems(content_words(raw) - _REPLIES)
    resolved = set(_stems(content_words(text_of(observation))).values())
    scores = []
    if said:
        lost = sorted([word for word, stem in said.items() if stem not in resolved])
        why = f"lost: {excerpt(', '.join(lost))}" if lost else ""
        scores.append(Score("observation_kept", 1 - len(lost) / len(said), why))
    opening = words(raw)[:1]
    if opening and (len(said) <= _FRAGMENT_WORDS or opening[0] in _REFERENCES):
        context = _stems(frozenset(words(text_of(previous_frame)))).values()
        recovered = not resolved.difference(said.values(), _REPLIES).isdisjoint(context)
        why = "" if recovered else "a short or referring observation gained nothing from the previous frame"
        scores.append(Score("observation_stands_alone", float(recovered), why))
    return scores


observation_checks = builtin(
    "observation_checks",
    _score,
    stage=STAGE,
    kinds="continuation",
    metrics=metrics(
        STAGE,
        "gate",
        observation_kept="Share of the user's content words that the resolved observation keeps",
        observation_stands_alone="A short or referring observation gained words from the previous frame",
    ),
)
