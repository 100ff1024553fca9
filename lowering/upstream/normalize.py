"""The steps of the `normalize` pass, in their order."""

from xdsl.dialects import func
from xdsl.dialects.builtin import MemRefType, ModuleOp, TensorType

from lowerline.dialects import signature
from lowerline.dialects.source import SourceOp
from lowerline.interp import plugin_ops
from lowerline.lowering.rewriting.rebuilder import is_core
from lowerline.lowering.upstream import (
    addresses,
    arithmetic,
    constants,
    control,
    core,
    elements,
    memory,
    structured,
    tensors,
    tm_tensor,
)
from lowerline.lowering.upstream.boundary import Boundary
from lowerline.lowering.upstream.calls import inline_calls
from lowerline.lowering.upstream.complex import split_complex
from lowerline.lowering.upstream.site import by_name, sweep, values_of
from lowerline.lowering.upstream.views import fold_views
from lowerline.support.errors import UnsupportedOpError
from lowerline.support.locations import blame

_STRUCTURE = (
    control.RULES | arithmetic.ON_INDICES | constants.RULES | memory.RULES | addresses.RULES
)
_TENSORS = tensors.RULES | tm_tensor.RULES


def normalize(module: ModuleOp) -> list[func.FuncOp]:
    """Give the functions that have both tensors and memrefs, which are still to be bufferized."""
    inline_calls(module)
    mixed = [x for x in signature.public_functions(module) if _normalize(x)]
    for op in [x for x in module.ops if x.name in constants.GLOBALS]:
        module.body.block.erase_op(op)
    return mixed


def _normalize(function: func.FuncOp) -> bool:
    boundary = Boundary(function)
    is_ours = signature.LOWERED in function.attributes
    has_source_ops = any(isinstance(op, SourceOp) for op in function.walk())

    # First what does not depend on the types of elements, which leaves few ops to convert those in.
    sweep(function, lambda op: structured.find(op) or _STRUCTURE.get(op.name))
    on_memrefs = any(isinstance(x.type, MemRefType) for x in values_of(function))
    boundary.box_scalars(on_memrefs)
    boundary.return_written_arguments()
    boundary.pass_globals()
    addresses.number_buffers(function)
    split_complex(function)
    elements.store_indices(function)
    if not has_source_ops:
        elements.drop_signs(function, on_memrefs)

    sweep(function, lambda op: arithmetic.find(op) or _TENSORS.get(op.name))
    if on_memrefs:
        fold_views(function)
    sweep(function, by_name(core.RULES))
    if not is_ours:
        sweep(function, by_name(core.UNDEFINED))
    _require_core(function)
    is_mixed = on_memrefs and any(isinstance(x.type, TensorType) for x in values_of(function))
    boundary.record(always=is_mixed)
    return is_mixed


def _require_core(function: func.FuncOp) -> None:
    for op in function.body.walk():
        is_known = isinstance(op, SourceOp) or is_core(type(op)) or plugin_ops.is_plugin_op(op)
        if not is_known or any(x.name == "vector" for x in (*op.operand_types, *op.result_types)):
            note = "it is not supported\n  note: docs/mlir.md lists what is"
            raise blame(op, UnsupportedOpError(note))
