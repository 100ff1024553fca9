"""Splits each complex number, tensor or memref into its real and its imaginary part.

While that goes on, an `unrealized_conversion_cast` of the two parts stands for the old value.
In a signature, the parts lie along a further axis, as they do in numpy's memory.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.dialects import func, linalg, memref, tensor
from xdsl.dialects.builtin import ArrayAttr, ComplexType, MemRefType, UnrealizedConversionCastOp
from xdsl.ir import Attribute, Operation, SSAValue

from lowerline.dialects import ll
from lowerline.lowering.builder import Expr
from lowerline.lowering.builder.emitter import segments
from lowerline.lowering.expr import scalars
from lowerline.lowering.expr.scalars import select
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
from lowerline.support.dtypes import F32, U32, U64
from lowerline.support.errors import ModelError
from lowerline.support.types import dtype_of, memref_type, shape_of, tensor_type, window_type

_BY_PARTS = ("tensor", "memref", "arith.select")


@dataclass(frozen=True)
class _Complex:
    re: Expr
    im: Expr

    def __add__(self, other: "_Complex") -> "_Complex":
        return _Complex(self.re + other.re, self.im + other.im)

    def __sub__(self, other: "_Complex") -> "_Complex":
        return _Complex(self.re - other.re, self.im - other.im)

    def __mul__(self, other: "_Complex") -> "_Complex":
        a, b, c, d = self.re, self.im, other.re, other.im
        return _Complex(a * c - b * d, a * d + b * c)

    def __truediv__(self, other: "_Complex") -> "_Complex":
        """The divisor is scaled first, so that its square does not overflow."""
        scale = scalars.maximum(abs(other.re), abs(other.im))
        c, d = other.re / scale, other.im / scale
        top, bottom = self * _Complex(c, -d), other.re * c + other.im * d
        return _Complex(*(select(scale == 0, x / scale, y / bottom) for x, y in zip(self, top)))

    def __iter__(self) -> Any:
        return iter((self.re, self.im))

    def real(self, number: Any) -> "_Complex":
        return _Complex(*(scalars.literal(x, self.re.dtype) for x in (number, 0)))

    def turned(self, sign: int = 1) -> "_Complex":
        """Times `sign * i`."""
        return _Complex(-self.im, self.re) if sign > 0 else _Complex(self.im, -self.re)

    def size(self) -> Expr:
        a, b = abs(self.re), abs(self.im)
        large = scalars.maximum(a, b)
        ratio = select(a == b, 1, scalars.minimum(a, b) / large)
        return large * (1 + ratio * ratio).sqrt()

    def angle(self) -> Expr:
        return self.im.atan2(self.re)

    def exp(self) -> "_Complex":
        size = self.re.exp()
        return _Complex(size * self.im.cos(), select(self.im == 0, self.im, size * self.im.sin()))

    def expm1(self) -> "_Complex":
        half = (self.im / 2).sin()
        return _Complex(self.re.expm1() * self.im.cos() - 2 * half * half, self.exp().im)

    def log(self) -> "_Complex":
        return _Complex(self.size().log(), self.angle())

    def log1p(self) -> "_Complex":
        (a, b), far = self, (self + self.real(1)).log()
        return _Complex(
            select(self.size() < 0.5, (a * (a + 2) + b * b).log1p() / 2, far.re), far.im
        )

    def sqrt(self) -> "_Complex":
        large = (abs(self.re) / 2 + self.size() / 2).sqrt()
        small = select(large == 0, large, abs(self.im) / (2 * large))
        re, im = (select(self.re < 0, *pair) for pair in ((small, large), (large, small)))
        return _Complex(re, im.copysign(self.im))

    def pow(self, exponent: "_Complex") -> "_Complex":
        of_zero = self.real(((exponent.re == 0) & (exponent.im == 0)).cast(self.re.dtype))
        is_zero = (self.size() == 0) & (exponent.re >= 0)
        usual = (self.log() * exponent).exp()
        return _Complex(*(select(is_zero, *pair) for pair in zip(of_zero, usual)))

    def sign(self) -> "_Complex":
        return _Complex(*(select(self.size() == 0, x, x / self.size()) for x in self))

    def sin(self) -> "_Complex":
        return _Complex(self.re.sin() * self.im.cosh(), self.re.cos() * self.im.sinh())

    def cos(self) -> "_Complex":
        return _Complex(self.re.cos() * self.im.cosh(), -self.re.sin() * self.im.sinh())

    def tanh(self) -> "_Complex":
        """By the sum formula, whose terms stay finite for a large real part."""
        t, u, c = self.re.tanh(), self.im.tan(), self.re.cosh()
        bottom = 1 + t * t * u * u
        return _Complex(t * (1 + u * u) / bottom, u / (c * c) / bottom)

    def atan2(self, x: "_Complex") -> "_Complex":
        return ((x + self.turned()) / (x * x + self * self).sqrt()).log().turned(-1)


_FORMULAS: dict[str, Callable[..., Any]] = {
    **{x: getattr(_Complex, x) for x in "angle exp expm1 log log1p sqrt pow sign".split()},
    **{x: getattr(_Complex, x) for x in "sin cos tanh atan2".split()},
    "create": _Complex,
    "re": lambda z: z.re,
    "im": lambda z: z.im,
    "add": _Complex.__add__,
    "sub": _Complex.__sub__,
    "mul": _Complex.__mul__,
    "div": _Complex.__truediv__,
    "abs": _Complex.size,
    "neg": lambda z: _Complex(-z.re, -z.im),
    "conj": lambda z: _Complex(z.re, -z.im),
    "eq": lambda z, w: (z.re == w.re) & (z.im == w.im),
    "neq": lambda z, w: (z.re != w.re) | (z.im != w.im),
    "powi": lambda z, n: z.pow(z.real(n.cast(z.re.dtype))),
    "rsqrt": lambda z: z.real(1) / z.sqrt(),
    "tan": lambda z: z.turned().tanh().turned(-1),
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
    given = [_Complex(*(b[y] for y in _parts(x))) if _is_complex(x) else b[x] for x in op.operands]
    if name == "constant":
        z = [x.value.data for x in op.value]
    elif name == "bitcast":
        z = _bitcast(given[0], result)
    elif name in _FORMULAS:
        z = _FORMULAS[name](*given)
    else:
        raise ModelError("it is not supported")
    if not _is_complex(result):
        return [z]
    return b.add(_joined([b.ssa(x, _part_type(result)) for x in z], result.type)).results


def _bitcast(x: Any, result: SSAValue) -> Any:
    if isinstance(x, _Complex):
        low, high = (part.bitcast(U32).cast(U64) for part in x)
        return (low | (high << 32)).bitcast(dtype_of(result.type))
    return [(x.bitcast(U64) >> shift).cast(U32).bitcast(F32) for shift in (0, 32)]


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
