"""Ops on variables. The importer gives each the variable's value, and a write gives the new one."""

from collections.abc import Callable
from operator import add, sub
from typing import Any

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.rules.common.arguments import shaped
from lowerline.lowering.rules.common.composing import Type, as_indices, tf
from lowerline.lowering.rules.tf.common import rule
from lowerline.support import dtypes

_INDEX = "the length of an index"


@rule("ReadVariableOp")
def read_variable(b: Builder, x: Tensor, *, dtype: Type | None = None) -> Tensor:
    return x


def _assignment(name: str, combine: Callable[[Tensor, Tensor], Tensor]) -> None:
    @rule(name, f"{name}VariableOp")
    def assign(b: Builder, x: Tensor, value: Tensor, **hints: Any) -> Tensor:
        shaped(b, value, x.shape, "for this variable, the value")
        return combine(x, value)


_assignment("AssignAdd", add)
_assignment("AssignSub", sub)


def _scatter(name: str, combiner: str) -> None:
    @rule(f"Scatter{name}", f"ResourceScatter{name}")
    def scatter(b: Builder, x: Tensor, indices: Tensor, updates: Tensor, **hints: Any) -> Tensor:
        """A scalar serves all rows."""
        b.check(x.rank > 0, "a scalar has no rows")
        indices, shape = as_indices(b, indices), [*indices.shape, *x.shape[1:]]
        b.check_range(indices, 0, x.shape[0])
        updates = updates if updates.rank else b.broadcast_to(updates, shape)
        shaped(b, updates, shape, "for these indices, the values")
        rows, updates = (
            b.view(indices, [indices.size]),
            b.view(updates, [indices.size, *x.shape[1:]]),
        )
        if name != "Div":
            return b.scatter(x, rows, -updates if name == "Sub" else updates, combiner)
        wide = dtypes.F64 if dtypes.is_float(x.dtype) else x.dtype
        divisors = b.scatter(b.full(x.shape, 1, wide), rows, updates.cast(wide), combiner)
        return (x.cast(wide) / divisors).cast(x.dtype)

    def scatter_nd(
        b: Builder, *inputs: Tensor, bad_indices_policy: str = "", **hints: bool
    ) -> Tensor:
        return tf(b, f"TensorScatter{name}", *inputs, bad_indices_policy=bad_indices_policy)

    if combiner != "mul":
        rule(f"ScatterNd{name}", f"ResourceScatterNd{name}", specializes=_INDEX)(scatter_nd)


_COMBINERS = {"Update": "replace", "Sub": "add", "Div": "mul"}
for _name in ("Update", "Add", "Sub", "Mul", "Div", "Max", "Min"):
    _scatter(_name, _COMBINERS.get(_name, _name.lower()))


@rule("StridedSliceAssign", "ResourceStridedSliceAssign", specializes="the number of sliced axes")
def strided_assign(b: Builder, *inputs: Tensor, **masks: int) -> Tensor:
    return tf(b, "TensorStridedSliceUpdate", *inputs, **masks)
