"""Splits each complex number, tensor or memref into its real and its imaginary part.

While that goes on, an `unrealized_conversion_cast` of the two parts stands for the old value.
In a signature, the parts lie along a further axis, as they do in numpy's memory.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.dialects import func, linalg, memref, tensor
from xdsl.dialects.builtin import ArrayAttr, ComplexType, MemRefType, UnrealizedConversionCastOp
from xdsl.ir import Attribute, Operation, SSAValue

from lowerline.dialects import ll
from lowerline.lowering.builder.emitter import segments
from lowerline.lowering.expr import complex
from lowerline.lowering.expr.nodes import Complex
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.upstream.constants import constant
from lowerline.lowering.upstream.site import (
    Rule,
    Site,
    element_of,
    sweep,
    values_of,
    with_element,
)
from lowerline.lowering.upstream.splitting import CONTROL_FLOW, Splitting
from lowerline.support.errors import ModelError
from lowerline.support.types import dtype_of, memref_type, shape_of, tensor_type, window_type

_BY_PARTS = ("tensor", "memref", "arith.select")
_FORMULAS: dict[str, Callable[..., Any]] = {
    **{op.value: formula for op, formula in Complex.formulas.items()},
    "angle": complex.angle,
    "conj": complex.conjugate,
    "create": Complex,
    "im": complex.imaginary,
    "neq": Complex.formulas[Op.NE],
    "powi": lambda z, n: z ** n.cast(z.dtype),
    "re": lambda z: z.re,
    "rsqrt": lambda z: 1 / z.sqrt(),
    "sign": complex.sign,
}


def _is_complex(value: SSAValue) -> bool:
    return isinstance(element_of(value), ComplexType)


def _part_type(value: SSAValue) -> Attribute:
    element: Any = element_of(value)
    return with_element(value.type, element.element_type)


def _parts(value: SSAValue) -> Sequence[SSAValue]:
    glue: Any = value.owner
    return glue.operands if _is_complex(value) else [value]


def _joined(parts: Sequence[SSAValue], type: Attribute) -> Operation:
    return UnrealizedConversionCastOp.create(operands=parts, result_types=[type])


def _is_glue(op: Operation) -> bool:
    return isinstance(op, UnrealizedConversionCastOp) and len(op.operands) == 2


_split = Splitting(
    lambda x: [_part_type(x)] * 2 if _is_complex(x) else [], lambda _, x: _parts(x), _joined
)


def _find(op: Operation) -> Rule | None:
    if _is_glue(op) or not _split.applies_to(op):
        return None
    if op.dialect_name() == "complex":
        return _arithmetic
    if op.name in (*CONTROL_FLOW, "linalg.yield"):
        return _split
    special = {"linalg.generic": _generic, "linalg.fill": _fill, "func.return": _return}
    return special.get(op.name, _by_parts)


def _arithmetic(b: Site, op: Any) -> Sequence[Any]:
    name, (result,) = op.name.removeprefix("complex."), op.results
    given = [Complex(*(b[y] for y in _parts(x))) if _is_complex(x) else b[x] for x in op.operands]
    if name == "constant":
        z = [x.value.data for x in op.value]
    elif name == "bitcast":
        z = given[0].bitcast(dtype_of(result.type))
    elif name in _FORMULAS:
        z = _FORMULAS[name](*given)
    else:
        raise ModelError("it is not supported")
    if not _is_complex(result):
        return [z]
    parts = z.args if isinstance(z, Complex) else z
    return b.add(_joined([b.ssa(x, _part_type(result)) for x in parts], result.type)).results


def _by_parts(b: Site, op: Operation) -> Sequence[Any]:
    """An op that only moves elements is done once for each part."""
    if isinstance(op, ll.ConstantOp):
        array, type = op.value.data, _part_type(op.result)
        parts = [constant(b, x.copy(), type) for x in (np.real(array), np.imag(array))]
        return b.add(_joined(parts, op.result.type)).results
    if op.regions or not op.name.startswith(_BY_PARTS):
        raise ModelError("it is not supported on complex numbers")
    types = [_part_type(x) if _is_complex(x) else x.type for x in op.results]
    first, second = (
        b.create(op.__class__, [_parts(x)[k] for x in op.operands], types, op.properties)
        for k in (0, -1)
    )
    return [
        b.add(_joined(pair, x.type)).results[0] if _is_complex(x) else pair[0]
        for x, *pair in zip(op.results, first.results, second.results)
    ]


def _fill(b: Site, op: Operation) -> Sequence[Any]:
    parts = [*map(b.fill, *map(_parts, op.operands))]
    return b.add(_joined(parts, op.result_types[0])).results if op.results else []


def _generic(b: Site, op: linalg.ops.GenericOp) -> Sequence[Any]:
    maps = ArrayAttr(map for x, map in zip(op.operands, op.indexing_maps) for _ in _parts(x))
    counts = (sum(len(_parts(x)) for x in each) for each in (op.inputs, op.outputs))
    return _split(b, op, {"indexing_maps": maps, **segments(*counts)})


def _interleaved_type(value: SSAValue) -> Attribute:
    shaped = memref_type if isinstance(value.type, MemRefType) else tensor_type
    element: Any = element_of(value)
    return shaped(element.element_type, [*shape_of(value.type), 2])


def _column(b: Site, whole: SSAValue, k: int, piece: SSAValue | None = None) -> SSAValue:
    """One part of an interleaved array; or with a tensor as its `piece`, the updated array."""
    shape, element = b.shape_of(whole)[:-1], element_of(whole)
    dynamic, properties = b.window([*[0] * len(shape), k], [*shape, 1], 2 if piece else 1)
    if piece:
        return b.result(tensor.InsertSliceOp, [piece, whole, *dynamic], whole.type, properties)
    if isinstance(whole.type, MemRefType):
        return b.result(
            memref.SubviewOp, [whole, *dynamic], window_type(element, shape), properties
        )
    type = tensor_type(element, shape)
    return b.result(tensor.ExtractSliceOp, [whole, *dynamic], type, properties)


def _return(b: Site, op: Operation) -> None:
    for position, value in enumerate(op.operands):
        if _is_complex(value):
            whole = b.allocate(_interleaved_type(value), [*b.shape_of(_parts(value)[0]), 2])
            for k, part in enumerate(_parts(value)):
                if isinstance(whole.type, MemRefType):
                    b.create(memref.CopyOp, [part, _column(b, whole, k)])
                else:
                    whole = _column(b, whole, k, part)
            op.operands[position] = whole


def split_complex(function: func.FuncOp) -> None:
    if not any(map(_is_complex, values_of(function))):
        return
    for argument in filter(_is_complex, function.args):
        b, type, uses = Site(next(iter(function.body.ops))), argument.type, list(argument.uses)
        b.buffers, argument._type = isinstance(type, MemRefType), _interleaved_type(argument)
        glue = b.add(_joined([_column(b, argument, k) for k in range(2)], type))
        b.finish(None)
        for use in uses:
            use.operation.operands[use.index] = glue.results[0]
    sweep(function, _find)
    for op in function.walk():
        if _is_glue(op) and _is_complex(op.results[0]):
            op.detach()
            op.erase()
