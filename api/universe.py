"""Our part of xDSL's `xdsl.universe` entry point, and the class that plug-ins describe theirs with.

Every start of xdsl-opt imports this module, so it imports nothing of the compiler until it is used.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from xdsl.interpreter import InterpreterFunctions
from xdsl.ir import Dialect
from xdsl.passes import ModulePass
from xdsl.universe import Universe
from xdsl.utils.frontend import Frontend

from lowerline.dialects.context import DIALECTS
from lowerline.lowering import cpu, passes
from lowerline.support.target import DotInstruction


def _pass_names() -> list[str]:
    """Read from the source text, since importing the passes would load the whole compiler."""
    files = (file for folder in (passes, cpu) for file in Path(folder.__path__[0]).rglob("*.py"))
    sources = (file.read_text("utf-8") for file in files)
    return [name for text in sources for name in re.findall(r'(?m)^    name = "([a-z-]+)"$', text)]


def _load_pass(name: str) -> type[ModulePass]:
    import lowerline.support.xdsl_fixes.parser  # noqa: F401  (xdsl-opt reads its file after this)
    from lowerline.lowering.pipeline import PASSES

    return next(known for known in PASSES if known.name == name)


UNIVERSE = Universe(
    all_dialects=DIALECTS, all_passes={name: partial(_load_pass, name) for name in _pass_names()}
)


class Plugin(Universe):
    """What a package or a file adds, beside the rules that it gives to `register_op`.

    Args:
        dialects: For the parser.
        passes: Each pass with its place in the pipeline: "source", which comes before all of our
            passes; "before NAME" or "after NAME", around that pass of ours; or None, if only
            `-p` is to run it. Every compile of a model has "after infer-types", where the graph
            has its shapes and constants.
        functions: Run the ops that neither a rule nor a pass lowers.
        frontends: Importers. One whose name is "abc" reads the files that end in `.abc`.
        heuristics: Each gets an op of a kernel, its `Schedule` so far and the `Target`, and gives
            a better schedule or None.
        microkernels: Each sums a `Tile` of the contractions whose schedules name it.
        instructions: Dot products that a CPU has, ahead of those that we know.
    """

    def __init__(
        self,
        *,
        dialects: Iterable[Dialect] = (),
        passes: Mapping[type[ModulePass], str | None] | None = None,
        functions: Iterable[InterpreterFunctions] = (),
        frontends: Iterable[type[Frontend]] = (),
        heuristics: Iterable[Callable[..., Any]] = (),
        microkernels: Iterable[Callable[..., Any]] = (),
        instructions: Iterable[DotInstruction] = (),
    ) -> None:
        super().__init__(
            all_dialects=_by_name(dialects),
            all_passes=_by_name(passes or {}),
            all_frontends=_by_name(frontends),
        )
        self.places = {known: place for known, place in (passes or {}).items() if place}
        self.functions, self.heuristics = list(functions), list(heuristics)
        self.microkernels, self.instructions = list(microkernels), list(instructions)
        for known, place in self.places.items():
            _require_reached(known.name, place)
        if not all(isinstance(x, InterpreterFunctions) for x in self.functions):
            raise TypeError("functions must be instances of InterpreterFunctions")
        if not all(isinstance(x, DotInstruction) for x in self.instructions):
            raise TypeError("instructions must be instances of DotInstruction")
        for x in (*self.heuristics, *self.microkernels):
            if not (name := getattr(x, "__name__", "")).isidentifier() or not name.isascii():
                raise TypeError("heuristics and microkernels must be functions with names")


def _require_reached(name: str, place: str) -> None:
    from lowerline.lowering.pipeline import places

    if place not in places():
        anchors = (x.removeprefix("after ") for x in places() if x.startswith("after "))
        raise ValueError(
            f'the place of {name} must be "source", "before NAME" or "after NAME", not "{place}", '
            f"which no compile reaches; the names are: {', '.join(anchors)}"
        )


def _by_name(items: Iterable[Any]) -> dict[str, Callable[[], Any]]:
    def factory(item: Any) -> Callable[[], Any]:
        return lambda: item  # xDSL treats a factory that has parameters differently

    return {item.name: factory(item) for item in items}
