"""Finds and loads plug-ins. While there are none, this costs a look at a few files and no import.

Nothing here runs when a module of ours is imported, since plug-ins import those modules too.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal

from lowerline.support.errors import InputError
from lowerline.support.fingerprints import fingerprint
from lowerline.support.forks import compile_lock

if TYPE_CHECKING:
    from xdsl.passes import ModulePass
    from xdsl.universe import Universe

_GROUP = "[xdsl.universe]"
_BUILT_IN = {"xDSL": "xdsl.universe:XDSL_UNIVERSE", "lowerline": "lowerline.universe:UNIVERSE"}
_TABLES = {
    "all_dialects": "dialect",
    "all_passes": "pass",
    "all_targets": "target",
    "all_frontends": "frontend",
}


@dataclass
class Loading:
    """A plug-in whose code is running."""

    is_installed: bool
    undo: list[Callable[[], object]] = field(default_factory=list)
    """Each unregisters one thing that it has registered."""

    def roll_back(self) -> None:
        while self.undo:
            self.undo.pop()()


_loaded: list[tuple[str, Universe]] = []
_loading: ContextVar[Loading | None] = ContextVar("loading", default=None)
_files: dict[Path, Loading] = {}
fingerprints: list[str] = []
"""Of each plug-in's code, as it was when it was loaded."""
_has_searched = False


def loading() -> Loading | None:
    """The plug-in that this thread is loading. What other threads register is no part of it."""
    return _loading.get()


def _entry_points() -> Iterator[tuple[str, str]]:
    """By hand, because `importlib.metadata` would take a good part of a warm start."""
    for folder in sys.path:
        with suppress(OSError):
            for name in sorted(os.listdir(folder or ".")):
                if name.endswith((".dist-info", ".egg-info")):
                    yield from _declared(Path(folder, name, "entry_points.txt"))


def _declared(file: Path) -> Iterator[tuple[str, str]]:
    with suppress(OSError):
        section = file.read_text("utf-8", "replace").partition(_GROUP)[2].partition("\n[")[0]
        for name, _, target in (line.partition("=") for line in section.splitlines()):
            if target and not name.lstrip().startswith("#"):
                yield name.strip(), target.partition("[")[0].strip()


def _resolve(target: str) -> Any:
    from pkgutil import resolve_name

    return resolve_name(target)


@cache
def _built_in() -> list[tuple[str, Universe]]:
    return [(name, _resolve(target)) for name, target in _BUILT_IN.items()]


def loaded() -> list[tuple[str, Universe]]:
    """The plug-ins that work, with their names. The first call loads the installed ones."""
    global _has_searched
    if _has_searched or loading():
        return _loaded
    with compile_lock():
        targets = {} if _has_searched else dict(reversed(list(_entry_points())))  # the first wins
        known = dict(_loaded)  # from a search that was interrupted
        for name, target in sorted(targets.items()):
            if target not in _BUILT_IN.values() and name not in known:
                try:
                    _load(name, partial(_installed, target), is_installed=True)
                except InputError as error:
                    print(f"warning: {error}", file=sys.stderr)
        _has_searched = True
    return _loaded


def _installed(target: str) -> tuple[ModuleType, list[Universe]]:
    from xdsl.universe import Universe

    if not isinstance(universe := _resolve(target), Universe):
        raise TypeError(f"{target} is neither a lowerline.Plugin nor an xDSL Universe")
    return sys.modules[target.partition(":")[0].partition(".")[0].strip()], [universe]


def load_plugin(path: str | os.PathLike[str]) -> None:
    """Run a Python file, and use the ops that it registers and each `Plugin` that it defines.

    This replaces whatever an earlier call took from the same file.
    """
    from xdsl.universe import Universe

    def run() -> tuple[ModuleType, list[Universe]]:
        module = ModuleType(f"lowerline_plugin_{Path(path).stem}")
        module.__file__ = name
        sys.modules[module.__name__] = module  # where dataclasses look for it
        exec(compile(Path(path).read_bytes(), name, "exec", dont_inherit=True), vars(module))
        known = [universe for _, universe in (*_built_in(), *loaded())]
        found = [x for x in vars(module).values() if isinstance(x, Universe) and x not in known]
        return module, list(dict.fromkeys(found))

    name = os.fspath(path)
    with compile_lock():
        loaded()
        if earlier := _files.get(file := Path(path).resolve()):
            earlier.roll_back()
        _files[file] = _load(name, run, is_installed=False)


def _load(
    name: str, run: Callable[[], tuple[ModuleType, list[Universe]]], is_installed: bool
) -> Loading:
    """If loading fails, whatever the plug-in has registered is rolled back."""
    token = _loading.set(state := Loading(is_installed))
    try:
        module, universes = run()
        fingerprints.append(found := fingerprint(module))
        state.undo.append(partial(fingerprints.remove, found))
        for universe in universes:
            _check(universe)
            _loaded.append((name, universe))
            state.undo.append(partial(_loaded.remove, (name, universe)))
    except (Exception, SystemExit) as error:
        state.roll_back()
        cause = f"{type(error).__name__}: {error}{_line_of(error)}"
        raise InputError(f'the plug-in "{name}" failed to load: {cause}') from error
    finally:
        _loading.reset(token)
    return state


def _line_of(error: BaseException) -> str:
    """The last line of a module's top level that was running."""
    from traceback import extract_tb

    frames = [frame for frame in extract_tb(error.__traceback__) if frame.name == "<module>"]
    return f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""


def _check(universe: Universe) -> None:
    for owner, other in (*_built_in(), *_loaded):
        for table, what in _TABLES.items():
            if taken := getattr(universe, table).keys() & getattr(other, table).keys():
                raise ValueError(f'{owner} has a {what} "{min(taken)}" already')


def provided(table: str) -> dict[str, Any]:
    """One of the tables of a `Universe`, such as all_passes, for all plug-ins together."""
    return {name: x for _, universe in loaded() for name, x in getattr(universe, table).items()}


def placed_passes() -> list[tuple[type[ModulePass], str]]:
    """The passes that join the pipeline, each with its place."""
    return [pair for _, universe in loaded() for pair in getattr(universe, "places", {}).items()]


def added(what: Literal["functions", "heuristics", "microkernels", "instructions"]) -> list[Any]:
    """That argument of `Plugin`, for all plug-ins together."""
    return [x for _, universe in loaded() for x in getattr(universe, what, ())]
