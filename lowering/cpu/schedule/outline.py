"""Separates a kernel from the function around it: flat buffers and scalars become parameters."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.builder.core import Core
from lowerline.lowering.cpu.schedule.nests import Nest
from lowerline.lowering.expr import integers, reductions
from lowerline.lowering.expr.integers import Polynomial
from lowerline.lowering.expr.nodes import Const, Opaque, Var, as_dim, as_index
from lowerline.lowering.expr.reductions import Reduce
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.rewriting.kernel import Kernel
from lowerline.support.dtypes import I8, I64
from lowerline.support.stack import recursive


class Buffer(Tensor):
    """A flat stand-in for a memref, which becomes an argument of the kernel."""

    def __init__(
        self, b: Core, value: SSAValue, dtype: np.dtype, size: Dim, is_constant: bool
    ) -> None:
        super().__init__(b, dtype, [size], value)
        self.is_constant = is_constant
        self.is_narrow = False
        """Whether it holds constant bytes from -64 to 64, as quantizers make them for AVX2."""

    def attach(self, builder: Core, argument: SSAValue) -> None:
        self.builder, self.scope, self._value = builder, builder.scopes[0], argument


class Outline:
    def __init__(
        self, b: Builder, kind: object = None, memory: Mapping[Tensor, Tensor] = {}
    ) -> None:
        """`memory` has the buffers that stand in for others when the kernel is launched."""
        self.b, self._memory = b, memory
        self.buffers: dict[Tensor, Buffer] = {}
        """The flat stand-in for each buffer."""
        self._scalars: dict[Expr, Expr] = {}
        self._renamed: dict[Expr, Expr] = {}
        self._roots: list[Any] = [kind]

    def parameters(self) -> list[Expr]:
        return list(self._scalars.values())

    def arguments(self) -> list[Expr]:
        return list(self._scalars)

    def arrays(self) -> list[Tensor]:
        return [self._memory.get(x, x) for x in self.buffers]

    def loop(self, loop: Expr) -> Expr:
        self._roots.append(renamed := self._rename(loop))
        return renamed

    def buffer(self, x: Tensor, alone: bool = False) -> Tensor:
        """With `alone`, a parameter of its own even if the buffer has one already."""
        if alone and x in self.buffers:
            x = Tensor(self.b, x.dtype, x.shape, x.value)
        if x not in self.buffers:
            real = self._memory.get(x, x)
            size = real.size if isinstance(real.size, int) else Opaque(I64, is_size=True)
            self.buffers[x] = Buffer(self.b, real.value, x.dtype, size, x.array is not None)
            if x.dtype == I8 and x.array is not None and x.array.size:
                self.buffers[x].is_narrow = bool(x.array.min() >= -64 and x.array.max() <= 64)
        return self.buffers[x]

    def size(self, size: Dim) -> Dim:
        self._roots.append(renamed := self._rename(as_index(size)))
        return as_dim(renamed)

    def nest(self, kernel: Kernel) -> Nest:
        position = integers.linearize(kernel.indices, kernel.target.shape)
        loops = [loop for loop in kernel.loops if loop.extent != 1]
        order = {x: k for k, index in enumerate(kernel.indices) for x in index.leaves}
        loops.sort(key=lambda loop: order.get(loop, -1))
        target = self.buffer(kernel.target)
        self._roots += (
            parts := [self._rename(x) for x in (*loops, position, kernel.value, kernel.mask)]
        )
        return Nest(parts[:-3], target, *parts[-3:])

    def _rename(self, x: Expr) -> Expr:
        if x not in self._renamed:
            self._renamed[x] = self._translate(x)
        return self._renamed[x]

    @recursive
    def _translate(self, x: Expr) -> Expr:
        if isinstance(x, Var):
            return Var(self._rename(as_index(self.b.resolve(x.extent))))
        if isinstance(x, Const):
            return x
        if isinstance(x, Load):
            position = self._rename(integers.linearize(x.args[1:], x.tensor.shape))
            return self.buffer(x.tensor).load([position], self._rename(x.args[0]))
        if isinstance(x, Reduce):
            loops = [self._rename(loop) for loop in x.loops]
            return reductions.reduce(x.combiner, loops, self._rename(x.args[0]))
        if (
            not isinstance(x, Polynomial)
            and not x.has_loads
            and all(isinstance(leaf, Opaque) for leaf in x.leaves)
        ):
            made = self._scalars[x] = Opaque(x.dtype)
            made.low, made.high, made.is_data = x.low, x.high, x.is_data
            return made
        return x.rebuilt([self._rename(arg) for arg in x.args])

    def key(self) -> object:
        """Equal for kernels that can share their code."""
        numbers: dict[Any, int] = {x: k for k, x in enumerate(self.buffers.values())}
        numbers.update((x, -1 - k) for k, x in enumerate(self.parameters()))
        rows: list[object] = [
            (x.dtype, as_index(x.shape[0]).low, x.is_constant, x.is_narrow)
            for x in self.buffers.values()
        ]
        rows += [(x.dtype, x.low, x.high, x.is_data) for x in self.parameters()]

        @recursive
        def number(x: Any) -> object:
            if not isinstance(x, Expr | Tensor):
                return x
            if x not in numbers:
                assert isinstance(x, Expr)
                match x:
                    case Polynomial():
                        detail = tuple((c, *map(number, factors)) for factors, c in x.terms.items())
                    case Reduce():
                        detail = (x.combiner, *map(number, x.loops))
                    case Var():
                        detail = number(as_index(x.extent))
                    case _:
                        detail = (
                            number(x.tensor)
                            if isinstance(x, Load)
                            else repr(getattr(x, "number", None))
                        )
                rows.append((type(x), x.op, x.dtype, detail, *map(number, x.args)))
                numbers[x] = len(rows)
            return numbers[x]

        return tuple(map(number, self._roots)), tuple(rows)
