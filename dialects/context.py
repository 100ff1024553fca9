"""An xDSL context that knows our dialects, and those of plug-ins."""

from collections.abc import Callable
from functools import partial
from importlib import import_module

from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.ir import Dialect

from lowerline.support import plugins


def _load(name: str) -> Dialect:
    import lowerline.support.xdsl_fixes.parser  # noqa: F401  (not before: xdsl-opt imports us)

    return getattr(import_module(f"lowerline.dialects.{name}"), name.rpartition(".")[2].upper())


DIALECTS: dict[str, Callable[[], Dialect]] = {
    name: partial(_load, name) for name in ("ll", "onnx", "ov", "tf", "tfl")
}
_UPSTREAM = {
    name: partial(_load, f"upstream.{name}")
    for name in (
        *("affine", "arith", "bufferization", "cf", "complex", "func", "index", "linalg"),
        *("math", "memref", "ml_program", "scf", "tensor", "tm_tensor", "vector"),
    )
}


def new_context() -> Context:
    context = Context()
    ours = _UPSTREAM | DIALECTS | plugins.provided("all_dialects")
    for name, load in (get_all_dialects() | ours).items():
        context.register_dialect(name, load)
    return context
