"""The options that commands share. They may stand before or after the command's name."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from loopledger.schemas.errors import UsageError

if TYPE_CHECKING:
    from datetime import datetime

    from loopledger.analysis.cohort import Cohort
    from loopledger.config.project import Project
    from loopledger.ledger.store import Store

F = TypeVar("F", bound=Callable[..., Any])

PROJECT_FILE = Path("loopledger.yaml")


@dataclass(frozen=True)
class Session:
    """Where the ledger and the project file are."""

    data: Path = Path(".loopledger")
    clickhouse: str | None = None
    project: str = "default"
    config: Path | None = None

    def open(self, *, create: bool = False, through_server: bool = True) -> "Store":
        from loopledger.ledger.connect import open_folder, open_server
        from loopledger.ledger.reads import has_unsettled

        if self.clickhouse:
            return open_server(self.clickhouse)
        if not create and not self.data.is_dir():
            raise UsageError(
                f"there is no ledger in {self.data}: import or serve first, or name one with --data"
            )
        store = open_folder(self.data, through_server=through_server)
        # A server has its own sweep. Any other command must not answer from half of what was acknowledged.
        if through_server and store.is_alone and has_unsettled(store):
            from loopledger.cli.scoring import catch_up

            catch_up(store, self.load_project)
        return store

    def load_project(self, *, judge: bool = False) -> "Project":
        from loopledger.config.project import load_project

        file = self.config or (PROJECT_FILE if PROJECT_FILE.exists() else None)
        if file is None and (misnamed := PROJECT_FILE.with_suffix(".yml")).exists():
            raise UsageError(f"rename {misnamed} to {PROJECT_FILE}, or name it with --config")
        return load_project(file, judge=judge)


def _remember(context: click.Context, parameter: click.Parameter, value: Any) -> None:
    """A flag beats a variable, even a flag before the command, whose options read the variable again."""
    given = context.meta.setdefault("session", {})
    typed = context.get_parameter_source(parameter.name or "") is click.core.ParameterSource.COMMANDLINE
    if value and (typed or parameter.name not in given):
        given[parameter.name] = value
    if typed:
        context.meta.setdefault("typed", set()).add(parameter.name)


def shared_options(function: F) -> F:
    for name, kind, metavar, text in (
        (
            "config",
            click.Path(dir_okay=False, exists=True, path_type=Path),
            "FILE",
            "The project file. [default: loopledger.yaml]",
        ),
        ("project", str, "NAME", "Keeps one agent's runs apart from another's. [default: default]"),
        (
            "clickhouse",
            str,
            "URL",
            "A server in place of the folder: http://user:password@host:8123/database.",
        ),
        (
            "data",
            click.Path(file_okay=False, path_type=Path),
            "DIR",
            "The embedded ledger. [default: .loopledger]",
        ),
    ):
        function = click.option(
            f"--{name}",
            type=kind,
            metavar=metavar,
            help=text,
            envvar=f"LOOPLEDGER_{name.upper()}",
            show_envvar=True,
            expose_value=False,
            callback=_remember,
        )(function)
    return function


def with_session(function: Callable[..., None]) -> Callable[..., None]:
    """Adds the shared options, and passes them as the first argument."""

    @wraps(function)
    def call(**options: Any) -> None:
        meta = click.get_current_context().meta
        given, typed = dict(meta["session"]), meta.get("typed", set())
        if {"data", "clickhouse"} <= typed:
            raise UsageError("give --data or --clickhouse, not both")
        if "data" in typed:
            given.pop("clickhouse", None)
        function(Session(**given), **options)

    return shared_options(call)


def _pairs(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    for value in values:
        if not value.partition("=")[0] or "=" not in value:
            raise click.BadParameter(f"{value!r} is not KEY=VALUE")
    return dict(value.split("=", 1) for value in values)


def _time(context: click.Context, parameter: click.Parameter, value: str | None) -> "datetime | None":
    if value is None:
        return None
    from loopledger.config.values import parse_time

    try:
        return parse_time(value)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def label_option(text: str) -> Callable[[F], F]:
    return click.option("--label", "labels", multiple=True, metavar="K=V", callback=_pairs, help=text)


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
judge_option = click.option(
    "--judge", is_flag=True, help="Turn the judge on. It costs money and sends data out."
)


def with_cohort(function: Callable[..., None]) -> Callable[..., None]:
    """Adds the filters, and passes them as `cohort`. Goes below `with_session`."""

    @label_option("Only what has this label. Can be repeated.")
    @click.option(
        "--kind", type=click.Choice(["initial", "continuation"]), help="Only iterations of this kind."
    )
    @click.option(
        "--since", metavar="TIME", callback=_time, help="A date, a time, or a duration ago such as 12h."
    )
    @click.option("--until", metavar="TIME", callback=_time, help="Likewise; the moment itself is left out.")
    @wraps(function)
    def call(
        session: Session, labels: dict[str, str], kind: str | None, since: Any, until: Any, **options: Any
    ) -> None:
        from loopledger.analysis.cohort import Cohort

        if since and until and since >= until:
            raise UsageError("--since must be earlier than --until, as in --since 2h --until 1h")
        function(session, cohort=Cohort(session.project, labels, kind, since, until), **options)

    return call


def _side(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> dict[str, Any]:
    side: dict[str, Any] = {"labels": {}}
    for value in values:
        text = value.removeprefix("time=")
        if "=" not in text and ".." in text:
            since, _, until = text.partition("..")
            side["since"] = _time(context, parameter, since or None)
            side["until"] = _time(context, parameter, until or None)
            if side["since"] and side["until"] and side["since"] >= side["until"]:
                raise click.BadParameter(f"{value!r} ends before it starts")
        elif "=" in value:
            side["labels"] |= _pairs(context, parameter, (value,))
        else:
            raise click.BadParameter(
                f"{value!r} is neither KEY=VALUE nor a time range such as 48h..24h or 24h.."
            )
    return side if values else {}


def with_two_cohorts(function: Callable[..., None]) -> Callable[..., None]:
    """`with_cohort`, and also `baseline` and `candidate`: each that cohort narrowed, or both None."""
    text = "A label, or a time range FROM..TO with an end left open at will. Can be repeated."

    @click.option("--baseline", multiple=True, metavar="K=V|FROM..TO", callback=_side, help=text)
    @click.option("--candidate", multiple=True, metavar="K=V|FROM..TO", callback=_side, help="Likewise.")
    @wraps(function)
    def call(session: Session, cohort: "Cohort", baseline: Any, candidate: Any, **options: Any) -> None:
        if bool(baseline) != bool(candidate):
            raise UsageError("give both --baseline and --candidate")
        sides = [cohort.narrowed(**side) if side else None for side in (baseline, candidate)]
        function(session, cohort=cohort, baseline=sides[0], candidate=sides[1], **options)

    return with_cohort(call)
