"""Reads a function back into the builder's terms, and writes it anew.

This is how passes work. Sizes come back as expressions and kernels as formulas, so a pass overrides
one method; constants fold and scalar code is shared and hoisted on the way.
"""

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.context import Context
from xdsl.dialects import func, scf
from xdsl.dialects.builtin import (
    FunctionType,
    MemRefType,
    ModuleOp,
)
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from lowerline.dialects.scalar import mnemonic
from lowerline.dialects.signature import public_functions
from lowerline.interp import foreign
from lowerline.lowering.builder import Builder, Dim, Expr, Tensor, scalars
from lowerline.lowering.builder.expr import find, index_for, var
from lowerline.lowering.builder.opcodes import MEANINGS
from lowerline.lowering.dead_code import remove_dead_code
from lowerline.lowering.kernel import Kernel
from lowerline.lowering.readers import READERS, read_scalar
from lowerline.support.errors import ModelError
from lowerline.support.types import dtype_of, shape_of

NESTED = "ll.nested"
"""Marks a function whose reductions are loops inside the bodies of generics."""


class Rebuilder:
    def __init__(self, function: func.FuncOp) -> None:
        self.function = function
        self.values: dict[SSAValue, Any] = {}
        self._loops: Sequence[Expr] | None = None  # of the kernel that is being read
        types = (*function.function_type.inputs, *function.function_type.outputs)
        self.b = Builder(
            Block(),
            buffers=any(isinstance(type, MemRefType) for type in types),
            nested=NESTED in function.attributes,
        )

    def run(self) -> None:
        old = self.function.body.block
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
        if value not in self.values:
            raise ModelError(f"%{value.name_hint or ''} is used before it is defined")
        x = self.values[value]
        return scalars.literal(self.b.resolve(x)) if isinstance(x, Expr) else x

    def block(self, block: Block, arguments: Sequence[Any]) -> list[Any]:
        """Rebuild the ops of a block, and give the operands of its terminator."""
        self.values.update(zip(block.args, arguments))
        *ops, last = block.ops
        for op in ops:
            if self._loops is None:
                self.b.location = op.location
            self.values.update(zip(op.results, self.op(op, [self[x] for x in op.operands])))
        return [self[x] for x in last.operands]

    def tensor(self, old: SSAValue, axes: Sequence[Expr], body: Expr) -> Tensor:
        """Make the result of a generic."""
        return self.b.define(axes, body)

    def reshape(self, old: SSAValue, x: Tensor, shape: Sequence[Dim]) -> Tensor:
        return self.b.view(x, shape)

    def insert(self, target: Tensor, piece: Tensor, offsets: Sequence[Dim]) -> Tensor:
        return self.b.insert(target, piece, offsets)

    def kernel(self, kernel: Kernel) -> None:
        """Write a loop nest on memrefs."""
        b = self.b
        for load in find(kernel.value, "load"):
            _ = load.payload.value
        with b.parallel([loop for loop in kernel.loops if loop.extent != 1] or [var(1)]):
            b.store(kernel.target, kernel.indices, kernel.value)
            b.create(scf.ReduceOp)

    def op(self, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
        if (meaning := MEANINGS.get(mnemonic(op))) is not None:
            x = read_scalar(op, *meaning, operands)
            return [x if self.in_kernel else self.b.shallow(x)]
        if (reader := READERS.get(type(op))) is None:
            if self.in_kernel or not foreign.is_foreign(op):
                raise ModelError(f"{op.name} is not supported here")
            types = [(dtype_of(type), shape_of(type)) for type in op.result_types]
            return self.b.host(foreign.interpreted, operands, types, module=foreign.isolated(op))
        return reader(self, op, operands)

    def lazy(self, axes: Sequence[Expr], body: Expr) -> Tensor:
        """A tensor that loads look through, and that is made only if something needs it whole."""
        b, location = self.b, self.b.location

        def emit() -> SSAValue:
            b.location = location
            return b.define(axes, body).value

        made = Tensor(b, body.dtype, [axis.extent for axis in axes], emit)
        made.formula = axes, body
        return made

    def inside(self, loops: Sequence[Expr], read: Callable[[], Any]) -> Any:
        """Read the body of a kernel."""
        outer, self._loops = self._loops, loops
        try:
            return read()
        finally:
            self._loops = outer

    @property
    def in_kernel(self) -> bool:
        return self._loops is not None

    def loop_index(self, position: int) -> Expr:
        return index_for((self._loops or ())[position])


class RebuildPass(ModulePass):
    """A pass that gives each public function to a rebuilder."""

    def rebuilder(self, function: func.FuncOp) -> Rebuilder:
        return Rebuilder(function)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in public_functions(op):
            self.rebuilder(function).run()
