"""The scalar code in the regions that linalg's named ops imply."""

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects import arith, complex, math
from xdsl.dialects.builtin import (
    AnyFloat,
    ComplexType,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    f32,
    f64,
    i1,
    i32,
    i64,
)
from xdsl.dialects.linalg.ops import IndexOp, YieldOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from lowerline.support.errors import ModelError

_OPS: dict[str, Any] = {
    op.name: op for each in (arith.Arith, math.Math, complex.Complex) for op in each.operations
}
_MATH = (
    "exp log ceil floor round sqrt rsqrt tanh erf sin cos tan acos acosh asin asinh atan atanh "
    "log10 log1p log2"
)
_FUNCTIONS: dict[str, Sequence[str | None]] = {  # on floats, integers, i1 and complex numbers
    "add": ("arith.addf", "arith.addi", "arith.ori", "complex.add"),
    "sub": ("arith.subf", "arith.subi", None, "complex.sub"),
    "mul": ("arith.mulf", "arith.muli", "arith.andi", "complex.mul"),
    "div": ("arith.divf", "arith.divsi", None, "complex.div"),
    "div_unsigned": (None, "arith.divui", None, None),
    "max_signed": ("arith.maximumf", "arith.maxsi", "arith.maxsi", None),
    "min_signed": ("arith.minimumf", "arith.minsi", "arith.minsi", None),
    "max_unsigned": ("arith.maximumf", "arith.maxui", "arith.maxui", None),
    "min_unsigned": ("arith.minimumf", "arith.minui", "arith.minui", None),
    "powf": ("math.powf", None, None, None),
    "abs": ("math.absf", "math.absi", None, None),
    "negf": ("arith.negf", None, None, None),
    **{name: (f"math.{name}", None, None, None) for name in _MATH.split()},
}
UNARY = (*_MATH.split(), "abs", "negf", "reciprocal", "square")
BINARY = tuple(name for name in _FUNCTIONS if name not in UNARY)
ARITY = {**dict.fromkeys(UNARY, 1), **dict.fromkeys(BINARY, 2), "select": 3}
"""The functions that `linalg.elementwise` has kinds for."""


class BodyWriter:
    """Writes a region that has an argument for each operand. The last is the output's element."""

    def __init__(self, types: Sequence[Attribute], is_unsigned: bool) -> None:
        self.block, self.is_unsigned = Block(arg_types=types), is_unsigned
        *self.inputs, self.output = self.block.args

    def region(self, result: SSAValue) -> Region:
        self.block.add_op(YieldOp(result))
        return Region(self.block)

    def add(self, op: Operation) -> SSAValue:
        self.block.add_op(op)
        return op.results[0]

    def _op(self, name: str, type: Attribute, *operands: SSAValue) -> SSAValue:
        return self.add(_OPS[name].create(operands=operands, result_types=[type]))

    def constant(self, value: Any, type: Any) -> SSAValue:
        attribute: Any = FloatAttr if isinstance(type, AnyFloat) else IntegerAttr
        return self.add(arith.ConstantOp(attribute(value, type)))

    def apply(self, function: str, *operands: SSAValue) -> SSAValue:
        type = operands[-1].type
        if function == "select":
            return self._op("arith.select", type, *operands)
        if function == "square":
            return self.apply("mul", *operands, *operands)
        if function == "reciprocal" and isinstance(type, AnyFloat):
            return self.apply("div", self.constant(1, type), *operands)
        kinds = (
            isinstance(type, AnyFloat),
            isinstance(type, IntegerType | IndexType) and type != i1,
            type == i1,
            isinstance(type, ComplexType),
        )
        for name, fits in zip(_FUNCTIONS.get(function, ()), kinds):
            if name and fits:
                return self._op(name, type, *operands)
        raise ModelError(f"{function} is not defined on {type}")

    def cast(self, value: SSAValue, type: Attribute | None = None) -> SSAValue:
        """Convert a number, by default to the output's type."""
        source, target = value.type, type or self.output.type
        sign = "u" if self.is_unsigned else "s"
        match source, target:
            case _ if source == target:
                return value
            case ComplexType(), ComplexType():
                parts = (self._op(f"complex.{x}", source.element_type, value) for x in ("re", "im"))
                parts = [self.cast(part, target.element_type) for part in parts]
                return self._op("complex.create", target, *parts)
            case _, ComplexType():
                parts = self.cast(value, target.element_type), self.constant(0, target.element_type)
                return self._op("complex.create", target, *parts)
            case (IndexType(), IntegerType()) | (IntegerType(), IndexType()):
                name = "index_cast"
            case (IndexType(), _) | (_, IndexType()):
                return self.cast(self.cast(value, i64), target)
            case IntegerType(), IntegerType():
                name = f"ext{sign}i" if source.bitwidth < target.bitwidth else "trunci"
            case IntegerType(), _ if isinstance(target, AnyFloat):
                name = f"{sign}itofp"
            case _, IntegerType() if isinstance(source, AnyFloat):
                name = f"fpto{sign}i"
            case _ if isinstance(source, AnyFloat) and isinstance(target, AnyFloat):
                if source.bitwidth == target.bitwidth:
                    return self.cast(self.cast(value, f32), target)
                name = "extf" if source.bitwidth < target.bitwidth else "truncf"
            case _:
                raise ModelError(f"cannot convert {source} to {target}")
        return self._op(f"arith.{name}", target, value)


Formula = Callable[[BodyWriter], SSAValue]


def copy(b: BodyWriter) -> SSAValue:
    return b.cast(b.inputs[0])


def multiply_add(b: BodyWriter) -> SSAValue:
    return b.apply("add", b.output, b.apply("mul", *map(b.cast, b.inputs)))


def quantized_multiply_add(b: BodyWriter) -> SSAValue:
    """The two inputs are followed by their zero points."""
    pairs = zip(b.inputs[:2], b.inputs[2:])
    factors = [b.apply("sub", b.cast(value), b.cast(zero)) for value, zero in pairs]
    return b.apply("add", b.output, b.apply("mul", *factors))


def pooling(function: str) -> Formula:
    return lambda b: b.apply(function, b.output, b.cast(b.inputs[0]))


def elementwise(function: str, casts: bool = False) -> Formula:
    return lambda b: b.apply(function, *(map(b.cast, b.inputs) if casts else b.inputs))


def random(b: BodyWriter) -> SSAValue:
    """A linear congruential generator, stepped once for each index."""
    low, high, state = b.inputs
    for axis in range(2):
        state = b.apply("add", b.cast(b.add(IndexOp(axis)), i32), state)
        state = b.apply("mul", state, b.constant(1103515245, i32))
        state = b.apply("add", state, b.constant(12345, i32))
    scale = b.apply("mul", b.apply("sub", high, low), b.constant(2.3283064e-10, f64))
    shifted = b.apply("add", b.cast(state, f64), b.constant(2147483647, f64))
    return b.cast(b.apply("add", b.apply("mul", shifted, scale), low))
