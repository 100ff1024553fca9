"""Complex tensors, as two real ones, so that no later stage has to know them.

Where one has to be a single value, as an argument or in a loop, its parts lie along a further axis,
as they do in numpy's memory.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from xdsl.ir import Attribute, SSAValue

from lowerline.lowering.builder.tensors import Tensors
from lowerline.lowering.expr import complex as formulas
from lowerline.lowering.expr.nodes import TRUE, Complex, Dim, Expr, Var
from lowerline.lowering.expr.scalars import elementwise, select
from lowerline.lowering.expr.tensor import Tensor
from lowerline.support.dtypes import C128, complex_of, is_complex, part_of
from lowerline.support.errors import ModelError
from lowerline.support.types import shape_of


class ComplexTensor(Tensor):
    def __init__(self, b: "ComplexNumbers", re: Tensor, im: Tensor) -> None:
        scope = max(re.scope, im.scope, key=lambda x: x.depth)
        super().__init__(
            b, complex_of(re.dtype), re.shape, lambda: b.interleaved(self).value, scope
        )
        self.re, self.im = re, im

    @property
    def array(self) -> np.ndarray | None:
        if (re := self.re.array) is None or (im := self.im.array) is None:
            return None
        return np.stack([re, im], -1).view(self.dtype)[..., 0]

    def load(self, indices: Sequence[Expr], mask: Expr = TRUE) -> Expr:
        return Complex(self.re.load(indices, mask), self.im.load(indices, mask))


class ComplexNumbers(Tensors):
    complex = staticmethod(partial(elementwise, Complex))
    imaginary = staticmethod(partial(elementwise, formulas.imaginary))

    @staticmethod
    def real(z: Any) -> Any:
        return z.re if is_complex(z.dtype) else z

    @staticmethod
    def conjugate(z: Any) -> Any:
        return elementwise(formulas.conjugate, z) if is_complex(z.dtype) else z

    def interleaved(self, z: Tensor) -> Tensor:
        """The real and the imaginary parts, along a last axis of 2."""

        def part(*i: Expr) -> Expr:
            return select(i[-1] == 0, self.real(z[i[:-1]]), self.imaginary(z[i[:-1]]))

        return self.compute([*z.shape, 2], part)

    def deinterleaved(self, parts: Tensor) -> Tensor:
        """The inverse. A last axis of 1 has no imaginary parts."""
        return self.compute(parts.shape[:-1], lambda *i: Complex(parts[*i, 0], parts.get([*i, 1])))

    def _by_parts(self, function: Callable[..., Tensor], *operands: Tensor) -> Tensor:
        """For a function that is linear."""
        if not is_complex(operands[0].dtype):
            return function(*operands)
        re, im = (function(*map(part, operands)) for part in (self.real, self.imaginary))
        return ComplexTensor(self, re, im)

    def type_for(self, dtype: np.dtype, shape: Sequence[object]) -> Attribute:
        if is_complex(dtype):
            return super().type_for(part_of(dtype), [*shape, 2])
        return super().type_for(dtype, shape)

    def wrap(
        self, value: SSAValue, dtype: np.dtype | None = None, shape: Sequence[Dim | None] = ()
    ) -> Tensor:
        if dtype is None or not is_complex(dtype):
            return super().wrap(value, dtype, shape)
        sizes = [*shape, 2] if shape else shape_of(value.type)
        return self.deinterleaved(super().wrap(value, part_of(dtype), sizes))

    def constant(
        self, data: Any, dtype: np.dtype | None = None, *, name: str | None = None
    ) -> Tensor:
        if isinstance(data, Complex):
            return self.full([], data, dtype)
        given = getattr(data, "dtype", None) if dtype is None else dtype
        if given is None or not is_complex(np.dtype(given)):
            return super().constant(data, dtype, name=name)
        array: Any = np.asarray(data, given)
        return ComplexTensor(self, *(self.constant(x, name=name) for x in (array.real, array.imag)))

    def empty(self, shape: Sequence[Dim], dtype: np.dtype) -> Tensor:
        if not is_complex(dtype):
            return super().empty(shape, dtype)
        return ComplexTensor(self, *(self.empty(shape, part_of(dtype)) for _ in range(2)))

    def scalar(self, x: Expr) -> Any:
        return Complex(*map(self.scalar, x.args)) if type(x) is Complex else super().scalar(x)

    def define(self, axes: Sequence[Var], body: Expr) -> Tensor:
        if type(body) is not Complex:
            return super().define(axes, body)
        return ComplexTensor(self, *(self.define(axes, part) for part in body.args))

    def view(self, x: Tensor, shape: Sequence[Dim]) -> Tensor:
        return self._by_parts(partial(super().view, shape=shape), x)

    def insert(self, target: Tensor, piece: Tensor, offsets: Sequence[Dim]) -> Tensor:
        return self._by_parts(partial(super().insert, offsets=offsets), target, piece)

    def scan(self, combiner: str, x: Tensor, axis: int) -> Tensor:
        if is_complex(x.dtype) and combiner == "mul":
            wide = x.cast(C128)
            sizes, angles = abs(wide), self.map(formulas.angle, wide)
            totals = self.scan("mul", sizes, axis), self.scan("add", angles, axis)
            return self.map(formulas.polar, *totals).cast(x.dtype)
        _require_linear(combiner, x)
        return self._by_parts(partial(super().scan, combiner, axis=axis), x)

    def scatter(
        self, target: Tensor, rows: Tensor, updates: Tensor, combiner: str = "replace"
    ) -> Tensor:
        _require_linear(combiner, target)
        if updates.dtype != target.dtype:
            raise ModelError(f"cannot write {updates} into {target}")
        scatter = super().scatter
        return self._by_parts(lambda x, new: scatter(x, rows, new, combiner), target, updates)


def _require_linear(combiner: str, x: Tensor) -> None:
    if is_complex(x.dtype) and combiner not in ("replace", "add"):
        raise ModelError(f"complex numbers cannot be combined by {combiner} here")
