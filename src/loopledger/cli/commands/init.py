from importlib.resources import files
from pathlib import Path

import click

from loopledger.cli.options import PROJECT_FILE
from loopledger.schemas.errors import UsageError


@click.command("init")
@click.argument("file", default=PROJECT_FILE, type=click.Path(dir_okay=False, path_type=Path))
def command(file: Path) -> None:
    """Write a commented project file.

    \b
    Example:
      loopledger init
    """
    try:
        with file.open("xb") as target:
            target.write((files("loopledger.config") / "template.yaml").read_bytes())
    except FileExistsError:
        raise UsageError(f"{file} exists, and was left as it is") from None
    print(f"Wrote {file}.")
