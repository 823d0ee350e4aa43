"""Whether the model that answered is the one that was asked for."""

import re
from functools import lru_cache

_HOST = re.compile(r"^.*/|^(?:[a-z-]+\.)+(?=[a-z])|^(?:openai|anthropic|azure|bedrock|google[\w-]*):")
_REVISION = re.compile(r"-v\d+:\d+$|-v\d+(?=@)|(?<=\d{8})-v\d+$|\[\w+\]$")
_SNAPSHOT = re.compile(
    r"[-@:](\d{4}-\d\d-\d\d|\d{8}|\d\d-\d{4}|\d\d-\d\d|\d{4}|0\d\d|latest)(?=(?:-preview)?$)"
)
_ROUTERS = ("auto", "default")


def _parts(name: str) -> tuple[list[str], str]:
    """The words of a model's name, and its snapshot if the name pins one."""
    name = _REVISION.sub("", _HOST.sub("", name.strip().lower()))
    snapshot = _SNAPSHOT.search(name)
    words = re.findall(r"[a-z]+|\d+", _SNAPSHOT.sub("", name))
    if words[-1:] == ["0"]:  # claude-sonnet-4-0 is claude-sonnet-4
        words.pop()
    return words, snapshot[1].replace("-", "") if snapshot and snapshot[1] != "latest" else ""


@lru_cache(maxsize=1024)
def is_wrong_model(asked: str, served: str) -> bool:
    """An alias served as its dated model is right. Another snapshot than the one pinned is wrong."""
    (words, snapshot), (served_words, served_snapshot) = _parts(asked), _parts(served)
    if "".join(words) == "".join(served_words):
        return bool(snapshot and served_snapshot and snapshot != served_snapshot)
    if len(words) == 1:  # it leaves the choice open, as `sonnet` does
        return words[0] not in (*_ROUTERS, *served_words)
    # `gemini-flash-latest` names a family, and no version of it.
    return not (asked.endswith("latest") and words == [word for word in served_words if not word.isdigit()])
