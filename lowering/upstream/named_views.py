"""Writes a formula that only moves elements as upstream's op for that.

Each function gives None if the formula is not of its kind.
"""

import math
from collections.abc import Sequence

from xdsl.dialects import linalg, tensor
from xdsl.dialects.builtin import ArrayAttr, DenseArrayBase, i64
from xdsl.ir import Attribute, SSAValue

import lowerline.dialects.upstream.tensor  # noqa: F401  (which corrects xDSL's ops)
from lowerline.dialects.upstream.linalg import BroadcastOp, TransposeOp
from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.builder.emitter import segments
from lowerline.lowering.expr import integers, scalars
from lowerline.lowering.expr.nodes import TRUE, Var, as_index, index_for
from lowerline.lowering.expr.scalars import Select
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.expr.traversal import conjuncts
from lowerline.support.attributes import to_attribute
from lowerline.support.types import INDEX, shape_of, static_sizes


def extents(loops: Sequence[Var]) -> list[Dim]:
    return [loop.extent for loop in loops]


def _is_uniform(x: Expr, axes: Sequence[Var]) -> bool:
    return not x.has_loads and x.leaves.isdisjoint(axes)


def _static(sizes: Sequence[Dim]) -> Attribute:
    return DenseArrayBase.from_list(i64, static_sizes(sizes))


def filled(b: Builder, axes: Sequence[Var], body: Expr) -> Tensor | None:
    if not _is_uniform(body, axes):
        return None
    fill = linalg.ops.FillOp([b.element(body)], [b.allocated(extents(axes), body.dtype)])
    return Tensor(b, body.dtype, extents(axes), b.add(fill).results[0])


def rearranged(b: Builder, axes: Sequence[Var], body: Expr) -> Tensor | None:
    """All of a tensor: reshaped, then transposed, then broadcast, as far as each is needed."""
    if not isinstance(body, Load) or (order := _axes_in_memory(axes, body)) is None:
        return None
    shape = extents(axes)
    x, kept = b.view(body.tensor, [shape[k] for k in order]), sorted(order)
    if order != kept:
        x = _transposed(b, x, [*map(order.index, kept)])
    added = [k for k in range(len(axes)) if k not in kept]
    if all(shape[k] == 1 for k in added):
        return b.view(x, shape)
    broadcast = BroadcastOp.of(b.shaped(x, x.shape), b.allocated(shape, x.dtype), added)
    return Tensor(b, x.dtype, shape, b.add(broadcast).results[0])


def _axes_in_memory(axes: Sequence[Var], load: Load) -> list[int] | None:
    """The axes that run through the loaded tensor, from the slowest to the fastest."""
    order: list[list[int]] = []
    for index, size in zip(load.indices, load.tensor.shape):
        strides = {k: integers.stride(index, x) for k, x in enumerate(axes) if x in index.leaves}
        if any(stride is None for stride in strides.values()):
            return None
        order.append(sorted(strides, key=lambda k: -as_index(strides[k]).high))
        digits = [axes[k] for k in order[-1]]
        if integers.linearize(digits, extents(digits)) is not index:
            return None
        if integers.product(extents(digits)) != size:
            return None
    flat = [k for each in order for k in each]
    units = [k for k, axis in enumerate(axes) if axis.extent == 1]
    if load.mask is not TRUE or len(set(flat)) < len(flat):
        return None
    if len(flat) + len(units) == len(axes) == len(order) and order.count([]) == len(units):
        return [each[0] if each else units.pop(0) for each in order]  # no rank changes
    return flat


def _transposed(b: Builder, x: Tensor, permutation: Sequence[int]) -> Tensor:
    if x.is_constant:
        return b.transpose(x, permutation)
    shape = [x.shape[axis] for axis in permutation]
    transpose = TransposeOp.of(b.shaped(x, x.shape), b.allocated(shape, x.dtype), permutation)
    return Tensor(b, x.dtype, shape, b.add(transpose).results[0])


def padded(b: Builder, axes: Sequence[Var], body: Expr) -> Tensor | None:
    load, value = body.args[1:] if isinstance(body, Select) else (body, None)
    if not isinstance(load, Load) or load.mask is TRUE or len(load.indices) != len(axes):
        return None
    if value is not None and (body.args[0] is not load.mask or not _is_uniform(value, axes)):
        return None
    x, shape = load.tensor, extents(axes)
    low = [index_for(axis) - index for axis, index in zip(axes, load.indices)]
    high = [as_index(whole) - size - before for whole, size, before in zip(shape, x.shape, low)]
    if not all(_is_uniform(amount, axes) and b.knows(amount >= 0) for amount in (*low, *high)):
        return None
    inside = x.get(load.indices)
    if not isinstance(inside, Load) or {*conjuncts(inside.mask)} != {*conjuncts(load.mask)}:
        return None
    margins = [[*map(b.resolve, amounts)] for amounts in (low, high)]
    dynamic = [b.dynamic_sizes(amounts) for amounts in margins]
    operands = [b.shaped(x, x.shape), *dynamic[0], *dynamic[1]]
    element = b.element(scalars.zero(x.dtype) if value is None else value)
    with b.inside(b.new_scope([INDEX] * x.rank)) as scope:
        b.create(tensor.YieldOp, [element])
    properties = dict(zip(("static_low", "static_high"), map(_static, margins)))
    properties |= segments(1, *map(len, dynamic))
    sizes = [sum(p) if all(isinstance(n, int) for n in p) else None for p in zip(x.shape, *margins)]
    pad = b.create(tensor.PadOp, operands, [b.type_for(x.dtype, sizes)], properties, [scope.block])
    return _of_shape(b, x, shape, pad.results[0])


def _of_shape(b: Builder, like: Tensor, shape: Sequence[Dim], value: SSAValue) -> Tensor:
    """Upstream computes a result's type from its operands', so it may leave known sizes open."""
    return Tensor(b, like.dtype, shape, b.shaped(Tensor(b, like.dtype, shape, value), shape))


def sliced(b: Builder, axes: Sequence[Var], body: Expr) -> Tensor | None:
    if not isinstance(body, Load) or body.mask is not TRUE:
        return None
    x, pending = body.tensor, [axis for axis in axes if axis.extent != 1]
    offsets, sizes, strides = [], [], []
    for index in body.indices:
        axis = pending.pop(0) if pending and pending[0] in index.leaves else Var(1)
        stride, offset = integers.coefficient(index, axis)
        stride = b.resolve(stride) if axis in index.leaves else 1
        if not isinstance(stride, int) or stride < 1 or not _is_uniform(offset, axes):
            return None
        offsets.append(b.resolve(offset))
        sizes.append(axis.extent)
        strides.append(stride)
    if pending:
        return None
    dynamic, properties = b.window(offsets, sizes, 1)
    properties["static_strides"] = _static(strides)
    type = b.type_for(x.dtype, sizes)
    piece = b.result(tensor.ExtractSliceOp, [x.value, *dynamic], type, properties)
    return b.view(Tensor(b, x.dtype, sizes, piece), extents(axes))


def reassociation(source: Sequence[Dim], target: Sequence[Dim]) -> list[list[list[int]]] | None:
    """The axes of each shape, in as many groups as can be whose sizes are known to be equal."""
    is_evident = integers.product(source) == integers.product(target)
    if not source or not target:
        return [[], []] if is_evident else None
    cuts = [(0, 0)]
    for i in range(1, len(source)) if is_evident and all(n != 0 for n in source) else ():
        size = integers.product(source[:i])
        later = range(cuts[-1][1] + 1, len(target))
        cuts += [(i, j) for j in later if integers.product(target[:j]) == size][:1]
    ends = zip(*cuts, (len(source), len(target)))
    return [[[*range(*pair)] for pair in zip(each, each[1:])] for each in ends]


def reshaped(
    b: Builder, x: Tensor, shape: Sequence[Dim], groups: Sequence[list[list[int]]]
) -> SSAValue:
    """A `collapse_shape` of the first groups, then an `expand_shape` into the second ones."""
    value, (merged, split) = b.shaped(x, x.shape), groups
    if len(merged) < x.rank:
        sizes = _group_sizes(shape_of(value.type), merged)
        properties = {"reassociation": _grouping(merged)}
        value = b.result(tensor.CollapseShapeOp, [value], b.type_for(x.dtype, sizes), properties)
    if len(split) < len(shape):
        value = b.shaped(Tensor(b, x.dtype, (), value), _group_sizes(shape, split))
        properties = {"reassociation": _grouping(split), "static_output_shape": _static(shape)}
        operands = [value, *b.dynamic_sizes(shape)]
        value = b.result(tensor.ExpandShapeOp, operands, b.type_for(x.dtype, shape), properties)
    return _of_shape(b, x, shape, value).value


def _group_sizes(shape: Sequence[object], groups: Sequence[Sequence[int]]) -> list[int | None]:
    parts = ([shape[axis] for axis in group] for group in groups)
    return [math.prod(x) if all(isinstance(n, int) for n in x) else None for x in parts]  # pyright: ignore


def _grouping(groups: Sequence[Sequence[int]]) -> Attribute:
    return ArrayAttr(ArrayAttr(map(to_attribute, group)) for group in groups)
