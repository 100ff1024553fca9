"""An xDSL context that knows our dialects, and those of plug-ins."""

from collections.abc import Callable
from functools import partial
from importlib import import_module

from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.ir import Dialect

from lowerline.support import plugins


def _load(name: str) -> Dialect:
    return getattr(import_module(f"lowerline.dialects.{name}"), name.upper())


DIALECTS: dict[str, Callable[[], Dialect]] = {
    name: partial(_load, name) for name in ("ll", "onnx", "ov", "tf", "tfl")
}


def new_context() -> Context:
    import lowerline.support.xdsl_fixes  # noqa: F401  (not before: xdsl-opt imports this module)

    context = Context()
    for name, load in (get_all_dialects() | DIALECTS | plugins.provided("all_dialects")).items():
        context.register_dialect(name, load)
    return context
