"""Reads a function back into the builder's terms, and writes it anew.

Sizes come back as expressions and loop nests as formulas, so a pass that needs index algebra
overrides one method; constants fold and scalar code is shared and hoisted on the way.
"""

from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager
from typing import Any

from xdsl.context import Context
from xdsl.dialects import func, memref, scf
from xdsl.dialects.builtin import FunctionType, MemRefType, ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from lowerline.dialects import nests
from lowerline.dialects.aliases import Aliases
from lowerline.dialects.scalar import mnemonic
from lowerline.dialects.signature import public_functions
from lowerline.interp import plugin_ops
from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.expr import scalars
from lowerline.lowering.expr.nodes import Var, index_for, settle
from lowerline.lowering.expr.reductions import Reduce
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.expr.traversal import find
from lowerline.lowering.rewriting.dead_code import remove_dead_code
from lowerline.lowering.rewriting.nest import Nest
from lowerline.support.errors import ModelError
from lowerline.support.locations import blame_text
from lowerline.support.stack import recursive
from lowerline.support.types import dtype_of, shape_of
from lowerline.support.xdsl_fixes import operands_of, release

_SETTLING_AGE = 9  # just before the collector would run by itself

Reader = Callable[["Rebuilder", Any, Sequence[Any]], Sequence[Any]]
"""From an op and what its operands stand for, to what its results stand for."""
_readers: dict[type[Operation], Reader] = {}


def reads(*op_classes: type[Operation]) -> Callable[[Reader], Reader]:
    def register(reader: Reader) -> Reader:
        _readers.update(dict.fromkeys(op_classes, reader))
        return reader

    return register


_STRUCTURE = (
    *("func.func", "func.return", "ll.none", "ll.yield", "linalg.yield", "scf.condition"),
    *("scf.reduce", "scf.reduce.return", "scf.yield", "builtin.unrealized_conversion_cast"),
)


def is_core(op_class: type[Operation]) -> bool:
    """Whether passes take such ops. `normalize` rewrites the others."""
    return op_class in _readers or op_class.name in _STRUCTURE


class Rebuilder:
    def __init__(self, function: func.FuncOp, *, fuses: bool = False) -> None:
        """Unless it `fuses`, contractions and the like are written as their expansions."""
        self.function = function
        self.values: dict[SSAValue, Any] = {}
        self.aliases = Aliases()
        self.indices: dict[Operation | None, Sequence[Expr]] = {}
        """Of the loops of each generic, contraction or the like."""
        self._read_once: Block | None = None
        """The old body. The blocks inside it may be read again, as `Builder.loop` needs."""
        self.in_formula = False
        """Whether what is being read becomes a formula, and not code that runs here and now."""
        types = (*function.function_type.inputs, *function.function_type.outputs)
        self.b = Builder(
            Block(),
            buffers=any(isinstance(type, MemRefType) for type in types),
            fuses=fuses,
        )

    def run(self) -> None:
        old = self._read_once = self.function.body.block
        new = self.b.scopes[0].block = Block(arg_types=old.arg_types)
        for argument, before in zip(new.args, old.args):
            argument.name_hint = before.name_hint
        self.finish(self.block(old, [self.b.wrap(argument) for argument in new.args]))

    def finish(self, results: Sequence[Tensor]) -> None:
        """Return `results`, and put the new body in place of the old."""
        values = [x.value for x in results]
        old, new = self.function.body.block, self.b.scopes[0].block
        for value, before in zip(values, old.last_op.operands if old.last_op else ()):
            value.name_hint = value.name_hint or before.name_hint
        if not self.b.fuses:  # kernels are named after their nodes
            self._keep_names()
        self.b.create(func.ReturnOp, values)
        remove_dead_code(new)
        self.function.body.detach_block(old)
        self.function.body.add_block(new)
        self.function.function_type = FunctionType.from_lists(
            new.arg_types, [v.type for v in values]
        )

    def _keep_names(self) -> None:
        for old, x in self.values.items():
            if old._name and isinstance(x, Tensor):
                x = x if x.wide is None else x.wide
                if x.is_emitted and not x.value._name:
                    x.value._name = old._name

    def __getitem__(self, value: SSAValue) -> Any:
        if (x := self.values.get(value, self)) is self:
            raise ModelError(f"%{value.name_hint or ''} is used before it is defined")
        if isinstance(x, Expr) and not self.b.facts.keys().isdisjoint(x.leaves):
            return scalars.literal(self.b.resolve(x))
        return x

    @recursive
    def block(
        self, block: Block, arguments: Sequence[Any], until: Operation | None = None
    ) -> list[Any]:
        """Rebuild the ops of a block, and give the operands of its terminator or of `until`."""
        values, last = self.values, until or block.last_op
        values.update(zip(block.args, arguments))
        for op in block.ops:
            operands = [*map(self.__getitem__, operands_of(op))]
            if op is last:
                return operands
            if not self.in_formula:
                self.b.location = op.location
            try:
                values.update(zip(op.results, self.op(op, operands)))
            except ModelError as error:
                blame_text(op, error)
                raise
            if block is self._read_once:
                if op.regions and op in self.indices:
                    self._release(op)
                settle(_SETTLING_AGE)
        raise ModelError("a block must end in a terminator")

    def _release(self, op: Operation) -> None:
        del self.indices[op]
        for value in release(op):
            self.values.pop(value, None)

    def tensor(self, old: SSAValue, axes: Sequence[Var], body: Expr) -> Tensor:
        """Make the result of a generic."""
        return self.b.define(axes, body)

    def reshape(self, old: SSAValue, x: Tensor, shape: Sequence[Dim]) -> Tensor:
        return self.b.view(x, shape)

    def insert(self, target: Tensor, piece: Tensor, offsets: Sequence[Dim]) -> Tensor:
        return self.b.insert(target, piece, offsets)

    def nest(self, nest: Nest) -> None:
        """Write a loop nest on memrefs."""
        nest.write(self.b)

    def parallel_store(self, op: scf.ParallelOp) -> memref.StoreOp | None:
        """The store of a loop that is one nest, whose iterations may run in any order."""
        return nests.only_store(op, self.aliases)

    def flush(self) -> None:
        """Write the nests that are deferred: what follows relies on their results."""

    def free(self, buffer: Tensor) -> None:
        if buffer.is_emitted:
            self.b.create(memref.DeallocOp, [buffer.value])

    def op(self, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
        for result in op.results:
            if result.type.name == ("tensor" if self.b.buffers else "memref"):
                raise ModelError(
                    f"{op.name}: a function must be on tensors or on memrefs, not on both"
                )
        if (reader := _readers.get(type(op))) is None:
            if self.in_formula or not plugin_ops.is_plugin_op(op):
                raise ModelError(f"{mnemonic(op)} is not supported here")
            types = [(dtype_of(type), shape_of(type)) for type in op.result_types]
            return self.b.host(
                plugin_ops.interpreted, operands, types, module=plugin_ops.outlined(op)
            )
        return reader(self, op, operands)

    def lazy(self, axes: Sequence[Var], body: Expr) -> Tensor:
        """A tensor that loads look through, and that is made only if something needs it whole."""
        b, location = self.b, self.b.location

        def emit() -> SSAValue:
            b.location = location
            return b.define(axes, body).value

        made = Tensor(b, body.dtype, [axis.extent for axis in axes], emit)
        made.formula = axes, body
        return made

    @contextmanager
    def reading(self, *, formula: bool) -> Generator[None]:
        outer, self.in_formula = self.in_formula, formula
        try:
            yield
        finally:
            self.in_formula = outer

    def load(self, source: Tensor, indices: Sequence[Expr]) -> Expr:
        return self.computed(source.load(indices))

    def computed(self, x: Expr) -> Expr:
        """Outside a formula, the value that a formula has here, whatever is written later."""
        if self.in_formula:
            return x
        if not self.b.buffers:
            return scalars.literal(self.b.scalar(x))
        if not find(x, Reduce):
            self.flush()
            return self.b.pin(x)
        total = self.load(staged := self.staged([], x), [])
        self.free(staged)
        return total

    def store(self, target: Tensor, indices: Sequence[Expr], value: Expr) -> None:
        self.flush()
        self.b.store(*_place(target, indices), value)

    def assign(
        self, loops: Sequence[Var], target: Tensor, indices: Sequence[Expr], value: Expr
    ) -> None:
        """A loop nest that writes to a memref."""
        if not any(size == 0 for size in (*target.shape, *(loop.extent for loop in loops))):
            self.nest(Nest(loops, *_place(target, indices), value))

    def staged(self, loops: Sequence[Var], value: Expr) -> Tensor:
        """A new memref with the values of a formula, for the caller to `free`."""
        buffer = self.b.empty([loop.extent for loop in loops], value.dtype)
        self.assign(loops, buffer, [*map(index_for, loops)], value)
        return buffer


def _place(target: Tensor, indices: Sequence[Expr]) -> tuple[Tensor, Sequence[Expr]]:
    """Where an element is, once subviews are looked through."""
    if target.formula and isinstance(element := target.load(indices), Load):
        target, indices = element.tensor, element.args[1:]
    if target.formula:
        raise ModelError("a constant cannot be written to")
    return target, indices


class RebuildPass(ModulePass):
    """A pass that gives each public function to a rebuilder."""

    def rebuilder(self, function: func.FuncOp) -> Rebuilder:
        return Rebuilder(function)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in public_functions(op):
            self.rebuilder(function).run()
