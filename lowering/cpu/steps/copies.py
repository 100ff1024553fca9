"""Copies of an operand in the type and the order that a register tile reads best."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import or_

from lowerline.lowering.builder import Expr, Tensor
from lowerline.lowering.expr import scalars
from lowerline.lowering.expr.nodes import Var, index_for
from lowerline.lowering.expr.tensor import Load, masked
from lowerline.lowering.expr.traversal import replace, substitute
from lowerline.support.dtypes import I32, unsigned

Define = Callable[[Sequence[Var], Expr, str], Tensor]
"""Makes the tensor of a formula, with a suffix for the name of its code."""


def can_copy(element: Expr, load: Load, last: Var) -> bool:
    return _formula(element, load, last) is not None


def copied(define: Define, element: Expr, load: Load, last: Var, longer: Var) -> Expr:
    """`element`, a function of the load, read from a copy that is contiguous along `last`.

    Each stored element is converted once, however many windows read it. The result has the load's
    mask, and the loop `longer` in place of `last`: the further elements are arbitrary.
    """
    found = _formula(element, load, last)
    assert found is not None
    places, formula = found
    formula = masked(substitute(formula, {last: index_for(longer)}), longer < last.extent)
    copy = define([*places, longer], formula, "copy")
    return copy.load([*places.values(), index_for(longer)], load.mask)


def copied_in_words(define: Define, element: Expr, load: Load, last: Var, at: Expr) -> Expr:
    """Like `copied`, for a few narrow integers along `last`, as an image's colours are.

    Those that share a word are one element of the copy, so its vectors can run along the pixels.
    The result is for the index `at` along `last`.
    """
    found, count = _formula(element, load, last), I32.itemsize // element.dtype.itemsize
    assert found is not None
    (places, formula), extent, bits = found, int(last.extent), 32 // count
    word, field = Var(-(-extent // count)), formula.bitcast(unsigned(element.dtype)).cast(I32)
    indices = (scalars.minimum(index_for(word) * count + k, extent - 1) for k in range(count))
    whole = reduce(or_, (substitute(field, {last: i}) << k * bits for k, i in enumerate(indices)))
    axes = [*places]
    axes.insert(max(0, len(axes) - 1), word)
    places[word] = at // count
    copy = define(axes, whole, "copy").load([places[x] for x in axes], load.mask)
    return (copy >> (at % count * bits).cast(I32)).cast(element.dtype)


def _formula(element: Expr, load: Load, last: Var) -> tuple[dict[Var, Expr], Expr] | None:
    """The copy's other axes, with the indices at which they are read; and its element."""
    places, indices = dict[Var, Expr](), []
    for index, size in zip(load.indices, load.tensor.shape):
        loops = sorted((x for x in index.leaves if isinstance(x, Var)), key=lambda x: x.serial)
        if last in index.leaves and not load.mask.leaves.isdisjoint(loops):
            return None
        if last in index.leaves or (isinstance(index, Var) and index.extent == size):
            places |= {x: x for x in loops if x is not last}
        else:
            places[axis := Var(size)] = index
            index = index_for(axis)
        indices.append(index)
    formula = replace(element, {load: load.tensor.load(indices)})
    is_closed = all(x in places or x is last for x in formula.leaves if isinstance(x, Var))
    return (places, formula) if is_closed and last in load.leaves else None
