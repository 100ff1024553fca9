"""Constants that are derived from a kernel's weights, for each of its calls."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Region

from lowerline.interp.execute import interpreter
from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.builder.core import is_constant_formula, is_worth_folding
from lowerline.lowering.cpu.kernels.signature import Parameter
from lowerline.lowering.expr.nodes import Opaque, Var
from lowerline.lowering.expr.tensor import Load, Owner, map_loads
from lowerline.lowering.expr.traversal import find, substitute
from lowerline.support.dtypes import storage
from lowerline.support.objects import Objects

Arrays = dict[Tensor, np.ndarray]
"""The contents of a kernel's constants, in one call."""


class Derived(Parameter):
    """`compute(*arrays)`, of the arrays that its `sources` have in a call."""

    def __init__(
        self,
        b: Owner,
        dtype: np.dtype,
        shape: Sequence[int],
        sources: Sequence[Tensor],
        compute: Callable[..., np.ndarray],
    ) -> None:
        super().__init__(b, dtype, shape, is_constant=True)
        self.sources, self.compute = sources, compute

    def roots(self) -> list[Tensor]:
        """The parameters that it comes from."""
        return [y for x in self.sources for y in (x.roots() if isinstance(x, Derived) else [x])]


def contents(x: Tensor, arrays: Arrays) -> np.ndarray:
    """Of a constant, given those of the kernel's parameters. `arrays` gains it."""
    if x not in arrays and isinstance(x, Derived):
        arrays[x] = x.compute(*(contents(source, arrays) for source in x.sources))
    return arrays[x]


def derived_constant(axes: Sequence[Var], element: Expr) -> Tensor | None:
    """The formula as a constant, if it can be one and that pays.

    A run-time scalar may choose along the constants' axes, as the index of an expert does. The
    constant then has a first axis for all of its values.
    """
    loads = find(element, Load)
    choices = {x: Var(x.high + 1) for x in element.leaves if _is_choice(x, loads)}
    if len(choices) > 1 or not loads:
        return None
    every, element = [*choices.values(), *axes], substitute(element, choices)
    if not is_constant_formula(every, element) or not is_worth_folding(every, element):
        return None
    whole = derived_formula(every, element)
    if not choices:
        return whole
    chosen = Parameter(whole.builder, whole.dtype, whole.shape[1:], is_constant=True)
    chosen.formula = axes, whole.load([*choices, *axes])
    return chosen


def _is_choice(x: Expr, loads: Sequence[Load]) -> bool:
    """Whether it is only ever an index by itself, and can take just the values that fit."""
    places = [
        (index, size)
        for load in loads
        for index, size in zip(load.indices, load.tensor.shape)
        if x in index.leaves
    ]
    fits = (index is x and isinstance(n, int) and 0 == x.low < x.high < n for index, n in places)
    return isinstance(x, Opaque) and bool(places) and all(fits)


def derived_formula(axes: Sequence[Var], element: Expr) -> Derived:
    """The interpreter evaluates it. It is planned only once, and often gives just a view."""
    sources = list(dict.fromkeys(load.tensor for load in find(element, Load)))

    @cache
    def function() -> Callable[[Sequence[np.ndarray], Objects], Sequence[np.ndarray]]:
        b = Builder(block := Block())
        given: Mapping[Tensor, Tensor] = {
            x: b.wrap(block.insert_arg(b.type_for(x.dtype, x.shape), k), x.dtype)
            for k, x in enumerate(sources)
        }
        result = b.define(
            axes, map_loads(element, lambda x: given[x.tensor].load(x.indices, x.mask))
        )
        b.create(func.ReturnOp, [result.value])
        ModuleOp(
            [op := func.FuncOp("derive", (block.arg_types, [result.value.type]), Region(block))]
        )
        return interpreter(op)

    def compute(*arrays: np.ndarray) -> np.ndarray:
        (result,) = function()([x.view(storage(x.dtype)) for x in arrays], Objects())
        return result.view(element.dtype)

    shape = [int(axis.extent) for axis in axes]
    return Derived(sources[0].builder, element.dtype, shape, sources, compute)
