"""The builder's primitives: everything that the later stages have to know how to run."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from xdsl.dialects import tensor
from xdsl.ir import Block, Operation, SSAValue

from lowerline.dialects import ll
from lowerline.interp.execute import evaluate
from lowerline.interp.host import strings
from lowerline.lowering.builder.decoded import Decoded, is_decoding
from lowerline.lowering.builder.formulas import write_fused, write_generic
from lowerline.lowering.builder.storage import Storage
from lowerline.lowering.expr import integers, scalars, traversal
from lowerline.lowering.expr.attention import Attention
from lowerline.lowering.expr.nodes import TRUE, Const, Dim, Expr, Var, as_dim, as_index, index_for
from lowerline.lowering.expr.reductions import Iteration, Reduce
from lowerline.lowering.expr.tensor import Load, Tensor
from lowerline.lowering.expr.traversal import find, substitute, transform, walk
from lowerline.support import dtypes
from lowerline.support.arrays import ArrayData
from lowerline.support.attributes import to_attribute
from lowerline.support.dtypes import I64, NAMES, STRING, storage

SMALL = 32
"""Tensors up to this size can be held as arrays of scalars."""
_FOLDED_FREELY = 1 << 16  # larger constants are made only from constants of about their size


class Core(Storage):
    def __init__(self, block: Block, *, buffers: bool = False, fuses: bool = False) -> None:
        super().__init__(block, buffers=buffers)
        self.fuses = fuses
        """Whether a reduction stays in one op with the formula that uses it."""

    # Tensors from nothing

    def constant(
        self, data: Any, dtype: np.dtype | None = None, *, name: str | None = None
    ) -> Tensor:
        """A tensor from a numpy array, or from nested lists of numbers, sizes or other scalars."""
        if not isinstance(data, np.ndarray):
            items = np.array(data, object)
            if any(isinstance(item, Expr) for item in items.flat):
                return self._from_scalars(items, dtype)
            default = {"f": dtypes.F32, "U": STRING}.get(np.array(data).dtype.kind)
            keeps = isinstance(data, np.generic) and default is not STRING
            data = np.array(data, dtype or (None if keeps else default if items.size else I64))
        array = data if dtype is None else data.astype(dtype, copy=False)

        def emit() -> SSAValue:
            if array.dtype == STRING:
                return self.host(strings, [], [(STRING, array.shape)], value=array)[0].value
            properties = {"value": ArrayData(array.view(storage(array.dtype)))}
            type = self.type_for(array.dtype, array.shape)
            (value,) = self.create(ll.ConstantOp, (), [type], properties).results
            value._name = name  # it was another value's, so it needs no check
            return value

        made = Tensor(self, array.dtype, array.shape, emit, self.scopes[0], array)
        made.name = name
        return made

    def _from_scalars(self, items: np.ndarray, dtype: np.dtype | None) -> Tensor:
        dtype = dtype or next(item.dtype for item in items.flat if isinstance(item, Expr))
        flat = [self.scalar(scalars.cast(scalars.literal(x, dtype), dtype)) for x in items.flat]
        flat = [scalars.rounded(scalars.literal(item, dtype)) for item in flat]
        if len(numbers := [x.number for x in flat if isinstance(x, Const)]) == len(flat):
            return self.constant(np.array(numbers, dtype).reshape(items.shape))
        self.check_sums(flat)

        def emit() -> SSAValue:
            type = self.type_for(dtype, items.shape)
            return self.create(tensor.FromElementsOp, [*map(self.element, flat)], [type]).results[0]

        made = Tensor(self, dtype, items.shape, emit, self.scopes[max(map(self.depth, flat))])
        made.elements = np.fromiter(flat, object, len(flat)).reshape(items.shape)
        return made

    # Scalars from tensors

    def scalar(self, x: Expr) -> Any:
        if not x.has_loads:
            return self.resolve(self.shallow(x))
        x = self.define((), x).load(()) if find(x, Iteration) else self._outline_reductions(x, ())
        pins = {}
        for load in find(x, Load):
            known = next((s.emitted for s in self.scopes if ("pin", load) in s.emitted), None)
            if known is None:
                known = self.scopes[-1].emitted
                known["pin", load] = self.pin(load)
            pins[load] = known["pin", load]
        return self.resolve(self.shallow(traversal.replace(x, pins)))

    # Tensors from formulas

    def define(self, axes: Sequence[Var], body: Expr) -> Tensor:
        """The tensor whose element at `axes` is `body`. Constants are folded at once."""
        shape, dtype = [axis.extent for axis in axes], body.dtype
        size = math.prod(shape) if all(isinstance(n, int) for n in shape) else None
        self.check_shape(shape)
        if size == 0:
            return self.constant(np.empty(shape, dtype))
        sources = [load.tensor for load in find(body, Load)]
        if isinstance(size, int) and size <= SMALL and _are_known(sources):
            if (small := self._elementwise(axes, body, size)) is not None:
                return small if small.array is None else self._from_weights(small.array, sources)
        if isinstance(body, Const) and size is not None:
            return self.constant(
                np.broadcast_to(np.asarray(body.number, dtype), [*map(int, shape)])
            )
        if isinstance(body, Load) and _is_copy(axes, body):
            return body.tensor
        if not self.fuses and (outlined := self._outline_reductions(body, axes, True)) is not body:
            return self.define(axes, outlined)
        if not is_constant_formula(axes, body):
            return self._written(axes, body)
        if isinstance(size, int) and size > SMALL and is_decoding([*map(int, shape)], body):
            return Decoded(self, (axes, body), lambda: self.folded(axes, body))
        return self.folded(axes, body)

    def folded(self, axes: Sequence[Var], body: Expr) -> Tensor:
        """A formula of constants as a constant, unless that would be far larger than they are."""
        if not is_worth_folding(axes, body):
            return self._written(axes, body)
        result = self._written(axes, self._outline_reductions(body, axes, True), is_folded=True)
        return self._folded(result, [load.tensor for load in find(body, Load)])

    def _written(self, axes: Sequence[Var], body: Expr, is_folded: bool = False) -> Tensor:
        """One that `is_folded` is for the interpreter to evaluate at once."""
        shape = [axis.extent for axis in axes]
        write = write_fused if self.fuses and not is_folded else write_generic
        (result,) = write(self, axes, body, self.allocated(shape, body.dtype)).results
        return Tensor(self, body.dtype, shape, result)

    def _elementwise(self, axes: Sequence[Var], body: Expr, size: int) -> Tensor | None:
        """Evaluate each element as a scalar: this is how shape computations leave no tensors."""
        totals = find(body, Reduce)
        loops = [loop for total in totals for loop in total.loops]
        work = math.prod(loop.extent for loop in loops)
        if not isinstance(work, int) or work * size * len(walk([body])) > 32 * SMALL:
            return None
        if body.dtype == STRING or any(isinstance(x, Attention) for x in totals):
            return None
        body = (
            transform(body, lambda x: x.unrolled() if isinstance(x, Reduce) else x)
            if loops
            else body
        )
        shape = [int(axis.extent) for axis in axes]
        items = [substitute(body, dict(zip(axes, index))) for index in np.ndindex(*shape)]
        if any(item.has_loads for item in items):
            return None
        return self._from_scalars(np.fromiter(items, object, size).reshape(shape), body.dtype)

    def _folded(self, result: Tensor, sources: Sequence[Tensor]) -> Tensor:
        if not all(isinstance(size, int) for size in result.shape):
            return result
        if any(x.array is None for x in sources) or any(
            x.dtype == STRING for x in (result, *sources)
        ):
            return result
        return self._from_weights(evaluate(result.value).view(result.dtype), sources)

    def _from_weights(self, array: np.ndarray, sources: Sequence[Tensor]) -> Tensor:
        """A constant that was folded from others takes the name of the largest."""
        named = [x for x in sources if x.name and x.is_constant]
        largest = max(named, key=lambda x: int(x.size), default=None)
        return self.constant(array, name=None if largest is None else largest.name)

    def _outline_reductions(self, body: Expr, axes: Sequence[Var], but_root: bool = False) -> Expr:
        """Give each reduction a tensor of its own, over just the axes that it depends on."""
        if but_root and isinstance(body, Reduce):
            if all(axis in body.leaves or axis.extent == 1 for axis in axes):
                loops = (*axes, *body.loops)
                return body.rebuilt([self._outline_reductions(x, loops) for x in body.args])
        if not find(body, Reduce):
            return body
        loads: dict[Expr, Expr] = {}
        inner = set(walk(x for part in find(body, Reduce) for x in part.args))
        for part in find(body, Reduce):
            if part not in inner:
                own = [axis for axis in axes if axis in part.leaves]
                loads[part] = self.define(own, part).load(own)
        body = traversal.replace(body, loads)
        return self._outline_reductions(body, axes) if inner and find(body, Reduce) else body

    # Other tensor ops

    def view(self, x: Tensor, shape: Sequence[Dim]) -> Tensor:
        """Reshape, where the sizes are known to agree."""
        shape = tuple(self.resolve(size) for size in shape)
        if shape == x.shape:
            return x
        self.check_shape(shape)
        if all(isinstance(size, int) for size in shape):
            # Sizes that became known after a rule's check may show that it is bound to fail.
            if isinstance(x.size, int):
                self.check(x.size == math.prod(shape), "cannot reshape {} to {}", x.shape, shape)
            if isinstance(x, Decoded):
                axes = [Var(size) for size in shape]
                position = integers.linearize(map(index_for, axes), shape)
                return self.define(axes, x.load(integers.delinearize(position, x.shape)))
            if x.array is not None:
                return self.constant(x.array.reshape(shape), name=x.name)  # pyright: ignore
            if x.elements is not None:
                return self._from_scalars(x.elements.reshape(shape), x.dtype)  # pyright: ignore

        base = x.root

        def emit() -> SSAValue:
            if self.buffers:
                return self.reinterpreted(base.value, x.dtype, shape)
            source, type = base.value, self.type_for(x.dtype, shape)
            sizes = self.constant([as_index(size) for size in shape], I64).value
            return self.create(tensor.ReshapeOp, [source, sizes], [type]).results[0]

        made = Tensor(self, x.dtype, shape, emit)
        made.base = base
        return made

    def insert(self, target: Tensor, piece: Tensor, offsets: Sequence[Dim]) -> Tensor:
        """`Builder.update`, where the piece is known to fit."""
        offsets, sizes = [as_dim(offset) for offset in offsets], piece.shape
        if any(size == 0 for size in (*sizes, *target.shape)):
            return target
        dynamic, properties = self.window(offsets, sizes, 2)
        operands = [self.shaped(piece, sizes), target.value, *dynamic]
        op = self.create(tensor.InsertSliceOp, operands, [target.value.type], properties)
        return Tensor(self, target.dtype, target.shape, op.results[0])

    def structured(
        self, op_class: type[Operation], operands: Sequence[Tensor], properties: Mapping[str, Any]
    ) -> Tensor:
        """An `ll.StructuredOp`, whose result is like its last operand."""
        values, target = [x.value for x in operands], operands[-1]
        attributes = {key: to_attribute(item) for key, item in properties.items()}
        op = self.create(op_class, values, [] if self.buffers else [values[-1].type], attributes)
        if self.buffers:
            return target
        result = Tensor(self, target.dtype, target.shape, op.results[0])
        return self._folded(result, operands if op_class is ll.ScatterOp else operands[:-1])

    def host(
        self,
        function: Callable[..., Any],
        inputs: Sequence[Tensor],
        outputs: Sequence[tuple[np.dtype, Sequence[Dim | None]]],
        **keywords: Any,
    ) -> list[Tensor]:
        """Call a `host_function` when the model runs. The function decides sizes of None."""
        properties = {
            "function": to_attribute(function.__name__),
            "keywords": to_attribute(keywords),
            "takes": to_attribute([NAMES[x.dtype] for x in inputs]),
            "gives": to_attribute([NAMES[dtype] for dtype, _ in outputs]),
        }
        types = [self.type_for(dtype, shape) for dtype, shape in outputs]
        op = self.create(ll.HostOp, [x.value for x in inputs], types, properties)
        results = [self.wrap(value, dtype) for value, (dtype, _) in zip(op.results, outputs)]
        for result, (_, shape) in zip(results, outputs):
            for size, promised in zip(result.shape, shape):
                if promised is not None:
                    self.check(size == promised, "the host function gave {}", result.shape)
        return results


def is_constant_formula(axes: Sequence[Var], body: Expr) -> bool:
    if not all(x.tensor.is_constant for x in find(body, Load)) or find(body, Attention):
        return False
    return all(isinstance(axis.extent, int) for axis in axes) and body.leaves <= set(axes)


def is_worth_folding(axes: Sequence[Var], body: Expr) -> bool:
    stored = sum(int(x.size) for x in {load.tensor for load in find(body, Load)})
    return math.prod(int(axis.extent) for axis in axes) <= _FOLDED_FREELY + 4 * stored


def _are_known(sources: Sequence[Tensor]) -> bool:
    return all(x.is_constant or x.elements is not None for x in sources)


def _is_copy(axes: Sequence[Var], load: Load) -> bool:
    source, indices = load.tensor, load.indices
    return (
        load.mask is TRUE
        and len(indices) == len(axes)
        and all(axis.extent == size for axis, size in zip(axes, source.shape))
        and all(index is axis or axis.extent == 1 for index, axis in zip(indices, axes))
    )
