"""Reads a function back into the builder's terms, and writes it anew.

This is how passes work. Sizes come back as expressions and kernels as formulas, so a pass overrides
one method; constants fold and scalar code is shared and hoisted on the way.
"""

from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any

from xdsl.context import Context
from xdsl.dialects import func, memref, scf
from xdsl.dialects.builtin import FunctionType, MemRefType, ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from lowerline.dialects.aliases import Aliases
from lowerline.dialects.scalar import mnemonic
from lowerline.dialects.signature import public_functions
from lowerline.interp import plugin_ops
from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.expr import scalars
from lowerline.lowering.expr.nodes import Var, index_for
from lowerline.lowering.expr.reductions import Reduce
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.expr.traversal import find
from lowerline.lowering.rewriting.dead_code import remove_dead_code
from lowerline.lowering.rewriting.kernel import Kernel
from lowerline.support.errors import ModelError
from lowerline.support.stack import recursive
from lowerline.support.types import dtype_of, shape_of

NESTED = "ll.nested"
"""Marks a function whose reductions are loops inside the bodies of generics."""

Reader = Callable[["Rebuilder", Any, Sequence[Any]], Sequence[Any]]
"""From an op and what its operands stand for, to what its results stand for."""
_readers: dict[type[Operation], Reader] = {}


def reads(*op_classes: type[Operation]) -> Callable[[Reader], Reader]:
    def register(reader: Reader) -> Reader:
        _readers.update(dict.fromkeys(op_classes, reader))
        return reader

    return register


class Rebuilder:
    def __init__(self, function: func.FuncOp) -> None:
        self.function = function
        self.values: dict[SSAValue, Any] = {}
        self.aliases = Aliases()
        self.indices: dict[Operation | None, Sequence[Expr]] = {}
        """Of the loops of each generic."""
        self._read_once: Block | None = None
        """The old body. The blocks inside it may be read again, as `Builder.loop` needs."""
        self.in_kernel = False
        """Whether what is being read becomes a formula, and not code that runs here and now."""
        types = (*function.function_type.inputs, *function.function_type.outputs)
        self.b = Builder(
            Block(),
            buffers=any(isinstance(type, MemRefType) for type in types),
            nested=NESTED in function.attributes,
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
        self.b.create(func.ReturnOp, values)
        remove_dead_code(new)
        self.function.body.detach_block(old)
        self.function.body.add_block(new)
        self.function.function_type = FunctionType.from_lists(
            new.arg_types, [v.type for v in values]
        )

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
        self.values.update(zip(block.args, arguments))
        last = until or block.last_op
        for op in block.ops:
            operands = [self[x] for x in op.operands]
            if op is last:
                return operands
            if not self.in_kernel:
                self.b.location = op.location
            self.values.update(zip(op.results, self.op(op, operands)))
            if op.name == "linalg.generic" and block is self._read_once:
                self._release(op)
        raise ModelError("a block must end in a terminator")

    def _release(self, op: Operation) -> None:
        """Free the body of an old op at once. Left to the collector, such cycles cost far more."""
        self.indices.pop(op, None)
        ops = list(op.walk())
        regions = [region for each in ops for region in each.regions]
        blocks = [block for region in regions for block in region.blocks]
        for value in chain(*(x.results for x in ops[1:]), *(x.args for x in blocks)):
            self.values.pop(value, None)
        op.detach_region(0).drop_all_references()
        for node in (*ops[1:], *regions, *blocks):
            vars(node).clear()

    def tensor(self, old: SSAValue, axes: Sequence[Var], body: Expr) -> Tensor:
        """Make the result of a generic."""
        return self.b.define(axes, body)

    def reshape(self, old: SSAValue, x: Tensor, shape: Sequence[Dim]) -> Tensor:
        return self.b.view(x, shape)

    def insert(self, target: Tensor, piece: Tensor, offsets: Sequence[Dim]) -> Tensor:
        return self.b.insert(target, piece, offsets)

    def kernel(self, kernel: Kernel) -> None:
        """Write a loop nest on memrefs."""
        b = self.b
        for load in find(kernel.value, Load):
            _ = load.tensor.value
        with b.parallel([loop for loop in kernel.loops if loop.extent != 1] or [Var(1)]):
            b.store(kernel.target, kernel.indices, kernel.value)
            b.create(scf.ReduceOp)

    def flush(self) -> None:
        """Write the kernels that have been put off: what follows relies on their results."""

    def free(self, buffer: Tensor) -> None:
        if buffer.is_emitted:
            self.b.create(memref.DeallocOp, [buffer.value])

    def op(self, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
        if op.results and op.results[0].type.name == ("tensor" if self.b.buffers else "memref"):
            raise ModelError(f"{op.name}: a function must be on tensors or on memrefs, not on both")
        if (reader := _readers.get(type(op))) is None:
            if self.in_kernel or not plugin_ops.is_plugin_op(op):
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
    def reading(self, *, kernel: bool) -> Generator[None]:
        outer, self.in_kernel = self.in_kernel, kernel
        try:
            yield
        finally:
            self.in_kernel = outer

    def load(self, source: Tensor, indices: Sequence[Expr]) -> Expr:
        return self.computed(source.load(indices))

    def computed(self, x: Expr) -> Expr:
        """Outside a kernel, the value that a formula has here, whatever is written later."""
        if self.in_kernel:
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
        """A kernel that writes to a memref."""
        if not any(size == 0 for size in (*target.shape, *(loop.extent for loop in loops))):
            self.kernel(Kernel(loops, *_place(target, indices), value))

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
