"""lowerline: an MLIR-style neural-network compiler in pure Python."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lowerline.support.errors import Error, InputError, ModelError, RunError, UnsupportedOpError

if TYPE_CHECKING:
    from lowerline.importers import import_model
    from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
    from lowerline.lowering.pipeline import lower
    from lowerline.lowering.rules.registry import is_op_supported, register_op
    from lowerline.session import InferenceSession
    from lowerline.stream import Stream
    from lowerline.support.plugins import load_plugin
    from lowerline.universe import Plugin

__all__ = [
    "Builder",
    "Dim",
    "Error",
    "Expr",
    "InferenceSession",
    "InputError",
    "ModelError",
    "Plugin",
    "RunError",
    "Stream",
    "Tensor",
    "UnsupportedOpError",
    "import_model",
    "is_op_supported",
    "load_plugin",
    "lower",
    "register_op",
]

# Imported on first use, so that a start from the compile cache loads neither xDSL nor onnx.
_HOMES = {
    **dict.fromkeys(["Builder", "Dim", "Expr", "Tensor"], "lowering.builder"),
    "InferenceSession": "session",
    "Plugin": "universe",
    "Stream": "stream",
    "import_model": "importers",
    "is_op_supported": "lowering.rules.registry",
    "load_plugin": "support.plugins",
    "lower": "lowering.pipeline",
    "register_op": "lowering.rules.registry",
}


def __getattr__(name: str) -> Any:
    if name in ("backend", "interp"):
        return import_module(f"lowerline.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'lowerline' has no attribute '{name}'")
    return getattr(import_module(f"lowerline.{_HOMES[name]}"), name)
