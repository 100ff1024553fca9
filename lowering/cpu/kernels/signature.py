"""What some loop nests take from the function around them, and a key for what they do with it."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from xdsl.ir import SSAValue

from lowerline.lowering.builder import Dim, Expr, Tensor
from lowerline.lowering.expr.integers import SUMS, Polynomial
from lowerline.lowering.expr.nodes import Const, Opaque, Var, as_dim, as_index
from lowerline.lowering.expr.reductions import Reduce
from lowerline.lowering.expr.tensor import Load, Owner
from lowerline.lowering.rewriting.nest import Nest
from lowerline.support.dtypes import NAMES


class Parameter(Tensor):
    """A buffer that a kernel gets. It has a value once the kernel's function is being written."""

    def __init__(self, b: Owner, dtype: np.dtype, shape: Sequence[Dim], is_constant: bool) -> None:
        super().__init__(b, dtype, shape, self._unbound, b.scopes[0])
        self._is_constant = is_constant

    @property
    def is_constant(self) -> bool:
        return self._is_constant

    def bind(self, b: Owner, value: SSAValue) -> None:
        self.builder, self.scope, self._value = b, b.scopes[0], value

    def _unbound(self) -> SSAValue:
        raise AssertionError("a parameter is used outside its function")


class Signature:
    """Kernels that differ only in their buffers and run-time scalars have equal keys."""

    def __init__(self, b: Owner, *, is_flat: bool) -> None:
        """Flat buffers have no sizes to pass, and their kernels take scalars as they are. Any
        other kernel takes a whole formula of run-time scalars as one, however it came about."""
        self.b, self._is_flat = b, is_flat
        self.buffers: dict[Tensor, int] = {}
        self.scalars: list[Expr] = []
        self._numbers: dict[Expr, int] = {}
        """Each after those that it is made of."""
        self._rows: list[Hashable] = []

    def key(self) -> Hashable:
        """It has only numbers and names, so it is the same in any process."""
        return tuple(self._rows)

    def note(self, *facts: Hashable) -> None:
        self._rows.append(facts)

    def nest(self, nest: Nest) -> None:
        loops, target = self.expressions(nest.loops), self.buffer(nest.target)
        self.note(loops, target, self.expressions([*nest.indices, nest.value, nest.mask]))

    def buffer(self, x: Tensor) -> int:
        if x not in self.buffers:
            if self._is_flat:
                shape = tuple(size if isinstance(size, int) else None for size in x.shape)
            else:
                shape = self.expressions(x.shape)
            self.buffers[x] = len(self.buffers)
            self.note(NAMES[x.dtype], shape, x.is_constant)
        return self.buffers[x]

    def expressions(self, roots: Iterable[Dim]) -> tuple[int, ...]:
        numbers, roots = self._numbers, [*map(as_index, roots)]
        pending: list[tuple[Expr, Sequence[Expr] | None]] = [(x, None) for x in roots[::-1]]
        while pending:
            x, parts = pending.pop()
            if x in numbers:
                continue
            if parts is None and (parts := self._parts(x)):
                pending.append((x, parts))
                pending += [(part, None) for part in parts[::-1] if part not in numbers]
            else:
                self._rows.append((*self._details(x, parts), *[numbers[part] for part in parts]))
                numbers[x] = len(numbers)
        return tuple([numbers[x] for x in roots])

    def _parts(self, x: Expr) -> Sequence[Expr]:
        if x.has_loads:
            return (*x.loops, *x.args) if isinstance(x, Reduce) else x.args
        if type(x) is Var:
            return [as_index(self.b.resolve(x.extent))]
        is_formula = self._is_flat or type(x) in SUMS or Var in map(type, x.leaves)
        return x.args if is_formula else ()

    def _details(self, x: Expr, parts: Sequence[Expr]) -> Sequence[Hashable]:
        match x:
            case Polynomial():
                number = self._numbers.__getitem__
                return [(scale, *map(number, factors)) for factors, scale in x.terms.items()]
            case Load():
                return "load", self.buffer(x.tensor)
            case Const():
                number = x.number
                return [number] if isinstance(number, int) else (NAMES[x.dtype], number.tobytes())
        if not parts and not x.has_loads:
            self.scalars.append(x)
            return "scalar", NAMES[x.dtype], x.low, x.high, x.is_data
        return x.label()

    def abstracted(self, nests: Sequence[Nest]) -> tuple[list[Expr], list[Parameter], list[Nest]]:
        """New parameters for the scalars and the buffers, and the nests in terms of those."""
        new: dict[Expr, Expr] = {x: Opaque(x.dtype).like(x) for x in self.scalars}
        parameters: dict[Tensor, Parameter] = {}

        def size(x: Dim) -> Dim:
            return as_dim(new[as_index(self.b.resolve(x))])

        def parameter(x: Tensor) -> Parameter:
            if x not in parameters:
                parameters[x] = Parameter(self.b, x.dtype, [*map(size, x.shape)], x.is_constant)
            return parameters[x]

        def loops(old: Sequence[Var]) -> list[Var]:
            return [x for loop in old if isinstance(x := new[loop], Var)]

        for x in (x for x in self._numbers if x not in new):
            args = [new[arg] for arg in x.args]
            match x:
                case Var():
                    new[x] = Var(size(x.extent))
                case Load():
                    new[x] = parameter(x.tensor).load(args[1:], args[0])
                case Reduce():
                    new[x] = x.over(loops(x.loops), args)
                case _:
                    new[x] = x.rebuilt(args) if args else x
        renamed = [
            Nest(loops(x.loops), parameter(x.target), [new[i] for i in x.indices], new[x.value])
            for x in nests
        ]
        return [new[x] for x in self.scalars], [*map(parameter, self.buffers)], renamed
