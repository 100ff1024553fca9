"""Rules for torch-mlir's scans, scatters and sorts, with the bodies that it gives them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.ir import Operation

from lowerline.dialects.nests import COMBINERS
from lowerline.dialects.scalar import mnemonic
from lowerline.lowering.builder import Expr, Tensor
from lowerline.lowering.upstream.site import Rules, Site
from lowerline.support.dtypes import I64
from lowerline.support.errors import ModelError

RULES = rule = Rules()
_ORDERS = {
    f"arith.{op} {sign}{order}": (order == "ge", (op, sign) == ("cmpi", "u"))
    for op, signs in (("cmpf", "ou"), ("cmpi", "su"))
    for sign in signs
    for order in ("ge", "le")
}
"""Whether a comparison sorts in descending order, and whether it is unsigned."""


def _only_step(op: Any) -> Operation | None:
    """The op that the body yields, if that is all, and it takes the first two arguments."""
    *steps, last = op.body.ops
    is_plain = len(steps) == 1 and tuple(last.operands) == tuple(steps[0].results)
    return steps[0] if is_plain and {*steps[0].operands} == {*op.body.block.args[:2]} else None


def _combiner(op: Any) -> str:
    step = _only_step(op)
    if step is None or (kind := COMBINERS.get(step.name)) not in ("add", "mul", "max", "min"):
        raise ModelError("its body must be one sum, product, maximum or minimum")
    return kind


@rule("tm_tensor.scan")
def _scan(b: Site, op: Any) -> Sequence[Any]:
    if not op.inclusive.value.data or op.last.first_use:
        raise ModelError("it must be inclusive, and nothing may read its accumulator")
    return [b.scan(_combiner(op), b[op.source], op.dimension.value.data), op.accumulator]


@rule("tm_tensor.scatter")
def _scatter(b: Site, op: Any) -> Sequence[Any]:
    updates, indices, target = (b[x] for x in op.operands)
    columns = {axis: k for k, axis in enumerate(op.dimension_map.get_values())}
    window = [*[1] * (target.rank + 1 - updates.rank), *updates.shape[1:]]
    b.check(indices.shape[0] == updates.shape[0], "it needs indices for each of its updates")
    for axis, (size, room) in enumerate(zip(window, target.shape)):
        if axis in columns:
            b.check_range(b.slice(indices, 1, columns[axis], 1), 0, room - size + 1)
        else:
            b.check(size <= room, "{} elements do not fit an axis of {}", size, room)

    def position(n: Expr, *inside: Expr) -> Expr:
        place = [*[0] * (target.rank - len(inside)), *inside]
        for axis, k in columns.items():
            place[axis] = indices[n, k].cast(I64) + place[axis]
        return b.linearize(place, target.shape)

    replaces = [*op.body.block.last_op.operands] == [op.body.block.args[0]]
    combiner = "replace" if replaces else _combiner(op)
    positions = b.compute(updates.shape, position)
    old, rows, new = (b.view(x, [x.size]) for x in (target, positions, updates))
    return [b.view(b.scatter(old, rows, new, combiner), target.shape)]


@rule("tm_tensor.sort")
def _sort(b: Site, op: Any) -> Sequence[Any]:
    step, axis, values = _only_step(op), op.dimension.value.data, [b[x] for x in op.operands]
    if not step or step.operands[0] is not op.body.block.args[0] or mnemonic(step) not in _ORDERS:
        raise ModelError("its body must compare the first operand's elements, by <= or >=")
    (descending, is_unsigned), keys = _ORDERS[mnemonic(step)], values[0]
    if is_unsigned and keys.dtype.kind == "i":
        keys = keys.bitcast(np.dtype(f"u{keys.dtype.itemsize}"))
    others = [k for k in range(keys.rank) if k != axis]
    order = b.argsort(b.transpose(keys, [*others, axis]), descending=descending)

    def in_order(x: Tensor) -> Tensor:
        for size, wanted in zip(x.shape, keys.shape, strict=True):
            b.check(size == wanted, "its operands differ in a size: {} and {}", size, wanted)
        return b.compute(
            x.shape,
            lambda *i: x[*i[:axis], order[*(i[k] for k in others), i[axis]], *i[axis + 1 :]],
        )

    return [*map(in_order, values)]
