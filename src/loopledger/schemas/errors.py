"""Errors that a user can mend. The command line prints them without a traceback."""

from collections.abc import Iterable


class LoopledgerError(Exception):
    """Something was refused or failed, for the reason in the message."""

    exit_code = 1


class UsageError(LoopledgerError):
    """An option or the project file is wrong."""

    exit_code = 2


class InputError(LoopledgerError):
    """A file or request cannot be read."""


class LedgerError(LoopledgerError):
    """ClickHouse refused a statement."""


class LedgerUnavailable(LedgerError):
    """The ledger cannot be reached or cannot write now. The same call may work later."""


def did_you_mean(name: str, valid: Iterable[str]) -> str:
    from difflib import get_close_matches  # the SDK imports this module, and must stay quick to import

    nearest = get_close_matches(name, list(valid), 1, 0)
    return f"did you mean {nearest[0]!r}?" if nearest else "there are none"
