"""Constants that stay in their narrow form, so that a contraction can decode them itself."""

from collections.abc import Callable, Sequence

import numpy as np

from lowerline.lowering.expr.nodes import Expr
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.reductions import Iteration, Reduce
from lowerline.lowering.expr.tensor import Formula, Load, Owner, Tensor
from lowerline.lowering.expr.traversal import HAS_LOADS, find, walk

_CHEAP = frozenset((None, Op.ADD, Op.SUB, Op.MUL, Op.AND, Op.XOR, Op.SHL, Op.SHR))
_TALLEST = 24


class Decoded(Tensor):
    """Loads evaluate its formula. It is folded only if something needs it whole."""

    def __init__(self, builder: Owner, formula: Formula, fold: Callable[[], Tensor]) -> None:
        axes, element = formula
        shape = [axis.extent for axis in axes]
        super().__init__(builder, element.dtype, shape, lambda: self._whole().value)
        self.formula, self._fold, self._folded = formula, fold, None

    def _whole(self) -> Tensor:
        if self._folded is None:
            with self.builder.inside(self.scope):
                self._folded = self._fold()
        return self._folded

    @property
    def array(self) -> np.ndarray | None:
        return self._whole().array


def is_decoding(shape: Sequence[int], element: Expr) -> bool:
    """Whether a formula of constants only widens or repeats the elements of a matrix, cheaply."""
    loads = find(element, Load)
    if not loads or sum(size > 1 for size in shape) < 2 or element.height > _TALLEST:
        return False
    has_loops = find(element, Reduce) or find(element, Iteration)
    if has_loops or any(x.op not in _CHEAP for x in walk([element], HAS_LOADS)):
        return False
    stored = max((x.tensor for x in loads), key=lambda x: int(x.size))
    repeats = isinstance(element, Load) and np.prod(shape) > int(stored.size)
    return bool(repeats) or stored.dtype.itemsize < element.dtype.itemsize
