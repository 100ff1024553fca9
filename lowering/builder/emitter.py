"""Turns expressions into ops, each once and as far out of loops as it can go."""

from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

import numpy as np
from xdsl.dialects import arith, memref, scf, tensor
from xdsl.dialects.builtin import (
    UNKNOWN_LOC,
    DenseArrayBase,
    FloatAttr,
    IntegerAttr,
    LocationAttr,
    MemRefType,
    i1,
    i32,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from lowerline.dialects.scalar import definition
from lowerline.lowering.expr import integers, scalars
from lowerline.lowering.expr.integers import AsData, Offset, Polynomial
from lowerline.lowering.expr.nodes import (
    TRUE,
    ZERO,
    Apply,
    Const,
    Dim,
    Expr,
    Opaque,
    Var,
    as_index,
    integer,
)
from lowerline.lowering.expr.opcodes import COMPARISONS, OPCODES, Op, cast_opcode, kind
from lowerline.lowering.expr.reductions import Iteration, Reduce, identity
from lowerline.lowering.expr.scalars import Bitcast, Cast, Select, Unrounded
from lowerline.lowering.expr.tensor import Load, Scope, Tensor, map_loads
from lowerline.lowering.expr.traversal import bottom_up
from lowerline.support.dtypes import I64, is_narrow, raw, storage
from lowerline.support.stack import recursive
from lowerline.support.types import INDEX, dtype_of, storage_type
from lowerline.support.xdsl_fixes import append_op

_INDEX_OPS = frozenset((Op.FLOORDIV, Op.MOD, Op.MIN, Op.MAX))
_INDEX_KINDS = frozenset((Const, Var, Opaque, Polynomial, Offset, Select))
_TALLEST, _WIDEST = 64, 8  # of a formula for a size
_SMALL = 24  # the height and width of a formula that plain recursion emits


@cache
def segments(*counts: int) -> dict[str, Attribute]:
    """The property of ops with several groups of operands."""
    return {"operandSegmentSizes": DenseArrayBase.from_list(i32, counts)}


def is_index(x: Expr) -> bool:
    """Arithmetic on sizes and loop indices is done in the `index` type; on data, in `i64`."""
    return not x.is_data and x.dtype == I64 and (type(x) in _INDEX_KINDS or x.op in _INDEX_OPS)


@lru_cache(4096)
def _constant(x: Const, type_name: str) -> dict[str, Attribute]:
    type: Any = INDEX if type_name == INDEX.name else storage_type(x.dtype)
    number = np.asarray(x.number, x.dtype).view(storage(x.dtype)).item()
    is_float = isinstance(number, float)
    return {"value": FloatAttr(number, type) if is_float else IntegerAttr(int(number), type)}


class Emitter:
    def __init__(self, block: Block) -> None:
        self.scopes = [Scope(block, 0, 0)]
        self.location: LocationAttr = UNKNOWN_LOC
        self._depths: dict[Expr, int] = {}

    def create(
        self,
        op_class: type[Operation],
        operands: Sequence[SSAValue] = (),
        result_types: Sequence[Attribute] = (),
        properties: Mapping[str, Attribute] = {},
        blocks: Sequence[Block | None] = (),
    ) -> Operation:
        block = self.scopes[-1].block
        op = append_op(block, op_class, operands, result_types, properties, self.location)
        for block in blocks:
            op.add_region(Region([block] if block else []))
        return op

    def result(
        self,
        op_class: type[Operation],
        operands: Sequence[SSAValue],
        type: Attribute,
        properties: Mapping[str, Attribute] = {},
    ) -> SSAValue:
        """Create an op that has one result."""
        block = self.scopes[-1].block
        (result,) = append_op(block, op_class, operands, (type,), properties, self.location).results
        return result

    def add(self, op: Operation) -> Operation:
        op.location = self.location
        self.scopes[-1].block.add_op(op)
        return op

    def new_scope(self, types: Sequence[Attribute] = (), *, guarded: bool = False) -> Scope:
        """Loads do not leave a `guarded` scope: they may be valid, or up to date, only inside."""
        depth = len(self.scopes)
        return Scope(Block(arg_types=types), depth, depth if guarded else self.scopes[-1].floor)

    @contextmanager
    def inside(self, scope: Scope) -> Generator[Scope]:
        """Append to a new scope, or to one that encloses the current one."""
        outer = self.scopes
        self.scopes = [*outer[: scope.depth], scope]
        try:
            yield scope
        except BaseException:
            if scope.depth == len(outer):
                scope.block.drop_all_references()
            raise
        finally:
            self.scopes = outer

    def bind(self, leaf: Expr, ssa: SSAValue) -> Expr:
        """Let an SSA value of the current scope stand for a var or run-time value."""
        self._depths[leaf] = len(self.scopes) - 1
        self.scopes[-1].emitted[leaf] = ssa
        return leaf

    def pinned(self, ssa: SSAValue, dtype: np.dtype | None = None, is_size: bool = False) -> Expr:
        """A new run-time value for an SSA value of the current scope."""
        return self.bind(Opaque(dtype or dtype_of(ssa.type), is_size=is_size), ssa)

    def pin(self, x: Expr) -> Expr:
        """Evaluate the loads of `x` here and now."""
        return map_loads(x, lambda part: self.pinned(self.load(part), part.dtype))

    def shallow(self, x: Expr) -> Expr:
        """The scalar, or a run-time value in its place once its formula has grown too large.

        This cuts the chains that run through many nodes, which keeps compile time linear.
        """
        if x.has_loads or (x.height <= _TALLEST and len(x.args) <= _WIDEST):
            return x
        scope = self.scopes[self.depth(x)]
        if ("shallow", x) not in scope.emitted:
            with self.inside(scope):
                scope.emitted["shallow", x] = self.bind(Opaque(x.dtype).like(x), self.emit(x))
        return scope.emitted["shallow", x]

    def depth(self, x: Expr) -> int:
        """Of the outermost scope in which `x` can be computed."""
        depth = self.scopes[-1].floor if x.has_loads else 0
        for leaf in x.leaves:
            if self._depths[leaf] > depth:
                depth = self._depths[leaf]
        return depth

    def emit(self, x: Expr) -> SSAValue:
        scope = self.scopes[self.depth(x)]
        if (ssa := scope.emitted.get(x)) is None:
            outer, self.scopes = self.scopes, self.scopes[: scope.depth + 1]
            try:
                is_small = x.height <= _SMALL and len(x.args) <= _SMALL
                ssa = scope.emitted[x] = self._emit(x) if is_small else self._emit_large(x)
            finally:
                self.scopes = outer
        return ssa

    @recursive
    def _emit_large(self, x: Expr) -> SSAValue:
        """A chain of arithmetic is written from its start, so that no step recurses far."""

        def is_due(part: Expr) -> bool:
            is_link = part.height > _SMALL and not part.reads_memory
            return is_link and part not in self.scopes[self.depth(part)].emitted

        for part in bottom_up(x, is_due):
            if part is not x:
                self.emit(part)
        return self._emit(x)

    def index(self, x: Dim) -> SSAValue:
        return self.typed(as_index(x), INDEX)

    def element(self, x: Expr) -> SSAValue:
        """As an element of a tensor: never in the `index` type."""
        return self.typed(x, storage_type(x.dtype))

    def typed(self, x: Expr, type: Attribute) -> SSAValue:
        """`x` in a type that may differ from its own, as `index` does from `i64`."""
        if isinstance(x, Const):
            if is_narrow(x.dtype) and x.number != x.number:  # xDSL keeps no sign or payload
                code = self.element(scalars.bitcast(x, raw(x.dtype)))
                return self.hoisted(x, type, arith.BitcastOp, [code])
            return self.hoisted(x, type, arith.ConstantOp, (), _constant(x, type.name))
        ssa = self.emit(x)
        if ssa.type is type or ssa.type == type:
            return ssa
        return self.hoisted(x, type, arith.IndexCastOp, [ssa])

    def hoisted(
        self,
        x: Expr,
        type: Attribute,
        op_class: type[Operation],
        operands: Sequence[SSAValue],
        properties: Mapping[str, Attribute] = {},
    ) -> SSAValue:
        """The op that gives `x` in that type, created once, in the scope of `x`."""
        scope = self.scopes[self.depth(x)]
        if (ssa := scope.emitted.get(key := (x, id(type)))) is None:  # types are slow to hash
            op = append_op(scope.block, op_class, operands, (type,), properties, self.location)
            ssa = scope.emitted[key] = op.results[0]
        return ssa

    def type_like(self, x: Expr, element: Attribute) -> Attribute:
        """The type of an operand or the result of `x`, given that of its elements."""
        return element

    def scalar_op(self, mnemonic: str, operands: Sequence[SSAValue], type: Attribute) -> SSAValue:
        op_class, properties = definition(mnemonic)
        return self.result(op_class, operands, type, properties)

    def _emit(self, x: Expr) -> SSAValue:
        type = self.type_like(x, INDEX if is_index(x) else storage_type(x.dtype))
        match x:
            case Apply():
                return self._apply(x, type)
            case Offset():
                return self._binary("arith.addi", x.args[0], integer(x.amount), type)
            case Polynomial():
                return self._polynomial(x, type)
            case Load():
                return self.load(x)
            case Const():
                return self.typed(x, type)
            case Select():
                condition = self.typed(x.args[0], self.type_like(x.args[0], i1))
                arms = [self.typed(arm, type) for arm in x.args[1:]]
                return self.scalar_op("arith.select", [condition, *arms], type)
            case Reduce():
                return self.emit_reduction(x)
            case Iteration():
                return self._iteration(x, type)
            case Unrounded():
                return self.emit(scalars.rounded(x))
        assert isinstance(x, Cast | Bitcast | AsData)
        source, target = x.args[0].dtype, x.dtype
        operand = self.typed(x.args[0], self.type_like(x, storage_type(source)))
        if storage(source) == storage(target):
            return operand
        mnemonic = cast_opcode(source, target) if isinstance(x, Cast) else "arith.bitcast"
        return self.scalar_op(mnemonic, [operand], type)

    def _apply(self, x: Apply, type: Attribute) -> SSAValue:
        operand_type, dtype = type, x.args[0].dtype
        if x.op in COMPARISONS:
            indices = all(map(is_index, x.args))
            operand_type = self.type_like(x, INDEX if indices else storage_type(dtype))
        elif dtype == I64 and x.op in (Op.FLOORDIV, Op.MOD):
            return self._division(x, type)
        operands = [self.typed(arg, operand_type) for arg in x.args]
        return self.scalar_op(OPCODES[x.op, kind(dtype)], operands, type)

    def _division(self, x: Expr, type: Any) -> SSAValue:
        a, b = (self.typed(arg, type) for arg in x.args)
        if is_index(x) and min(arg.low for arg in x.args) >= 0:
            return self.scalar_op("arith.remui" if x.op is Op.MOD else "arith.divui", [a, b], type)
        if x.op is Op.FLOORDIV:
            return self.scalar_op("arith.floordivsi", [a, b], type)
        dividend, divisor = x.args
        return self.typed(
            scalars.select(divisor == 0, 0, dividend) - dividend // divisor * divisor, type
        )

    def _polynomial(self, x: Polynomial, type: Attribute) -> SSAValue:
        """Split off the innermost factor, so that the rest is shared and hoisted."""
        inner = max(x.args, key=self.rank)
        factor, rest = integers.coefficient(x, inner)
        if rest is ZERO:
            return self._binary("arith.muli", inner, factor, type)
        return self._binary("arith.addi", rest, integers.multiply(factor, inner), type)

    def rank(self, factor: Expr) -> tuple[int, int]:
        """Factors of a higher rank are computed later."""
        return self.depth(factor), factor.serial

    def _binary(self, mnemonic: str, a: Expr, b: Expr, type: Attribute) -> SSAValue:
        return self.scalar_op(mnemonic, [self.typed(a, type), self.typed(b, type)], type)

    def load(self, x: Load) -> SSAValue:
        mask, type = x.mask, storage_type(x.dtype)
        operands = [x.tensor.value, *map(self.index, x.indices)]
        op_class = memref.LoadOp if isinstance(operands[0].type, MemRefType) else tensor.ExtractOp
        if mask is TRUE:
            return self.create(op_class, operands, [type]).results[0]
        condition, zero = self.emit(mask), self.element(scalars.zero(x.dtype))
        with self.inside(self.new_scope()) as on:
            self.create(scf.YieldOp, self.create(op_class, operands, [type]).results)
        with self.inside(self.new_scope()) as off:
            self.create(scf.YieldOp, [zero])
        return self.create(scf.IfOp, [condition], [type], {}, [on.block, off.block]).results[0]

    def store(self, target: Tensor, indices: Sequence[Dim], x: Expr) -> None:
        self.create(memref.StoreOp, [self.element(x), target.value, *map(self.index, indices)])

    def emit_reduction(self, x: Reduce) -> SSAValue:
        combiner, loops = x.combiner, x.loops
        type = storage_type(x.dtype)
        with self.parallel(loops, [self.element(identity(combiner, x.dtype))]) as results:
            term = self.element(x.term)
            with self.inside(self.new_scope([type, type])) as step:
                total = self.scalar_op(OPCODES[combiner, kind(x.dtype)], step.block.args, type)
                self.create(scf.ReduceReturnOp, [total])
            self.create(scf.ReduceOp, [term], (), {}, [step.block])
        return results[0]

    def _iteration(self, x: Iteration, type: Attribute) -> SSAValue:
        operands = [self.index(0), self.index(x.count), self.index(1), self.element(x.start)]
        with self.inside(self.new_scope([INDEX, type])) as body:
            self.bind(x.state, body.block.args[1])
            self.create(scf.YieldOp, [self.element(x.step)])
        return self.create(scf.ForOp, operands, [type], {}, [body.block]).results[0]

    @contextmanager
    def parallel(
        self, loops: Sequence[Var], initial: Sequence[SSAValue] = ()
    ) -> Generator[list[SSAValue]]:
        """An `scf.parallel` over vars. The list that it gives has the results afterwards."""
        count, results = len(loops), []
        ends = [self.index(loop.extent) for loop in loops]
        operands = [*[self.index(0)] * count, *ends, *[self.index(1)] * count, *initial]
        with self.inside(self.new_scope([INDEX] * count, guarded=not initial)) as body:
            for loop, argument in zip(loops, body.block.args):
                self.bind(loop, argument)
            yield results
        types, properties = [v.type for v in initial], segments(count, count, count, len(initial))
        results += self.create(scf.ParallelOp, operands, types, properties, [body.block]).results
