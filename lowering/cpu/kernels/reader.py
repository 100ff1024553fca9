"""Reads a kernel's function back into loop nests over its parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from xdsl.dialects import func, memref, scf
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import BlockArgument, Operation

from lowerline.dialects import ll, nests
from lowerline.dialects.kernels import notes_on
from lowerline.dialects.schedule import CONSTANT, RANGE
from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.cpu.kernels.signature import Parameter
from lowerline.lowering.expr import integers
from lowerline.lowering.expr.nodes import Opaque
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.expr.traversal import find
from lowerline.lowering.rewriting.nest import Nest
from lowerline.lowering.rewriting.rebuilder import Rebuilder
from lowerline.support.attributes import from_attribute
from lowerline.support.dtypes import I64
from lowerline.support.errors import ModelError
from lowerline.support.types import INDEX, dtype_of, shape_of


@dataclass(frozen=True)
class Builtin:
    """A sort, a scan or the like, whose loops are written by hand."""

    op: ll.StructuredOp
    operands: Sequence[Tensor]


@dataclass(frozen=True)
class Kernel:
    b: Builder
    parameters: Sequence[Tensor | Expr]
    temporaries: Sequence[Tensor]
    parts: dict[Operation, Nest | Builtin]
    """What each op of the function does, if it writes a buffer."""


class _KernelReader(Rebuilder):
    def __init__(self, function: func.FuncOp) -> None:
        super().__init__(function, fuses=True)
        self.in_formula = True  # so that no scalar is cut off and computed on its own
        self.temporaries: list[Tensor] = []
        self.parts: dict[Operation, Nest | Builtin] = {}
        self.current: Operation = function

    def parameter(self, argument: BlockArgument) -> Tensor | Expr:
        notes, dtype = notes_on(self.function, argument.index), dtype_of(argument.type)
        if isinstance(argument.type, MemRefType):
            shape = [Opaque(I64, is_size=True) if n is None else n for n in shape_of(argument.type)]
            return Parameter(self.b, dtype, shape, CONSTANT in notes)
        scalar = Opaque(dtype, is_size=argument.type == INDEX)
        if RANGE in notes:
            scalar.low, scalar.high = map(int, from_attribute(notes[RANGE]))
        return scalar

    def op(self, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
        if op.parent is not self.function.body.block:
            return super().op(op, operands)
        self.current = op
        if isinstance(op, ll.StructuredOp):
            self.parts[op] = Builtin(op, operands)
            return []
        results = super().op(op, operands)
        if isinstance(op, memref.AllocOp):
            self.temporaries += results
        is_load = any(isinstance(x, Expr) and x.has_loads for x in results)
        if is_load or isinstance(op, ll.ConstantOp) or self.b.scopes[0].block.ops:
            self.flush()
        return results

    def parallel_store(self, op: scf.ParallelOp) -> memref.StoreOp | None:
        return nests.final_store(op)

    def nest(self, nest: Nest) -> None:
        is_loop = isinstance(self.current, scf.ParallelOp)
        if self.current in self.parts or (is_loop and not _is_independent(nest)):
            self.flush()
        self.parts[self.current] = nest.in_memory_order()

    def free(self, buffer: Tensor) -> None:
        pass

    def flush(self) -> NoReturn:
        raise ModelError(
            f"@{self.function.sym_name.data}: a {self.current.name} in a kernel must be one loop "
            "nest with one output, whose iterations are independent"
        )


def _is_independent(nest: Nest) -> bool:
    """Whether each iteration has an element of its own, and reads no other's."""
    loops = {loop for loop in nest.loops if loop.extent != 1}
    alone = [(x, *own) for x in nest.indices if len(own := loops & x.leaves) == 1]
    moving = {loop for index, loop in alone if integers.stride(index, loop) not in (None, 0)}
    reads = (x for x in find(nest.value, Load) if x.tensor.root is nest.target.root)
    own = nest.target.load(nest.indices)
    return moving == loops and all(x.tensor.load(x.indices) is own for x in reads)


def read_kernel(function: func.FuncOp) -> Kernel:
    reader, block = _KernelReader(function), function.body.block
    parameters = [*map(reader.parameter, block.args)]
    reader.block(block, parameters)
    return Kernel(reader.b, parameters, reader.temporaries, reader.parts)
