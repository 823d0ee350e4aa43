"""The assistant's incidents and theory, and a search over them."""

from collections import Counter
from collections.abc import Mapping
from math import log
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from loopledger.evaluators.text import content_words
from loopledger.ingest.text import load_yaml

Form = TypeVar("Form")

FOLDER = Path(__file__).parent


class Incident(Struct):
    cause: str
    match: str  # what it looked like
    explanation: str
    checks: list[str]  # statements that are true during this incident and no other


class Corpus(Struct):
    vocabulary: dict[str, dict[str, list[str]]]
    incidents: dict[str, Incident]
    theory: dict[str, str]


def read(name: str, form: type[Form]) -> Form:
    return msgspec.convert(load_yaml(FOLDER / name), form)


CORPUS = read("corpus.yaml", Corpus)


class Index:
    """Ranks texts by the words that they share with a query, the rarer words counting more."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self._words = {name: content_words(text) for name, text in texts.items()}
        counts = Counter(word for words in self._words.values() for word in words)
        self._weights = {word: log(1 + len(texts) / count) for word, count in counts.items()}

    def search(self, query: str) -> dict[str, float]:
        """Each text that shares a word with the query, and its score."""
        asked = content_words(query)
        return {
            name: round(sum(self._weights[word] for word in shared), 3)
            for name, words in self._words.items()
            if (shared := words & asked)
        }
