"""Loads the shipped packs, and a user's own evaluators and packs."""

import importlib
import pkgutil
import sys
import traceback
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from loopledger.evaluators import packs
from loopledger.evaluators.base import Evaluator, Pack
from loopledger.schemas.errors import UsageError, did_you_mean

SHIPPED = {module.name.replace("_", "-"): module.name for module in pkgutil.iter_modules(packs.__path__)}


def unknown(what: str, name: str, valid: Mapping[str, Any]) -> UsageError:
    return UsageError(f"unknown {what} {name!r}; {did_you_mean(name, valid)}")


def shipped_packs(settings: Mapping[str, dict[str, Any] | bool | None]) -> list[Pack]:
    """Every shipped pack that is not set to false."""
    for name in settings.keys() - SHIPPED.keys():
        raise unknown("pack", name, SHIPPED)
    loaded = []
    for name, module in SHIPPED.items():
        if (chosen := settings.get(name)) is not False:
            build = importlib.import_module(f"{packs.__name__}.{module}").pack
            loaded.append(build(**(chosen if isinstance(chosen, dict) else {})))
    return loaded


def user_pack(reference: str, folder: Path) -> Pack:
    """`file.py` or `package.module` gives all its evaluators and packs; `...:name` gives that one."""
    location, _, name = reference.partition(":")
    try:
        members = vars(_load(location, folder))
    except UsageError:
        raise
    except Exception as error:
        lines = [
            frame.lineno
            for frame in traceback.extract_tb(error.__traceback__)
            if frame.filename.endswith(location)
        ]
        place = f" line {lines[-1]}" if lines else ""
        raise UsageError(
            f"evaluators: cannot load {location}{place}: {type(error).__name__}: {error}"
        ) from error
    if name and name not in members:
        raise unknown(f"name in {location}:", name, members)
    found = [members[name]] if name else list(members.values())
    own_packs = [member for member in found if isinstance(member, Pack)]
    evaluators = [member for member in found if isinstance(member, Evaluator)]
    evaluators += [each for pack in own_packs for each in pack.evaluators]
    if not evaluators and not own_packs:
        raise UsageError(f"evaluators: {reference} has no function decorated with @evaluator, and no Pack")
    return Pack(
        name=reference,
        stages=tuple(stage for pack in own_packs for stage in pack.stages),
        metrics=tuple(metric for pack in own_packs for metric in pack.metrics),
        evaluators=tuple({id(each): each for each in evaluators}.values()),
        composites=tuple(composite for pack in own_packs for composite in pack.composites),
    )


def _load(location: str, folder: Path) -> ModuleType:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    if not location.endswith(".py"):
        return importlib.import_module(location)
    path = folder / location
    module = ModuleType(f"loopledger_user_{path.stem}")
    sys.modules[module.__name__] = module
    module.__file__ = str(path)
    # Not through the import system: its bytecode cache misses an edit of the same size within a second.
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module
