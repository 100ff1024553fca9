"""Chooses the order of each intermediate tensor's axes in memory."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue

from lowerline.dialects.fused import FusedOp
from lowerline.lowering.builder import Dim, Expr, Tensor
from lowerline.lowering.cpu.narrowing import with_narrow_weights
from lowerline.lowering.expr import traversal
from lowerline.lowering.expr.access import is_one_to_one, load_stride
from lowerline.lowering.expr.attention import Attention
from lowerline.lowering.expr.nodes import TRUE, Var, index_for
from lowerline.lowering.expr.operands import contraction_in, is_weights, stored_element
from lowerline.lowering.expr.reductions import Reduce
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.expr.traversal import find
from lowerline.lowering.rewriting.rebuilder import Rebuilder, RebuildPass


class _Layouts(Rebuilder):
    def __init__(self, function: func.FuncOp) -> None:
        super().__init__(function, fuses=True)
        self.stored: dict[Tensor, tuple[Tensor, Sequence[int]]] = {}
        """For a tensor in another order: how it is in memory, and which axis is where."""

    def tensor(self, old: SSAValue, axes: Sequence[Var], body: Expr) -> Tensor:
        order = _for_product(axes, body := with_narrow_weights(self.b, axes, body))
        if order is None and (sampled := _sampled(axes, body)):
            load, channel = sampled
            body = traversal.replace(body, {load: self._channels_last(load, axes[channel])})
            order = [k for k in range(len(axes)) if k != channel] + [channel]
        if order is None:
            is_free = all(_looks_through(use.operation) for use in old.uses)
            is_heavy = len(find(body, Load)) > 4 or bool(find(body, Reduce))
            order = _as_read(axes, body) if is_free or is_heavy else list(range(len(axes)))
        return self._seen(self.b.define([axes[k] for k in order], body), order)

    def _channels_last(self, load: Load, channel: Expr) -> Expr:
        indices = load.indices
        order = sorted(range(len(indices)), key=lambda k: indices[k] is channel)
        transposed = self.b.transpose(load.tensor, order)
        return transposed.load([indices[k] for k in order], load.mask)

    def _seen(self, stored: Tensor, order: Sequence[int]) -> Tensor:
        """The tensor in its own order, as a view."""
        if list(order) == sorted(order):
            return stored
        axes = [Var(stored.shape[order.index(k)]) for k in range(len(order))]
        view = self.lazy(axes, stored.load([index_for(axes[k]) for k in order]))
        self.stored[view] = stored, order
        return view

    def reshape(self, old: SSAValue, x: Tensor, shape: Sequence[Dim]) -> Tensor:
        """Axes that are neighbours in memory merge without a copy, as a convolution's groups do."""
        if x in self.stored:
            stored, order = self.stored[x]
            for k in range(x.rank - 1):
                merged = [*x.shape[:k], x.shape[k] * x.shape[k + 1], *x.shape[k + 2 :]]
                if merged == list(shape) and order.index(k) + 1 == order.index(k + 1):
                    order = [axis - (axis > k) for axis in order if axis != k + 1]
                    return self._seen(self.b.view(stored, [shape[axis] for axis in order]), order)
        return self.b.view(x, shape)

    def insert(self, target: Tensor, piece: Tensor, offsets: Sequence[Dim]) -> Tensor:
        """A concatenation takes the order of its first piece."""
        if target in self.stored:
            stored, order = self.stored[target]
        elif piece in self.stored and target.is_blank:
            order = self.stored[piece][1]
            stored = self.b.empty([target.shape[k] for k in order], target.dtype)
        else:
            return self.b.insert(target, piece, offsets)
        piece = self.b.transpose(piece, order)
        return self._seen(self.b.insert(stored, piece, [offsets[k] for k in order]), order)


def _looks_through(reader: Operation) -> bool:
    names = ("linalg.generic", "tensor.extract", "tensor.dim", "tensor.insert_slice")
    return reader.name in names or isinstance(reader, FusedOp)


def _for_product(axes: Sequence[Var], body: Expr) -> list[int] | None:
    """The columns go last: an axis of one factor alone, of the weights if there are any."""
    for total in find(body, Attention):
        rows = set(total.rows(axes))
        return sorted(range(len(axes)), key=lambda k: axes[k] in total.leaves - rows)
    if (total := contraction_in(body)) is None:
        return None
    options, loops = [], [*axes, *total.loops]
    for factor, other in (total.args, total.args[::-1]):
        if any(index.has_loads for load in find(factor, Load) for index in load.args):
            return None
        if own := [k for k, x in enumerate(axes) if x in factor.leaves - other.leaves]:
            load = stored_element(factor)
            is_plain = load is not None and load.mask is TRUE and is_one_to_one(load, loops)
            options.append((is_weights(factor), is_plain, own[-1]))
    if not options:
        return None
    has_weights, _, column = max(options)
    if len(options) == 1 and not has_weights and any(map(is_weights, total.args)):
        return None  # depthwise, or one filter: there is no row to broadcast
    return [k for k in range(len(axes)) if k != column] + [column]


def _sampled(axes: Sequence[Var], body: Expr) -> tuple[Load, int] | None:
    """A sum over places that tensors give, and an axis that all read at the same places."""
    for load in (x for reduction in find(body, Reduce) for x in find(reduction, Load)):
        if places := [index for index in load.indices if index.has_loads]:
            for k, axis in enumerate(axes):
                is_free = all(axis not in place.leaves for place in places)
                if is_free and axis.high >= 7 and axis in set(load.args) and k:
                    return load, k
    return None


def _as_read(axes: Sequence[Var], body: Expr) -> list[int]:
    """The order of the largest tensor that is read, with the axis last that suits most of them."""
    order = list(range(len(axes)))
    loads = find(body, Load)
    most = max((len(x.leaves.intersection(axes)) for x in loads), default=0)
    loads = [
        x for x in loads if len(x.leaves.intersection(axes)) == most and not x.tensor.is_constant
    ]
    if not loads or any(x.has_loads for load in loads for x in load.args):
        return order
    votes = {k: sum(load_stride(load, axes[k]) == 1 for load in loads) for k in order}
    last = max(order, key=lambda k: (votes[k], k), default=0)
    if not votes.get(last) or axes[last].high < 7:
        return order
    leader = next(load for load in loads if load_stride(load, axes[last]) == 1)
    moving = [k for k in order if k != last and load_stride(leader, axes[k]) > 0]
    ranked = iter(sorted(moving, key=lambda k: -load_stride(leader, axes[k])))
    return [next(ranked) if k in moving else k for k in order if k != last] + [last]


@dataclass(frozen=True)
class AssignLayouts(RebuildPass):
    """Store each tensor with that axis last along which its kernel runs best in vectors.

        %y = conv(%x) : tensor<1x64x56x56xf32>   ->   %y = conv(%x) : tensor<1x56x56x64xf32>

    Readers index it in its new order, so a copy is made only where the old one is needed whole.
    Large float32 weights of few rows are stored in 16 bits, if each of them fits exactly.
    """

    name = "assign-layouts"

    def rebuilder(self, function: func.FuncOp) -> Rebuilder:
        return _Layouts(function)
