"""What the rules of `normalize` are written with: the builder, at the place of one op."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from xdsl.dialects import arith, complex, linalg, memref, scf, tensor
from xdsl.dialects.builtin import (
    AffineMapAttr,
    ArrayAttr,
    ComplexType,
    FloatAttr,
    IntegerAttr,
    MemRefType,
    TensorType,
)
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.ir.affine import AffineMap

from lowerline.dialects.upstream.structured import iterator_types
from lowerline.lowering.builder import Builder, Dim, Tensor
from lowerline.lowering.builder.emitter import segments
from lowerline.lowering.expr import scalars
from lowerline.lowering.expr.nodes import Opaque, const
from lowerline.support.dtypes import BOOL, I64
from lowerline.support.errors import Error, ModelError
from lowerline.support.locations import blame, op_error, subject_of
from lowerline.support.ports import format_shape
from lowerline.support.types import INDEX, dtype_of, shape_of, with_dynamic

Shaped = TensorType | MemRefType


class Site(Builder):
    """`b[value]` is a scalar or a tensor of the builder. What it builds goes before the op."""

    def __init__(self, op: Operation) -> None:
        types = (*op.operand_types, *op.result_types)
        super().__init__(Block(), buffers=any(isinstance(x, MemRefType) for x in types))
        self.anchor, self.location, self.subject = op, op.location, subject_of(op)
        self._known: dict[SSAValue, Any] = {}

    def __getitem__(self, value: SSAValue) -> Any:
        if value not in self._known:
            owner = value.owner
            block = owner if isinstance(owner, Block) else owner.parent
            with self.inside(next((x for x in self.scopes if x.block is block), self.scopes[0])):
                self._known[value] = self._read(value)
        return self._known[value]

    def _read(self, value: SSAValue) -> Any:
        if isinstance(value.type, Shaped):
            return self.wrap(value)
        op = value.owner
        if isinstance(op, arith.ConstantOp) and isinstance(op.value, IntegerAttr | FloatAttr):
            return const(op.value.value.data, dtype_of(value.type))
        if value.type != INDEX:
            return self.pinned(value)
        index = Opaque(I64)
        index.is_data = False
        return self.bind(index, value)

    def shape_of(self, value: SSAValue) -> Sequence[Dim]:
        """Whatever its elements are. A scalar has no axes."""
        return self.wrap(value, BOOL).shape if isinstance(value.type, Shaped) else ()

    def mixed(self, op: Operation, dynamic: Iterable[SSAValue], *names: str) -> list[list[Dim]]:
        """An op's lists of these names, with `dynamic` in the places that they leave open."""
        given = map(self.__getitem__, dynamic)
        return [[*map(self.resolve, with_dynamic(op.properties[x], given))] for x in names]

    def allocate(self, type: Attribute, shape: Sequence[Dim]) -> SSAValue:
        """A tensor or a memref of just that type."""
        sizes = [self.index(size) for size, n in zip(shape, shape_of(type)) if n is None]
        if isinstance(type, MemRefType):
            return self.result(memref.AllocOp, sizes, type, segments(len(sizes), 0))
        return self.result(tensor.EmptyOp, sizes, type)

    def fill(self, value: SSAValue, target: SSAValue) -> SSAValue:
        """The new tensor, or the same memref."""
        types = [target.type] if isinstance(target.type, TensorType) else []
        return (*self.add(linalg.ops.FillOp([value], [target], types)).results, target)[0]

    def undefined(self, type: Attribute) -> SSAValue:
        """Some value of that type, for a path on which nothing reads it."""
        if isinstance(type, Shaped):
            return self.allocate(type, [0] * len(shape_of(type)))
        if isinstance(type, ComplexType):
            return self.result(complex.CreateOp, [self.ssa(0, type.element_type)] * 2, type)
        return self.ssa(0, type)

    def generic(
        self,
        operands: Sequence[SSAValue],
        outputs: int,
        body: Callable[..., Sequence[SSAValue]],
        maps: Sequence[AffineMap] = (),
    ) -> Sequence[SSAValue]:
        """A `linalg.generic` that writes to its last operands; by default, an elementwise one."""
        rank = len(shape_of(operands[-1].type))
        maps = maps or [
            AffineMap.identity(rank) if isinstance(x.type, Shaped) else AffineMap(rank, 0, ())
            for x in operands
        ]
        block = self.block([*map(element_of, operands)], body, linalg.ops.YieldOp)
        properties = {
            "indexing_maps": ArrayAttr(map(AffineMapAttr, maps)),
            "iterator_types": ArrayAttr(iterator_types(maps[-1])),
            **segments(len(operands) - outputs, outputs),
        }
        types = [x.type for x in operands[-outputs:] if isinstance(x.type, TensorType)]
        return self.create(linalg.ops.GenericOp, operands, types, properties, [block]).results

    def generate(
        self, target: SSAValue, element: Callable[[list[SSAValue]], SSAValue]
    ) -> Sequence[SSAValue]:
        """Fill a tensor or a memref with a function of the indices."""

        def body(_: SSAValue) -> list[SSAValue]:
            loops = range(len(shape_of(target.type)))
            return [element([self.add(linalg.ops.IndexOp(k)).results[0] for k in loops])]

        return self.generic([target], 1, body)

    def inline(self, block: Block, arguments: Sequence[SSAValue] = ()) -> list[SSAValue]:
        """Move the ops of a block here, and give the operands of its terminator."""
        for old, new in zip(block.args, arguments, strict=True):
            old.replace_all_uses_with(new)
        *ops, last = block.ops
        for op in ops:
            self.scopes[-1].block.add_op(block.detach_op(op))
        results = list(last.operands)
        block.erase_op(last)
        return results

    def block(
        self,
        types: Sequence[Attribute],
        body: Callable[..., Sequence[SSAValue]],
        terminator: type[Operation] = scf.YieldOp,
    ) -> Block:
        """A block that ends with what `body` makes of its arguments."""
        with self.inside(self.new_scope(types, guarded=True)) as scope:
            self.create(terminator, body(*scope.block.args))
        return scope.block

    def branch(
        self,
        condition: SSAValue,
        then: Callable[[], Sequence[SSAValue]],
        otherwise: Callable[[], Sequence[SSAValue]],
    ) -> list[SSAValue]:
        blocks = [self.block((), then), self.block((), otherwise)]
        types = list(blocks[0].ops)[-1].operand_types
        return list(self.create(scf.IfOp, [condition], types, {}, blocks).results)

    def loops(
        self,
        ranges: Sequence[Sequence[Dim]],
        state: Sequence[SSAValue],
        body: Callable[[Sequence[SSAValue], Sequence[SSAValue]], Sequence[SSAValue]],
        indices: Sequence[SSAValue] = (),
    ) -> Sequence[SSAValue]:
        """An `scf.for` for each start, end and step. `body` takes the indices and the state."""
        if not ranges:
            return body(indices, state)
        types = [x.type for x in state]
        block = self.block(
            [INDEX, *types], lambda i, *rest: self.loops(ranges[1:], rest, body, [*indices, i])
        )
        operands = [*map(self.index, ranges[0]), *state]
        return self.create(scf.ForOp, operands, types, {}, [block]).results

    def ssa(self, x: Any, type: Attribute) -> SSAValue:
        """A tensor, a scalar or a number as a value of that type."""
        if isinstance(x, SSAValue):
            return x
        if not isinstance(x, Tensor):
            return self.typed(scalars.rounded(scalars.literal(x, dtype_of(type))), type)
        shape = shape_of(type)
        sizes = [(a, b) for a, b in zip(x.shape, shape) if isinstance(a, int) and b is not None]
        if x.rank != len(shape) or any(a != b for a, b in sizes):
            raise ModelError(f"its result has the shape {format_shape(x.shape)}, but is a {type}")
        return self.shaped(x, shape)

    def finish(self, results: Sequence[Any] | None) -> list[Operation]:
        """Give the new ops. The `results` replace the op; without any list, it stays."""
        op, block = self.anchor, self.scopes[0].block
        values = [*map(self.ssa, results or (), op.result_types)]
        ops = [block.detach_op(new) for new in block.ops]
        assert op.parent is not None
        op.parent.insert_ops_before(ops, op)
        if results is not None:
            replace(op, values)
        return ops


def replace(op: Operation, values: Sequence[SSAValue]) -> None:
    for old, new in zip(op.results, values, strict=True):
        if isinstance(new.owner, Operation):
            new.name_hint = new.name_hint or old.name_hint
        old.replace_all_uses_with(new)
    op.detach()
    op.drop_all_references()


def element_of(value: SSAValue) -> Attribute:
    return value.type.element_type if isinstance(value.type, Shaped) else value.type


def with_element(type: Any, element: Attribute) -> Attribute:
    """A scalar, a tensor or a memref of other elements."""
    if isinstance(type, MemRefType):
        return MemRefType(element, type.shape, type.layout)
    return TensorType(element, type.shape) if isinstance(type, TensorType) else element


def values_of(root: Operation) -> Iterator[SSAValue]:
    """All that is defined inside an op."""
    for op in root.walk():
        yield from op.results
        for region in op.regions:
            for block in region.blocks:
                yield from block.args


Rule = Callable[[Site, Any], Sequence[Any] | None]
"""Gives what replaces an op's results, or None if the op stays."""


class Rules(dict[str, Rule]):
    """By the names of their ops, so that no dialect is loaded for its rules."""

    def __call__(self, names: str) -> Callable[[Rule], Rule]:
        def register(rule: Rule) -> Rule:
            dialect, _, ops = names.partition(".")
            self.update({f"{dialect}.{name}": rule for name in ops.split()})
            return rule

        return register


def sweep(root: Operation, find: Callable[[Operation], Rule | None]) -> None:
    """Apply its rule to each op inside `root`, and to the ops that rules make, in order."""
    pending = _children(root)
    while pending:
        op, made = pending.pop(), []
        try:
            if rule := find(op):
                site = Site(op)
                made = site.finish(rule(site, op))
        except Error as error:
            raise blame(op, error) from None
        except (ArithmeticError, AssertionError, LookupError, TypeError, ValueError) as error:
            raise op_error(op, f"it is malformed ({error!r})") from error
        if op.parent is not None:
            pending += _children(op)
        pending += reversed(made)


def by_name(rules: Mapping[str, Rule]) -> Callable[[Operation], Rule | None]:
    return lambda op: rules.get(op.name)


def _children(op: Operation) -> list[Operation]:
    return [x for region in op.regions for block in region.blocks for x in block.ops][::-1]
