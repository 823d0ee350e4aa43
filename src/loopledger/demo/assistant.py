"""The assistant's six stages, recorded with the SDK. Each works only on what the earlier ones hand it."""

import re
from collections.abc import Mapping
from typing import Any

from loopledger import Iteration, current_step, step
from loopledger.demo.corpus import CORPUS, Index
from loopledger.demo.frames import Chunk, Diagnosis, diagnose, support, write_frame

Terms = dict[str, list[dict[str, str]]]

PACK_WORDS = 96
_AGREEMENT = {"yes": True, "yep": True, "yeah": True, "no": False, "nope": False}
_FINDING = re.compile(r"(Confirmed|Ruled out): (.+?)\.")


class Assistant:
    """One conversation. `fault` names the stage that is broken, if any."""

    def __init__(self, fault: str | None) -> None:
        self._fault = fault
        incidents = list(CORPUS.incidents.items())
        if fault == "retrieval":
            incidents = incidents[:3]
        self._cards = Index({name: incident.match for name, incident in incidents})
        self._theory = Index(CORPUS.theory)
        self._report = ""
        self._findings: dict[str, bool] = {}
        self._diagnosis: Diagnosis | None = None

    def answer(self, iteration: Iteration, message: str) -> dict[str, Any]:
        """The frame for a first report, or for a reply to the last check."""
        previous = self._diagnosis
        self._report = self._report or message
        with iteration.step("query_structuring", input=self._report) as structuring:
            terms = self._structure(self._report)
            structuring.output = {"terms": terms}
        query = ", ".join(term["term"].replace("_", " ") for field in terms.values() for term in field)
        understanding = f"The report points to: {query or 'nothing known'}."
        if previous:
            with iteration.step("observation_resolution", input=message) as resolution:
                observation = self._resolve(message, previous.check)
                resolution.output = {"observation": observation}
            understanding += f" {observation}"
            if finding := _FINDING.match(observation):
                self._findings[finding[2]] = finding[1] == "Confirmed"
        with iteration.step("retrieval", input=query) as retrieval:
            ranked = self._retrieve(query)
            retrieval.output = {"ranked": ranked}
        with iteration.step("evidence_pack") as packing:
            pack = self._pack(ranked["candidate_cards"], ranked["theory_evidence"])
            packing.output = {"pack": pack}
        diagnosis = self._diagnosis = self._update(previous, pack) if previous else diagnose(pack, {})
        with iteration.step("final_answer"):
            return write_frame(understanding, diagnosis, overconfident=self._fault == "final_answer")

    def _structure(self, report: str) -> Terms:
        text = (report[:60] if self._fault == "query_structuring" else report).lower()
        return {
            field: [
                {"term": term, "evidence_span": span, "support_level": "explicit"}
                for term, phrases in terms.items()
                if (span := next((phrase for phrase in phrases if phrase in text), None))
            ]
            for field, terms in CORPUS.vocabulary.items()
        }

    def _resolve(self, reply: str, check: str | None) -> str:
        """Makes a reply such as "Yes, on every host" stand alone. Only its first sentence is read."""
        if self._fault == "observation_resolution":
            check = None
        sentence = reply.partition(".")[0]
        opening, _, rest = sentence.partition(", ")
        agrees = _AGREEMENT.get(opening.lower())
        if check is None or agrees is None:
            return f"{sentence}."
        finding = f"{'Confirmed' if agrees else 'Ruled out'}: {check}."
        return f"{finding} The user adds: {rest}." if rest else finding

    def _retrieve(self, query: str) -> dict[str, list[str]]:
        scores = _search("search_incidents", self._cards, query)
        cards = _best({name: score + 2 * support(name, self._findings) for name, score in scores.items()}, 3)
        parts = ("match", "explanation", "check-0", "check-1")
        return {
            "candidate_cards": cards,
            "incident_evidence": [f"{card}/{part}" for card in cards for part in parts],
            "theory_evidence": _best(_search("search_theory", self._theory, query), 2),
        }

    def _pack(self, cards: list[str], theory: list[str]) -> list[Chunk]:
        """A chunk for each role, most needed first, for as long as the budget lasts."""
        incidents = [(card, CORPUS.incidents[card]) for card in cards]
        hints = [
            Chunk(f"{card}/check-{number}", "first_check_hint", check)
            for card, incident in incidents
            for number, check in enumerate(incident.checks)
            if check not in self._findings
        ]
        wanted = [
            *(Chunk(f"{card}/match", "evidence_for_match", each.match) for card, each in incidents[:1]),
            *hints[:1],
            *(
                Chunk(f"{card}/explanation", "supporting_explanation", each.explanation)
                for card, each in incidents[:1]
            ),
            *(Chunk(f"{card}/match", "alternative_context", each.match) for card, each in incidents[1:2]),
            *(Chunk(name, "mechanism_explanation", CORPUS.theory[name]) for name in theory[:1]),
            *(Chunk(f"{card}/match", "alternative_context", each.match) for card, each in incidents[2:]),
        ]
        room = PACK_WORDS * 3 // 5 if self._fault == "evidence_pack" else PACK_WORDS
        return [chunk for chunk in wanted if (room := room - len(chunk.text.split())) >= 0]

    def _update(self, previous: Diagnosis, pack: list[Chunk]) -> Diagnosis:
        with step("frame_update", input=self._findings) as update:
            diagnosis = diagnose(pack, self._findings)
            if self._fault == "frame_update":
                diagnosis = diagnosis._replace(hypotheses=previous.hypotheses)
            update.output = {"hypotheses": diagnosis.hypotheses}
        return diagnosis


def _search(tool: str, index: Index, query: str) -> dict[str, float]:
    scores = index.search(query)
    current_step().effect(tool, {"query": query}, result=scores)
    return scores


def _best(scores: Mapping[str, float], count: int) -> list[str]:
    return sorted(scores, key=lambda name: -scores[name])[:count]
