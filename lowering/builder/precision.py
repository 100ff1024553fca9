"""Excess precision: float16 and bfloat16 tensors stay float32 until their bits are needed.

Such a tensor has its narrow `dtype`, but loads read its float32 tensor, `wide`. Its own `value` is
the rounded one, which is only materialized for a result, a cast or a host call. Inputs and weights
have no `wide`, and neither do tensors that only rearrange their elements.
"""

from collections.abc import Callable, Collection, Sequence

import numpy as np
from xdsl.ir import SSAValue

from lowerline.lowering.builder.core import Core
from lowerline.lowering.expr import scalars
from lowerline.lowering.expr.nodes import Const, Dim, Expr, Var, index_for
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.scalars import Select, Unrounded
from lowerline.lowering.expr.tensor import Load, Tensor
from lowerline.lowering.expr.traversal import find
from lowerline.support.dtypes import F32, NAMES


class ExcessPrecision(Core):
    unrounded: Collection[str] = ()
    """The names of the types whose results keep excess precision during the current rule."""

    def defer(self, wide: Tensor, dtype: np.dtype, stored: Tensor | None = None) -> Tensor:
        """A tensor of `dtype` whose rounding from `wide` is deferred, or is given as `stored`."""
        location = self.location

        def emit() -> SSAValue:
            self.location = location
            return self.rounded(made).value

        if stored is not None and stored.scope.depth <= wide.scope.depth:
            wide.stored[dtype] = stored
        made = Tensor(self, dtype, wide.shape, emit, wide.scope)
        made.wide = wide
        return made

    def rounded(self, x: Tensor) -> Tensor:
        """The tensor with no more precision and range than its type has."""
        if x.wide is None:
            return x
        if x.dtype in x.wide.stored:
            return x.wide.stored[x.dtype]
        axes = [Var(size) for size in x.shape]
        return super().define(axes, scalars.rounded(x[[*map(index_for, axes)]]))

    def widened(self, x: Tensor) -> Tensor:
        if x.wide is not None:
            return x.wide
        return self.empty(x.shape, F32) if x.is_blank else x.cast(F32)

    def moved(self, move: Callable[..., Tensor], *operands: Tensor) -> Tensor:
        """`move(*operands)`, which only copies elements.

        If only some operands have excess precision, it is built in both types, and the unused one
        is dead code. So a key-value cache goes from an input to an output in its own type.
        """
        if all(x.wide is None for x in operands):
            return move(*operands)
        wide, dtype = move(*map(self.widened, operands)), operands[0].dtype
        if any(not x.is_blank if x.wide is None else dtype in x.wide.stored for x in operands):
            return self.defer(wide, dtype, move(*map(self.rounded, operands)))
        return self.defer(wide, dtype)

    def define(self, axes: Sequence[Var], body: Expr) -> Tensor:
        may_stay = NAMES[body.dtype] in self.unrounded
        if not (may_stay and isinstance(body, Unrounded)) or _is_exact(body):
            return super().define(axes, scalars.rounded(body))
        (element,), dtype = body.args, body.dtype
        wide, stored = super().define(axes, element), None
        if (
            wide.is_constant
            and wide.array is not None
            and not isinstance(element, Const)
            and _fits(wide.array, dtype)
        ):
            return self.constant(wide.array, dtype)
        if isinstance(element, Load) and dtype in element.tensor.stored:
            mask, *indices = element.args
            stored = super().define(axes, element.tensor.stored[dtype].load(indices, mask))
        return self.defer(wide, dtype, stored)

    def view(self, x: Tensor, shape: Sequence[Dim]) -> Tensor:
        return self.moved(lambda each: Core.view(self, each, shape), x)

    def insert(self, target: Tensor, piece: Tensor, offsets: Sequence[Dim]) -> Tensor:
        return self.moved(lambda x, y: Core.insert(self, x, y, offsets), target, piece)


def _fits(numbers: np.ndarray, dtype: np.dtype) -> bool:
    with np.errstate(all="ignore"):
        return np.array_equal(numbers.astype(dtype).astype(F32), numbers, equal_nan=True)


def _is_exact(body: Expr) -> bool:
    """Whether the formula only selects among rounded numbers, so that rounding changes nothing."""
    loads = {scalars.cast(x, F32) for x in find(body, Load) if x.dtype == body.dtype}
    pending, seen = [body.args[0]], loads
    while pending:
        if (x := pending.pop()) in seen:
            continue
        seen.add(x)
        if isinstance(x, Select) or x.op in (Op.NEG, Op.ABS, Op.MIN, Op.MAX):
            pending += x.args[isinstance(x, Select) :]
        elif not isinstance(x, Const) or not _fits(np.asarray(x.number), body.dtype):
            return False
    return True
