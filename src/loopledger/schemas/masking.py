"""Masks credentials in JSON Lines and in plain text."""

import binascii
import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from loopledger.schemas.errors import UsageError

MASK = "[masked]"


def _after(*prefixes: str) -> str:
    """Looks back for a prefix that starts a word, or follows an escape such as `\\n` or `%20`."""
    quick = "|".join(f"(?<={prefix})" for prefix in prefixes)
    starts = (r"(?<![A-Za-z0-9])", r"\\[nrtbf]", r"\\u[0-9a-fA-F]{4}", "%[0-9A-F]{2}")
    exact = "|".join(f"(?<={start}{prefix})" for prefix in prefixes for start in starts)
    return f"(?:{quick})(?:{exact})"


_RANDOM = r"(?=[\w-]{0,200}?[A-Za-z0-9]{16}|[\w-]{0,60}?[a-z][A-Z][\w-]{0,60}?\d)"  # not a slug of words
_PEM_GAP = r"(?:\s|\\++[nrt])*+"
_BEARER = (
    r" {1,4}(?=[\w.~+/-]{0,64}?(?:\d|[a-z][A-Z])|\w{20})((?:[\w.~+/=|-]|\\/){12,}+(?<!\.)|[\w~+/=-]{12,})"
)

# Each rule is a byte that must be present, and a pattern whose one matching group is the secret.
# A pattern starts with a literal, which `re` scans for many times faster than for a choice, so
# shapes that share a character share a pass and look back for the rest of their prefix.
# No secret starts or ends inside a JSON escape or holds a quote, so masking keeps JSON valid.
_SHAPES = (
    (
        "-",
        r"-(?<=[ktbpasre-]-)(?=[\w -]{10})(?:"
        rf"{_after('[sp]k-')}(?:{_RANDOM}|(?=ant-|proj-|lf-|or-v1-))([\w-]{{16,}}+)"
        rf"|{_after('xox[bpasre]-', 'glpat-')}([\w-]{{16,}}+)"
        r"|(?<=-----)BEGIN[A-Z0-9 ]{1,20}PRIVATE KEY(?: BLOCK)?-----"
        rf"(?={_PEM_GAP}(?:[\w+/\\]{{8}}|Proc-Type|Version|Comment))"
        rf"((?:{_PEM_GAP}(?:[\w+/=:,.]|\\++(?:/|u00[23][bBdD])|-(?!-))++)++))",
    ),
    (
        "_",
        r"_(?=\w{16}|key\W|KEY\W)(?:"
        rf"{_after('gh[pousr]_', 'hf_', 'npm_', 'gsk_', 'whsec_')}([A-Za-z0-9]{{20,}}+)"
        rf"|{_after('[sr]k_live_', '[sr]k_test_')}([A-Za-z0-9]{{16,}}+)"
        rf"|{_after('github_pat_', 'glsa_', 'lsv2_')}(\w{{22,}}+)"
        r"""|(?i:(?<=secret_access_)key)[\\"' ]{0,4}[:=][\\"' ]{0,4}(?<!\\)([A-Za-z0-9/+]{40}))""",
    ),
    (
        "A",
        rf"A(?=[KSIR][IzE])(?:[KS]IA{_after('A[KS]IA')}([A-Z0-9]{{16}})(?![A-Za-z0-9])"
        rf"|Iza{_after('AIza')}([\w-]{{30,}}+)|(?<=BEA)RER{_BEARER})",
    ),
    ("J", rf"J(?<=eyJ){_after('eyJ')}(?<![_-]eyJ)([\w-]{{16,}}+\.[\w-]{{2,}}+\.[\w-]*+)"),
    ("b", rf"bearer{_BEARER}"),
    ("B", rf"B(?:earer{_BEARER}|asic (?P<basic>[A-Za-z0-9+/]{{4,}}+={{0,2}}))"),
    (
        "@",
        r"""/(?:(?<=://)|(?<=:\\/\\/))(?:[^\s:/"\\]*+):(?!\d+[?#,;)'>]|\[masked\]@)"""
        r"""((?:[^\s/"\\]|\\u[0-9a-fA-F]{4})+)@""",
    ),
)
_RULES = {ord(needed): re.compile(shape.encode()) for needed, shape in _SHAPES}

# What every match of a rule holds, `b` and `@` aside, once the rules' first bytes are all made a dash.
# This one pass clears most single lines, which the SDK masks on its caller's thread.
_AS_DASH = bytes.maketrans(b"_AJB", b"----")
_find_hint = re.compile(rb"-(?:[\w-]{16}|----|earer |asic |E-RER |[kK][eE][yY]\W)").search
_find_bearer = _RULES[ord("b")].search
_AT = ord("@")
_HINTLESS_BYTES = 2**14  # more than this nearly always holds a hint

# The user's patterns and fields leave these keys of an event alone, or it would no longer be one.
_IDS = frozenset({"project", "run_id", "iteration_id", "writer", "step_id", "parent", "previous", "case_id"})
_ENVELOPE = frozenset(
    {"type", "time", "v", "seq", "kind", "status", "stage", "through_stage", "tool", "usage", "cut"}
    | {"iterations", "assumed", "is_error", "metric", "value", "layer", "floor", "iteration_number"}
)
_TYPED = frozenset({"labels", "expected"})


def _is_login(encoded: bytes) -> bool:
    try:
        login = binascii.a2b_base64(encoded + b"==").decode()
    except ValueError:
        return False
    return ":" in login and login.isprintable()


def _secrets(data: bytes) -> list[tuple[int, int]]:
    """The spans of the credentials of well-known shapes, by start. They may overlap."""
    if not (
        len(data) > _HINTLESS_BYTES
        or _AT in data
        or _find_hint(data.translate(_AS_DASH))
        or _find_bearer(data)
    ):
        return []
    return sorted(
        [
            match.span(match.lastindex or 0)
            for needed, rule in _RULES.items()
            if needed in data
            for match in rule.finditer(data)
            if match.lastgroup != "basic" or _is_login(match["basic"])
        ]
    )


def _mask_known(data: bytes, keep_lines: bool = True) -> bytes:
    parts, done = [], 0
    for start, end in _secrets(data):
        if start >= done:
            parts += [data[done:start], MASK.encode()]
        if keep_lines:
            parts.append(b"\n" * data.count(b"\n", max(start, done), end))
        done = max(done, end)
    return b"".join([*parts, data[done:]]) if parts else data


def _mask_known_text(text: str) -> str:
    return _mask_known(text.encode(errors="surrogatepass"), keep_lines=False).decode(errors="surrogatepass")


def _mask_id(value: str) -> str:
    """An id that holds a credential becomes its hash, so that different ids stay different."""
    if _mask_known_text(value) == value:
        return value
    return "masked-" + hashlib.sha256(value.encode(errors="surrogatepass")).hexdigest()[:24]


def _whole_lines(data: bytes, spans: Iterable[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """Widens sorted spans to whole lines, and merges those that then overlap."""
    first, last = 0, -1
    for start, end in spans:
        if start > last:
            if last >= 0:
                yield first, last
            first = data.rfind(b"\n", 0, start) + 1
        if end > last or start > last:
            last = data.find(b"\n", end) % (len(data) + 1)  # the end of the data, where there is none
    if last >= 0:
        yield first, last


class Masker:
    """Replaces credentials of well-known shapes with `[masked]`, and whatever the user adds.

    `patterns` are regular expressions, matched against each decoded string. `fields` are JSON keys, in
    any case and at any depth, whose values are masked. Masking is deterministic and idempotent.
    """

    def __init__(self, patterns: Iterable[str] = (), fields: Iterable[str] = ()) -> None:
        try:
            self._patterns = [re.compile(pattern) for pattern in patterns]
        except re.error as error:
            raise UsageError(f"The masking pattern {error.pattern!r} is not valid: {error}.") from None
        self._fields = frozenset(field.lower() for field in fields)
        names = "|".join(map(re.escape, sorted(self._fields))) or "(?!)"
        self._field_in_text = re.compile(
            rf"""((["'])(?:{names})\2 *: *)(?:"(?:[^"\\\n]|\\.)*+"?|'[^'\n]*+'?|[\w.+-]+)""", re.IGNORECASE
        )
        # Such a pattern can match a string and yet miss the line that holds it.
        self._anchored = any(re.search(r"(?<!\[)\^|\$|\\[AZ]|\(\?<?[=!]", p.pattern) for p in self._patterns)

    def mask(self, data: bytes) -> bytes:
        """Masks JSON Lines or any text. Keeps JSON valid and the number of lines.

        Returns `data` itself when nothing matched. Only lines that hold something are parsed.
        """
        spans = _secrets(data)
        if self._patterns or self._fields:
            spans = sorted([*spans, *self._suspects(data)])
        if not spans:
            return data
        parts, done = [], 0
        for start, end in _whole_lines(data, spans):
            line = data[start:end]
            masked = self._mask_line(line)
            if masked != line:
                parts += [data[done:start], masked]
                done = end
        return b"".join([*parts, data[done:]]) if parts else data

    def mask_text(self, text: str) -> str:
        """Masks a message, an excerpt or a prompt, as `mask` does."""
        return self.mask(text.encode(errors="surrogatepass")).decode(errors="surrogatepass")

    def _suspects(self, data: bytes) -> Iterator[tuple[int, int]]:
        """The lines in which the user's patterns or fields may match."""
        start = 0
        for line in data.split(b"\n"):
            text = line.decode(errors="replace")
            lower = text.lower() if self._fields else ""
            if (
                self._anchored
                or ("\\" if self._patterns else "\\u") in text
                or any(field in lower for field in self._fields)
                or any(pattern.search(text) for pattern in self._patterns)
            ):
                yield start, start
            start += len(line) + 1

    def _mask_line(self, line: bytes) -> bytes:
        try:
            value = json.loads(line.decode())
            is_event = isinstance(value, dict) and "type" in value and "run_id" in value
            masked = self._mask_event(value) if is_event else self._mask_value(value)
            if masked == value:
                return _mask_known(line)
            return _mask_known(_compact(masked).encode(errors="backslashreplace"))
        except (ValueError, RecursionError):
            rows = _mask_known(line).decode(errors="surrogateescape").split("\n")
            return "\n".join(map(self._mask_added, rows)).encode(errors="surrogateescape")

    def _mask_event(self, event: dict[str, Any]) -> dict[str, Any]:
        masked = dict(event)
        for key, value in event.items():
            if key in _IDS and isinstance(value, str):
                masked[key] = _mask_id(value)
            elif key in _TYPED:
                masked[key] = self._mask_value(value, keep_types=True)
            elif key not in _ENVELOPE:
                masked[key] = self._mask_member(key, value, keep_types=False)
        return masked

    def _mask_member(self, key: str, value: Any, keep_types: bool) -> Any:
        if key.lower() in self._fields and value is not None and (isinstance(value, str) or not keep_types):
            return MASK
        return self._mask_value(value, keep_types and key != "arguments")

    def _mask_value(self, value: Any, keep_types: bool = False) -> Any:
        if isinstance(value, dict):
            masked: dict[str, Any] = {}
            for key, member in value.items():
                name = _mask_known_text(key) if keep_types else self._mask_string(key)
                unique = f"{name} {len(masked)}" if name in masked else name
                masked[unique] = self._mask_member(key, member, keep_types)
            return masked
        if isinstance(value, list):
            return [self._mask_value(item, keep_types) for item in value]
        if isinstance(value, str):
            return self._mask_string(value)
        # A card or phone number may have been recorded as a number.
        if type(value) is int and not keep_types and any(p.fullmatch(str(value)) for p in self._patterns):
            return MASK
        return value

    def _mask_string(self, text: str) -> str:
        if self._fields and text.startswith(("{", "[")):
            try:
                value = json.loads(text)
                masked = self._mask_value(value)
                return _mask_known_text(text if masked == value else _compact(masked))
            except ValueError:
                pass
        return self._mask_added(_mask_known_text(text))

    def _mask_added(self, text: str) -> str:
        if self._fields:
            text = self._field_in_text.sub(rf"\1\2{MASK}\2", text)
        for pattern in self._patterns:
            pieces = text.split(MASK)  # or a broad pattern would mask the mask
            text = MASK.join(pattern.sub(lambda match: match[0] and MASK, piece) for piece in pieces)
        return text


def _compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), allow_nan=False)
