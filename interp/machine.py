"""The interpreter itself: xDSL's, with a flat environment and a grid of parallel loops."""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.interpreter import Interpreter, PythonValues, ReturnedValues
from xdsl.ir import Block, Operation, Region, SSAValue

from lowerline.interp import grid
from lowerline.interp.scalar import COMBINERS
from lowerline.support.errors import RunError
from lowerline.support.objects import Objects

_CHUNK = 1 << 18  # elements that one step of a reduction works on: temporaries stay in the cache
_NO_ARITHMETIC = ("tensor.extract", "memref.load", "linalg.index", "arith.ext", "arith.index_cast")

_HAND_ON = ("tensor.insert_slice", "tensor.cast", "scf.yield", "scf.condition", "scf.while")


class Machine(Interpreter):
    """Runs one call. Values are numpy arrays and scalars."""

    def __init__(self, module: ModuleOp, objects: Objects | None = None) -> None:
        super().__init__(module)
        self.objects = objects or Objects()
        self.values: dict[SSAValue, Any] = {}
        self.grid: tuple[int, ...] = ()
        self.loop_indices: Sequence[Any] = ()
        """Of the `linalg.generic` that is running."""
        self.private: WeakValueDictionary[int, np.ndarray] = WeakValueDictionary()
        """By id, the arrays that one value alone refers to, which its reader may overwrite."""
        self.watch: Callable[[Operation], None] | None = None
        """Is told of each finished op outside the kernels, for profiles."""

    def get_values(self, values: Any) -> tuple[Any, ...]:
        return tuple([self.values[value] for value in values])

    def set_values(self, pairs: Any) -> None:
        self.values.update(pairs)

    def step(self, op: Operation) -> Any:
        """Run one op; give what it returns, if it is a terminator."""
        if (entry := self._impls._impl_dict.get(type(op))) is None:
            raise RunError(f"the interpreter cannot run {op.name}")
        operands = self.get_values(op._operands)
        if self.private and not self.grid:
            self._share(op, operands)
        result = entry[1](entry[0], self, op, operands)
        self.values.update(zip(op.results, result.values))
        return result.terminator_value

    def _share(self, op: Operation, operands: PythonValues) -> None:
        """An array stays private while each of its values is handed on to one op, once."""
        for value, array in zip(op._operands, operands):
            if id(array) in self.private and not _is_handed_on(value, op):
                del self.private[id(array)]

    def detached(self, result: Any) -> Any:
        """A kernel's result, safe from later writes to a private array that it is a view of."""
        for key, array in list(self.private.items()) if isinstance(result, np.ndarray) else ():
            if np.may_share_memory(result, array):
                if 4 * result.size < array.size:
                    return result.copy()
                del self.private[key]
        return result

    def run_ssacfg_region(self, region: Region, args: PythonValues, name: str = "") -> PythonValues:
        if not region.blocks:
            return ()
        self.values.update(zip(region.block.args, args))
        dying = _last_uses(region.block) if not self.grid else {}
        for op in region.block.ops:
            if isinstance(returned := self.step(op), ReturnedValues):
                return returned.values
            for value in dying.get(op, ()):
                del self.values[value]
            if self.watch and not self.grid:
                self.watch(op)
        return ()

    def forget(self, block: Block) -> None:
        """Free the temporaries of a finished loop body."""
        for op in block.walk():
            for value in op.results:
                self.values.pop(value, None)
        for value in block.args:
            self.values.pop(value, None)

    @contextmanager
    def nest(self, ranges: Sequence[range]) -> Generator[list[grid.Linear]]:
        """Add parallel loops to the grid, and give their indices."""
        outer = self.grid
        self.grid = (*map(len, ranges), *outer)
        try:
            yield grid.positions(ranges, len(outer))
        finally:
            self.grid = outer

    def reduce(
        self,
        kind: str,
        initial: Any,
        ranges: Sequence[range],
        ops: Sequence[Operation],
        term: SSAValue,
        bind: Callable[[list[grid.Linear]], None],
    ) -> Any:
        """Combine `term` over `ranges`, where `ops` compute it once `bind` has set the indices."""
        if not all(ranges):
            return initial
        if kind == "add" and (factors := _factors(term, ops)):
            with self.nest(ranges) as indices:
                bind(indices)
                for op in ops[:-1]:
                    self.step(op)
                a, b = (self._spread(self.values[factor], ranges) for factor in factors)
            return initial + grid.contract(a, b, len(ranges))
        combine, initial = COMBINERS[kind], np.asarray(initial)
        total = initial
        chunks = list(_chunks(ranges, _CHUNK // max(1, math.prod(self.grid))))
        drifts = kind == "add" and initial.dtype.kind == "f" and math.prod(map(len, ranges)) > 64
        dtype = np.float64 if drifts else initial.dtype
        for chunk in chunks:
            with self.nest(chunk) as indices:
                bind(indices)
                for op in ops:
                    self.step(op)
                terms = self._spread(self.values[term], chunk)
            if math.prod(map(len, chunk)) == 1:
                partial = terms[(0,) * len(chunk)]
            else:
                partial = combine.reduce(terms, tuple(range(len(chunk))), dtype)
            total = combine(total, partial, dtype=dtype)
        return total.astype(initial.dtype, copy=False)

    def _spread(self, value: Any, ranges: Sequence[range]) -> np.ndarray:
        """The value with all of the grid's axes, and at full length along the innermost nest."""
        array = np.asarray(value)
        shape = (1,) * (len(self.grid) - array.ndim) + array.shape
        return np.broadcast_to(array.reshape(shape), (*map(len, ranges), *shape[len(ranges) :]))


def _is_handed_on(value: SSAValue, op: Operation) -> bool:
    if op.name in ("tensor.dim", "tensor.extract", "linalg.generic"):  # see `Machine.detached`
        return True
    if op.name not in _HAND_ON or sum(operand is value for operand in op.operands) > 1:
        return False
    block = value.owner if isinstance(value.owner, Block) else value.owner.parent
    outer = op
    while outer.parent is not block:  # branches run once; loops would use the value again
        if (outer := outer.parent_op()) is None or outer.name != "scf.if":
            return False
    for use in value.uses:
        user = block and block.find_ancestor_op_in_block(use.operation)
        later = user is not None and outer.is_before_in_block(user)
        if later or (user is outer and use.operation is not op and _follows(op, use.operation)):
            return False
    return True


def _follows(first: Operation | None, second: Operation) -> bool:
    """Whether `second` can run after or inside `first`, when both lie in one op."""
    while first is not None and first.parent is not None:
        if (sibling := first.parent.find_ancestor_op_in_block(second)) is not None:
            nested = sibling is first and first.name != "scf.if"
            return nested or first.is_before_in_block(sibling)
        first = first.parent_op()
    return False


def _factors(term: SSAValue, ops: Sequence[Operation]) -> Sequence[SSAValue]:
    """The operands of a product of plain loads, which BLAS can sum without forming it."""
    if not ops or term.owner is not ops[-1] or ops[-1].name not in ("arith.mulf", "arith.muli"):
        return ()
    plain = all(
        op.name.startswith(_NO_ARITHMETIC) or op.results[0].type.name == "index" for op in ops[:-1]
    )
    return list(ops[-1].operands) if plain else ()


def _chunks(ranges: Sequence[range], budget: int) -> Iterator[Sequence[range]]:
    """Cut a box into boxes of at most `budget` points, or of one."""
    pieces: list[list[range]] = []
    for whole in reversed(ranges):
        size = max(1, min(len(whole), budget))
        pieces.append([whole[start : start + size] for start in range(0, len(whole), size)])
        budget //= len(whole)
    return product(*reversed(pieces))


def _last_uses(block: Block) -> dict[Operation, list[SSAValue]]:
    """After which op each tensor of a function's body can go."""
    dying: dict[Operation, list[SSAValue]] = {}
    if (parent := block.parent_op()) is not None and parent.name == "func.func":
        order = {op: position for position, op in enumerate(block.ops)}
        for op in order:
            for result in op.results:
                if isinstance(result.type, TensorType):
                    users = [block.find_ancestor_op_in_block(use.operation) for use in result.uses]
                    last = max((user for user in users if user), key=order.__getitem__, default=op)
                    dying.setdefault(last, []).append(result)
    return dying
