"""lowerline: an MLIR-style neural-network compiler in pure Python."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lowerline.support.errors import Error, InputError, ModelError, RunError, UnsupportedOpError

if TYPE_CHECKING:
    from lowerline.dialects.schedule import Schedule
    from lowerline.importers import import_model
    from lowerline.interp.host import set_seed
    from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
    from lowerline.lowering.cpu.vector.tile import Tile
    from lowerline.lowering.pipeline import lower
    from lowerline.lowering.rules.registry import is_op_supported, register_op
    from lowerline.ort.binding import IOBinding
    from lowerline.ort.environment import (
        disable_telemetry_events,
        get_available_providers,
        get_device,
        set_default_logger_severity,
    )
    from lowerline.ort.options import (
        ExecutionMode,
        ExecutionOrder,
        GraphOptimizationLevel,
        RunOptions,
        SessionOptions,
    )
    from lowerline.ort.replacement import replace_onnxruntime
    from lowerline.ort.value import OrtValue
    from lowerline.session import InferenceSession
    from lowerline.stream import Stream
    from lowerline.support.plugins import load_plugin
    from lowerline.support.target import DotInstruction, Target
    from lowerline.universe import Plugin

__version__ = "0.1.0"
__all__ = [
    "Builder",
    "Dim",
    "DotInstruction",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "Expr",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InputError",
    "ModelError",
    "OrtValue",
    "Plugin",
    "RunError",
    "RunOptions",
    "Schedule",
    "SessionOptions",
    "Stream",
    "Target",
    "Tensor",
    "Tile",
    "UnsupportedOpError",
    "disable_telemetry_events",
    "get_available_providers",
    "get_device",
    "import_model",
    "is_op_supported",
    "load_plugin",
    "lower",
    "register_op",
    "replace_onnxruntime",
    "set_default_logger_severity",
    "set_seed",
]

# Imported on first use, so that a start from the compile cache loads neither xDSL nor onnx.
_HOMES = {
    "dialects.schedule": "Schedule",
    "importers": "import_model",
    "interp.host": "set_seed",
    "lowering.builder": "Builder Dim Expr Tensor",
    "lowering.cpu.vector.tile": "Tile",
    "lowering.pipeline": "lower",
    "lowering.rules.registry": "is_op_supported register_op",
    "ort.binding": "IOBinding",
    "ort.environment": "disable_telemetry_events get_available_providers get_device "
    "set_default_logger_severity",
    "ort.options": "ExecutionMode ExecutionOrder GraphOptimizationLevel RunOptions SessionOptions",
    "ort.replacement": "replace_onnxruntime",
    "ort.value": "OrtValue",
    "session": "InferenceSession",
    "stream": "Stream",
    "support.plugins": "load_plugin",
    "support.target": "DotInstruction Target",
    "universe": "Plugin",
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}


def __getattr__(name: str) -> Any:
    if name in ("backend", "interp"):
        return import_module(f"lowerline.{name}")
    if name not in _HOME_OF:
        raise AttributeError(f"module 'lowerline' has no attribute '{name}'")
    return getattr(import_module(f"lowerline.{_HOME_OF[name]}"), name)
