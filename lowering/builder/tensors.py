"""What rules build tensors with: formulas, broadcasting, reductions and rearrangements."""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from lowerline.dialects import ll
from lowerline.lowering.builder.control import Control
from lowerline.lowering.builder.core import SMALL
from lowerline.lowering.builder.growing import Growing
from lowerline.lowering.expr import integers, reductions, scalars
from lowerline.lowering.expr.nodes import FALSE, MAX_SIZE, Const, Dim, Expr, Var, index_for
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.tensor import Tensor
from lowerline.lowering.expr.traversal import find
from lowerline.support import dtypes
from lowerline.support.dtypes import BOOL, I64, NAMES
from lowerline.support.errors import ModelError

Axes = int | Iterable[int] | None


class Tensors(Control):
    general = False
    """Whether this is the variant that assumes nothing about sizes."""
    equal_sizes = False
    """Whether to assume that dynamic sizes which meet, or share a name, are equal."""
    has_assumed = False

    # Sizes

    def assume(self, condition: Any, what: str, *values: Any) -> bool:
        """Whether the rule may take the usual case for granted. If so, a guard protects it.

        When a guard fails, the model is compiled again with no assumptions.
        """
        if self.knows(condition):
            return True
        if self.general or self.scalar(scalars.literal(condition)) is FALSE:
            return False
        self.has_assumed = True
        hint = "; for such sizes, lower with -p 'convert-onnx-to-linalg{{general=true}}'"
        self.check(condition, f"this IR assumes that {what}{hint}", *values, assumption=True)
        return True

    def assume_equal(self, a: Dim, b: Dim, which: str, *values: Any) -> bool:
        """Code that cannot fall back does not take this for granted: a size of 1 may broadcast."""
        if not self.equal_sizes:
            return self.knows(a == b)
        return self.assume(a == b, f"{which} are equal", *values)

    def size(self, x: Any) -> Dim:
        """A size from an integer that may have been read from a tensor."""
        if type(x) is int and 0 <= x <= MAX_SIZE:
            return x
        if isinstance(x, int):  # which may not even fit an int64
            self.check(abs(x) <= MAX_SIZE, "a size of {} is too large", x)
        x = scalars.literal(self.scalar(scalars.cast(x, I64)))
        self.check(x >= 0, "a size cannot be negative, as {} is", x)
        if x.is_data or isinstance(x, Const):
            self.check(x <= MAX_SIZE, "a size of {} is too large", x)
        return self.resolve(scalars.clamp(x, 0, MAX_SIZE) if x.is_data else x)

    def same(self, a: Dim, b: Dim, message: str, *values: Any) -> Dim:
        """Check that two sizes are equal, and give the simpler."""
        self.check(a == b, message, *values)
        return self.resolve(b if isinstance(b, int) else a)

    def broadcast_shapes(self, *shapes: Sequence[Dim]) -> tuple[Dim, ...]:
        result: list[Any] = [1] * max(map(len, shapes), default=0)
        message = f"cannot broadcast {' with '.join(['{}'] * len(shapes))}"
        for shape in shapes:
            for axis, size in enumerate(shape, len(result) - len(shape)):
                size, other = self.resolve(size), self.resolve(result[axis])
                if size == 1 or other == 1:
                    result[axis] = size if other == 1 else other
                elif self.assume_equal(size, other, "the sizes {} and {}", other, size):
                    result[axis] = size if isinstance(size, int) else other
                else:
                    self.check((size == other) | (size == 1) | (other == 1), message, *shapes)
                    either = scalars.select(other == 1, size, other)
                    result[axis] = size if isinstance(size, int) else either
        return tuple(map(self.resolve, result))

    def broadcast_indices(
        self, shape: Sequence[Dim], indices: Sequence[Expr], full: Sequence[Dim]
    ) -> list[Any]:
        """Where an operand of `shape` is read for the element at `indices` of the `full` shape."""
        skipped = len(full) - len(shape)
        return [
            0
            if size == 1
            else index
            if self.knows(size == whole)
            else index * scalars.cast(size != 1, I64)
            for size, index, whole in zip(shape, indices[skipped:], full[skipped:])
        ]

    # Formulas

    def compute(
        self, shape: Sequence[Any], element: Callable[..., Any], dtype: np.dtype | None = None
    ) -> Tensor:
        """The tensor whose element at `i, j, ...` is `element(i, j, ...)`, cast to `dtype`."""
        axes = [Var(self.size(size)) for size in shape]
        body = scalars.literal(element(*map(index_for, axes)), dtype)
        return self.define(axes, scalars.convert(body, dtype or body.dtype))

    def fold(self, combiner: str, extents: Sequence[Any], term: Callable[..., Any]) -> Expr:
        """Inside a formula: the add, mul, max or min of `term(k, ...)` over a box of indices.

        A sum of products of two loads is a contraction, which every backend runs at full speed.
        """
        loops = [Var(self.resolve(extent)) for extent in extents]
        return reductions.reduce(Op(combiner), loops, scalars.literal(term(*map(index_for, loops))))

    def iterate(self, count: Any, start: Any, step: Callable[[Expr], Any]) -> Expr:
        """Inside a formula: `step(step(... start))`, `count` times, as a walk down a tree is.

        All three are int64. Neighbouring elements with the same `count` take their steps together.
        """

        def checked(x: Any) -> Expr:
            if (x := scalars.literal(x)).dtype != dtypes.I64 or find(x, reductions.Reduce):
                raise ModelError("iterate takes int64 scalars, and no fold")
            return x

        return reductions.iteration(checked(count), checked(start), lambda x: checked(step(x)))

    def map(self, function: Callable[..., Any], *operands: Any) -> Tensor:
        """Apply a function of scalars to broadcast tensors. Other operands reach it unchanged."""
        shape = self.broadcast_shapes(*(x.shape for x in operands if isinstance(x, Tensor)))

        def element(*indices: Expr) -> Any:
            return function(
                *(
                    x[self.broadcast_indices(x.shape, indices, shape)]
                    if isinstance(x, Tensor)
                    else x
                    for x in operands
                )
            )

        return self.compute(shape, element)

    def full(self, shape: Sequence[Any], value: Any, dtype: np.dtype | None = None) -> Tensor:
        return self.compute(shape, lambda *_: value, dtype)

    def axes(self, x: Tensor, axes: Axes) -> list[int]:
        """Axes counted from the front; all of them for None."""
        given = range(x.rank) if axes is None else [axes] if isinstance(axes, int) else axes
        return [x.axis(axis) for axis in given]

    def reduce(self, combiner: str, x: Tensor, axes: Axes = None, keepdims: bool = False) -> Tensor:
        reduced = sorted(set(self.axes(x, axes)))
        kept = [axis for axis in range(x.rank) if keepdims or axis not in reduced]

        def element(*outer: Expr) -> Expr:
            def term(*inner: Expr) -> Expr:
                at = dict(zip(kept, outer)) | dict(zip(reduced, inner))
                return x[[at[axis] for axis in range(x.rank)]]

            return self.fold(combiner, [x.shape[axis] for axis in reduced], term)

        return self.compute([1 if axis in reduced else x.shape[axis] for axis in kept], element)

    def sum(self, x: Tensor, axes: Axes = None, keepdims: bool = False) -> Tensor:
        return self.reduce("add", x, axes, keepdims)

    def max(self, x: Tensor, axes: Axes = None, keepdims: bool = False) -> Tensor:
        return self.reduce("max", x, axes, keepdims)

    def min(self, x: Tensor, axes: Axes = None, keepdims: bool = False) -> Tensor:
        return self.reduce("min", x, axes, keepdims)

    def mean(self, x: Tensor, axes: Axes = None, keepdims: bool = False) -> Tensor:
        """Floats are summed in float64, so that the mean of equal numbers is that number."""
        wide = dtypes.F64 if dtypes.is_float(x.dtype) else dtypes.widened(x.dtype)
        wide = dtypes.C128 if dtypes.is_complex(wide) else wide
        count = integers.product(x.shape[axis] for axis in set(self.axes(x, axes)))
        return (self.sum(x.cast(wide), axes, keepdims) / scalars.cast(count, wide)).cast(x.dtype)

    def check_range(self, indices: Tensor, low: Dim, high: Dim, what: str = "index") -> None:
        """Fail unless `low <= index < high` for every element."""
        if not dtypes.is_integer(indices.dtype):
            raise ModelError(f"an {what} must be an integer, not {NAMES[indices.dtype]}")
        indices = indices.cast(I64)
        most, least = self.max(indices), self.min(indices)  # one reader lets them share a pass
        worst = self.map(lambda a, b: scalars.select(a >= high, a, b), most, least).item()
        inside = (indices.size == 0) | ((low <= worst) & (worst < high))
        self.check(inside, what + " {} is out of range [{}, {}]", worst, low, high - 1)

    # Rearranging

    def reshape(self, x: Tensor, shape: Sequence[Any]) -> Tensor:
        shape = [self.size(size) for size in shape]
        count = integers.product(shape)
        message = "cannot reshape {} ({} elements) to {} ({} elements)"
        self.check(x.size == count, message, x.shape, x.size, shape, count)
        return self.view(x, shape)

    def transpose(self, x: Tensor, order: Sequence[int]) -> Tensor:
        order = self.axes(x, order)
        if sorted(order) != list(range(x.rank)):
            raise ModelError(f"{order} is not a permutation of {x.rank} axes")
        back = np.argsort(order)
        return self.compute([x.shape[axis] for axis in order], lambda *i: x[[i[k] for k in back]])

    def move_axis(self, x: Tensor, source: int, destination: int) -> Tensor:
        order = [axis for axis in range(x.rank) if axis != x.axis(source)]
        order.insert(x.axis(destination), source)
        return self.transpose(x, order)

    def broadcast_to(self, x: Tensor, shape: Sequence[Dim]) -> Tensor:
        full = self.broadcast_shapes(shape, x.shape)
        if len(full) != len(shape):
            self.check(False, "cannot broadcast {} to {}", x.shape, shape)
        for size, wanted in zip(full, shape):
            self.check(size == wanted, "cannot broadcast {} to {}", x.shape, shape)
        return self.compute(shape, lambda *i: x[self.broadcast_indices(x.shape, i, shape)])

    def slice(self, x: Tensor, axis: int, start: Dim, count: Dim, step: Dim = 1) -> Tensor:
        """`count` elements along an axis. They must all lie inside it."""
        axis = x.axis(axis)
        shape = (*x.shape[:axis], count, *x.shape[axis + 1 :])
        return self.compute(shape, lambda *i: x[*i[:axis], start + i[axis] * step, *i[axis + 1 :]])

    def pad(
        self, x: Tensor, before: Sequence[Dim], after: Sequence[Dim], value: Any = None
    ) -> Tensor:
        """Add elements, by default zeros, at both ends of each axis. Negative amounts crop."""
        shape = [a + size + z for a, size, z in zip(before, x.shape, after, strict=True)]
        return self.compute(shape, lambda *i: x.get([k - a for k, a in zip(i, before)], value))

    def update(self, target: Tensor, piece: Tensor, offsets: Sequence[Dim]) -> Tensor:
        """`target` with `piece` written at `offsets`: in place, if `target` is not used again."""
        if piece.dtype != target.dtype or piece.rank != target.rank:
            raise ModelError(f"cannot write {piece} into {target}")
        for offset, size, whole in zip(offsets, piece.shape, target.shape, strict=True):
            fits = (offset >= 0) & (offset + size <= whole)
            self.check(fits, "{} does not fit in {} at {}", piece.shape, target.shape, offsets)
        return self.insert(target, piece, offsets)

    def concat(self, pieces: Sequence[Tensor], axis: int) -> Tensor:
        first, axis = pieces[0], pieces[0].axis(axis)
        shape = list(first.shape)
        for piece in pieces[1:]:
            if piece.dtype != first.dtype or piece.rank != first.rank:
                raise ModelError(f"cannot concatenate {first} and {piece}")
            message = f"cannot concatenate {{}} and {{}} along axis {axis}"
            for k in (k for k in range(first.rank) if k != axis):
                shape[k] = self.same(shape[k], piece.shape[k], message, first.shape, piece.shape)
        lengths = (piece.shape[axis] for piece in pieces)
        *offsets, shape[axis] = accumulate(
            lengths, lambda total, more: self.scalar(scalars.literal(total + more)), initial=0
        )
        if len(full := [piece for piece in pieces if piece.shape[axis] != 0]) == 1:
            return full[0]
        if isinstance(first, Growing) and first.can_extend(axis):
            return first.extended(pieces[1:])
        if any(piece.wide is not None for piece in pieces):
            return self.moved(lambda *each: self.concat(each, axis), *pieces)
        if all(piece.array is not None for piece in pieces):
            return self.constant(np.concatenate([piece.array for piece in pieces], axis))  # type: ignore
        count = integers.product(shape)
        if isinstance(count, int) and 0 < count <= SMALL and first.dtype in (I64, dtypes.I32):
            parts = [np.array(x.items(), object).reshape(x.shape) for x in full]  # type: ignore
            return self.constant(np.concatenate(parts, axis).tolist(), first.dtype)
        result = self.empty([self.resolve(size) for size in shape], first.dtype)
        for piece, offset in zip(pieces, offsets):
            result = self.insert(result, piece, [offset * (k == axis) for k in range(first.rank)])
        return result

    # What is not a formula

    def argsort(self, x: Tensor, descending: bool = False, count: Dim | None = None) -> Tensor:
        """The first `count` positions that sort the last axis. Stable; NaN is the largest."""
        keys = self.map(lambda v: ~_ordered(v) if descending else _ordered(v), x)
        rows = self.view(keys, [integers.product(x.shape[:-1]), x.shape[-1]])
        count = x.shape[-1] if count is None else count
        self.check(count <= x.shape[-1], "cannot take {} of {} elements", count, x.shape[-1])
        order = self.structured(ll.SortOp, [rows, self.empty([rows.shape[0], count], I64)], {})
        return self.view(order, [*x.shape[:-1], count])

    def scan(self, combiner: str, x: Tensor, axis: int) -> Tensor:
        """The running add, mul, max, min or logaddexp along an axis, each element included."""
        axis = x.axis(axis)
        shape = [integers.product(part) for part in (x.shape[:axis], x.shape[axis + 1 :])]
        source = self.view(_combinable(x, combiner), [shape[0], x.shape[axis], shape[1]])
        operands = [source, self.empty(source.shape, source.dtype)]
        result = self.structured(ll.ScanOp, operands, {"kind": combiner})
        return _restored(self.view(result, x.shape), combiner, x.dtype)

    def nonzero(self, mask: Tensor) -> Tensor:
        """The row-major positions of the booleans that are true."""
        flat = self.view(mask, [mask.size])
        count = scalars.clamp(self.sum(flat.cast(I64)).item(), 0, MAX_SIZE)
        return self.structured(ll.NonZeroOp, [flat, self.empty([self.size(count)], I64)], {})

    def scatter(
        self, target: Tensor, rows: Tensor, updates: Tensor, combiner: str = "replace"
    ) -> Tensor:
        """`target[rows[i]] = combine(target[rows[i]], updates[i])` for each `i`, in order.

        The combiner is replace, add, mul, max or min. Rows outside the target are skipped.
        """
        if combiner == "replace" and (target.wide is not None or updates.wide is not None):
            return self.moved(lambda x, new: self.scatter(x, rows, new), target, updates)
        width = integers.product(target.shape[1:])
        operands = [
            rows.cast(I64),
            self.reshape(_combinable(updates, combiner), [rows.shape[0], width]),
            self.view(_combinable(target, combiner), [target.shape[0], width]),
        ]
        result = self.structured(ll.ScatterOp, operands, {"kind": combiner})
        return _restored(self.view(result, target.shape), combiner, target.dtype)


def _ordered(x: Any) -> Any:
    """A signed integer that orders as the number does."""
    if x.dtype == dtypes.STRING:
        raise ModelError("strings cannot be sorted")
    if dtypes.is_complex(x.dtype):
        raise ModelError("complex numbers cannot be sorted")
    x = x.cast(dtypes.I8 if x.dtype == BOOL else dtypes.widened(x.dtype))
    signed = np.dtype(f"i{x.dtype.itemsize}")
    low, high = dtypes.integer_range(signed)
    if x.dtype.kind != "f":
        return x if x.dtype == signed else x.bitcast(signed) ^ low
    bits = x.bitcast(signed)
    return scalars.select(x.isnan(), high, scalars.select(bits < 0, -(bits & high), bits))


def _combinable(x: Tensor, combiner: str) -> Tensor:
    """Scans and scatters combine plain floats and signed integers only."""
    if combiner == "replace":
        return x
    if x.dtype == dtypes.STRING or (combiner == "logaddexp" and not dtypes.is_float(x.dtype)):
        raise ModelError(f"there is no {combiner} of {NAMES[x.dtype]}")
    flips = dtypes.is_unsigned(x.dtype) and combiner in ("max", "min")
    return _ordered(x) if flips else x.cast(I64 if x.dtype == BOOL else dtypes.widened(x.dtype))


def _restored(x: Tensor, combiner: str, dtype: np.dtype) -> Tensor:
    if dtypes.is_unsigned(dtype) and combiner in ("max", "min"):
        x = x ^ dtypes.integer_range(x.dtype)[0]
    return x.cast(dtype)
