"""The `loopledger` program: runs a command, and turns a user's mistake into a message and an exit code."""

import os
import sys

from loopledger.schemas.errors import LoopledgerError

_EXTRAS = {
    "embedded": "aiohttp chdb click clickhouse_connect genai_prices google numpy opentelemetry "
    "prometheus_client pydantic rich scipy xxhash yaml",
    "cluster": "aiokafka faust",
    "judge": "anthropic nltk",
    "grafana": "grafana_client grafana_foundation_sdk",
}


def main() -> None:
    try:
        from loopledger.cli.app import app

        app(prog_name="loopledger")
    except LoopledgerError as error:
        _fail(str(error), error.exit_code)
    except ModuleNotFoundError as error:
        module = (error.name or "").partition(".")[0]
        extra = next((name for name, modules in _EXTRAS.items() if module in modules.split()), None)
        if extra is None:
            raise
        _fail(
            f"this needs the `{extra}` extra: install loopledger as loopledger[{extra}], or loopledger[all]",
            2,
        )
    except BrokenPipeError:  # the reader, such as `head`, has what it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)


def _fail(message: str, code: int) -> None:
    from loopledger.cli.text import printable

    print(f"loopledger: {printable(message)}", file=sys.stderr)
    sys.exit(code)
