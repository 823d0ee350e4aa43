"""The command group. A module in commands/ that has a `command` is one."""

import difflib
import importlib
import logging
import pkgutil

import click

import loopledger
from loopledger.cli import commands
from loopledger.cli.options import shared_options

_MODULES = {module.name.rstrip("_"): module.name for module in pkgutil.iter_modules(commands.__path__)}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        command: click.Command = importlib.import_module(f"{commands.__name__}.{_MODULES[cmd_name]}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        near = difflib.get_close_matches(args[0], _MODULES, 1)
        if near and args[0] not in _MODULES and not ctx.resilient_parsing:
            ctx.fail(f"No such command {args[0]!r}. Did you mean {near[0]!r}?")
        return super().resolve_command(ctx, args)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(loopledger.__version__, prog_name="loopledger")
@shared_options
def app() -> None:
    """Record what an LLM agent did, score each iteration, and name the stage at which quality was lost.

    \b
    Examples:
      loopledger demo
      loopledger import runs.jsonl && loopledger report
      loopledger locate --baseline version=v1 --candidate version=v2

    Exit codes: 0 fine, 1 a check failed or input was rejected, 2 wrong usage.
    """
    logging.basicConfig(format="loopledger: %(message)s")
    logging.getLogger("loopledger").setLevel(logging.INFO)
    logging.getLogger("urllib3").setLevel(logging.ERROR)  # it warns of each retry, and we report the failure
