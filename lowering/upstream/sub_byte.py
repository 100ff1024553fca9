"""Holds integers of fewer than 8 bits in memrefs of `i8`, for an export of the vector stage.

We give each such element a byte. So does upstream in a scalar load, but in a vector it packs them.
"""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects import func
from xdsl.dialects.builtin import IntegerType, MemRefType, ModuleOp, VectorType, i8
from xdsl.ir import Attribute, Operation, SSAValue

from lowerline.dialects.requirements import require
from lowerline.lowering.rewriting.selection import retype
from lowerline.lowering.upstream.site import Site, sweep, values_of, with_element
from lowerline.support.xdsl_fixes.verifiers import scalar_type

_ACCESSES = {  # each with the position of the operand that holds elements, if one does
    **dict.fromkeys(["memref.load", "vector.load", "ll.gather"], None),
    **dict.fromkeys(["memref.store", "vector.store"], 0),
    **dict.fromkeys(["vector.maskedload", "vector.maskedstore"], -1),
}


def _is_packed(type: Attribute) -> bool:
    return getattr(scalar_type(type), "bitwidth", 8) < 8


def _of_bytes(type: Attribute) -> Attribute:
    if isinstance(type, VectorType):
        return VectorType(i8, type.get_shape())
    return with_element(type, i8)


def _access(b: Site, op: Operation) -> Sequence[Any] | None:
    operands: list[SSAValue] = list(op.operands)
    position = _ACCESSES[op.name]
    type = op.result_types[0] if position is None else operands[position].type
    if not _is_packed(type):
        return None
    require(isinstance(scalar_type(type), IntegerType), f"upstream would pack the {type}")
    if position is not None:
        operands[position] = b.scalar_op("arith.extui", [operands[position]], _of_bytes(type))
    loaded = b.create(op.__class__, operands, [*map(_of_bytes, op.result_types)], op.properties)
    return [b.scalar_op("arith.trunci", [x], type) for x in loaded.results]


def store_in_bytes(module: ModuleOp) -> None:
    for value in values_of(module):
        if isinstance(value.type, MemRefType) and _is_packed(value.type):
            value._type = _of_bytes(value.type)
    sweep(module, lambda op: _access if op.name in _ACCESSES else None)
    for function in (op for op in module.ops if isinstance(op, func.FuncOp) and op.body.blocks):
        retype(function)
