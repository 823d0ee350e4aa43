"""The SDK's log. It reports trouble here, since it never raises into its host."""

from time import monotonic

_REPEAT_SECONDS = 300
_said: dict[str, float] = {}


def warn(template: str, *values: object, topic: str = "") -> None:
    """Logs a warning on the `loopledger` logger, at most once in five minutes per template and topic."""
    key, now = template + topic, monotonic()
    if now < _said.get(key, 0):
        return
    if len(_said) > 1000:
        _said.clear()
    _said[key] = now + _REPEAT_SECONDS
    import logging  # a healthy process never pays for this import

    logging.getLogger("loopledger").warning("loopledger: " + template, *values)
