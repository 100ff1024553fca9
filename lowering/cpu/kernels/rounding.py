"""A row of float32 as 16-bit integers, its *codes*, times one *step*."""

import math
from collections.abc import Sequence

import numpy as np

from lowerline.lowering.builder import Expr
from lowerline.lowering.expr import scalars
from lowerline.lowering.expr.nodes import Var
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.reductions import contraction, reduce
from lowerline.support.dtypes import F32, I16, I32

DEEPEST = 1 << 16
"""Terms of a sum; the codes of more would be too coarse."""
_LONGEST_NORM = 46_300  # of the codes of a row; two such have a product that fits an int32
_LARGEST_CODE = 32_767
_TAME = 1e-15, 1e15  # magnitudes whose squares a float32 can sum
_LEAST_STEP = float(np.finfo(F32).tiny)
_LARGEST = float(np.finfo(F32).max)


def step_for(x: Expr, summed: Sequence[Var]) -> Expr:
    """The least for which the codes are int16, and no sum of products overflows.

    That holds by the Cauchy-Schwarz inequality, since rounding adds at most `root / 2` to the norm.
    """
    root = math.sqrt(math.prod(int(k.extent) for k in summed))
    largest = reduce(Op.MAX, summed, abs(x).bitcast(I32)).bitcast(F32)  # NaN, if any is
    norm, per_norm = reduce(Op.ADD, summed, x * x).sqrt(), 1 / (_LONGEST_NORM - root / 2)
    is_tame = (largest > _TAME[0]) & (largest < _TAME[1])
    step = scalars.select(is_tame, norm * per_norm, largest * (root * per_norm))
    return scalars.maximum(scalars.maximum(step, largest / _LARGEST_CODE), _LEAST_STEP)


def code_for(x: Expr, step: Expr) -> Expr:
    """Beside an infinity, which makes the step infinite, all finite numbers are about 0."""
    steps = x * (1 / scalars.minimum(step, _LARGEST / 4))
    steps = scalars.select(steps > -_LARGEST_CODE, steps, -_LARGEST_CODE)
    return scalars.select(steps < _LARGEST_CODE, steps, _LARGEST_CODE).round().cast(I16)


def rounded_product(depth: Sequence[Var], *factors: tuple[Expr, Expr]) -> Expr:
    """Of two factors, each given as its code and its step."""
    (x, x_step), (w, w_step) = factors
    return contraction(depth, x.cast(I32), w.cast(I32)).cast(F32) * x_step * w_step
