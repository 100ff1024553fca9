"""Loops to kernels: each nest becomes a function of vector code, launched over the threads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from xdsl.context import Context
from xdsl.dialects import func, memref
from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Operation, Region
from xdsl.passes import ModulePass

from lowerline.dialects import ll
from lowerline.dialects.signature import TARGET, public_functions
from lowerline.lowering.builder import Dim, Expr, integers, scalars
from lowerline.lowering.builder.emitter import is_index
from lowerline.lowering.builder.expr import as_index
from lowerline.lowering.dead_code import remove_dead_code
from lowerline.lowering.rebuild import Kernel, Rebuilder
from lowerline.lowering.schedule import structured
from lowerline.lowering.schedule.approximations import approximated
from lowerline.lowering.schedule.contraction import Contraction
from lowerline.lowering.schedule.dot import in_words
from lowerline.lowering.schedule.elementwise import Elementwise
from lowerline.lowering.schedule.nests import cost
from lowerline.lowering.schedule.outline import Outline
from lowerline.lowering.schedule.reductions import Reductions
from lowerline.lowering.schedule.splitting import split_loops
from lowerline.support.target import Target, find_target
from lowerline.support.types import INDEX, storage_type


@dataclass(frozen=True)
class _Written:
    name: str
    parameters: Sequence[Expr]
    tasks: Expr
    """In terms of the parameters."""


class _Scheduler(Rebuilder):
    def __init__(
        self, function: func.FuncOp, target: Target, known: dict[object, _Written]
    ) -> None:
        super().__init__(function)
        self.target, self.known = target, known

    def kernel(self, kernel: Kernel) -> None:
        outline = Outline(self.b)
        nest = outline.nest(split_loops(kernel))

        def write(w: Reductions) -> Dim:
            fast = replace(nest, value=approximated(nest.value))
            return (Contraction.match(w, in_words(w, fast)) or Elementwise(w, fast)).write()

        size = integers.product(loop.extent for loop in kernel.loops)
        self._launch("kernel", outline, write, size, cost(kernel.value) * size // self.target.lanes)

    def op(self, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
        if not isinstance(op, ll.StructuredOp):
            return super().op(op, operands)
        b, size, spare = self.b, operands[0].size, []
        if isinstance(op, ll.SortOp):
            spare = [b.empty([2 * size], x.dtype) for x in operands]
            write, sizes, extra, weight = structured.sort, operands[0].shape, (), 64
        elif isinstance(op, ll.ScanOp):
            write, sizes, extra, weight = structured.scan, operands[0].shape, (op.kind.data,), 2
        else:
            assert isinstance(op, ll.ScatterOp)
            write, sizes, extra, weight = (
                structured.scatter,
                (size, *operands[2].shape),
                (op.kind.data,),
                0,
            )
        outline = Outline(b, (op.name, *extra))
        buffers = [outline.buffer(x, alone=True) for x in (*operands, *spare)]
        dims = [outline.size(size) for size in sizes]
        call: Callable[..., Dim] = write
        self._launch(
            write.__name__, outline, lambda w: call(w, buffers, *dims, *extra), size, size * weight
        )
        for x in spare:
            b.create(memref.DeallocOp, [x.value])
        return []

    def _launch(
        self,
        stem: str,
        outline: Outline,
        write: Callable[[Reductions], Dim],
        size: Dim,
        cycles: Dim,
    ) -> None:
        """Kernels that differ only in their buffers and run-time sizes are written once."""
        if (written := self.known.get(key := outline.key())) is None:
            written = self.known[key] = self._write(f"{stem}{len(self.known)}", outline, write)
        b, arguments = self.b, outline.arguments()
        tasks = scalars.substitute(written.tasks, dict(zip(written.parameters, arguments)))
        operands = [
            b.index(scalars.select(as_index(size) == 0, 0, tasks)),
            b.index(cycles),
            *(x.value for x in outline.buffers),
            *(
                b.index(x) if is_index(p) else b.element(x)
                for p, x in zip(written.parameters, arguments)
            ),
        ]
        b.create(ll.LaunchOp, operands, (), {"kernel": SymbolRefAttr(written.name)})

    def _write(self, name: str, outline: Outline, write: Callable[[Reductions], Dim]) -> _Written:
        flat = list(outline.buffers.values())
        parameters = outline.parameters()
        types = [self.b.type_for(x.dtype, [None]) for x in flat]
        types += [INDEX if is_index(x) else storage_type(x.dtype) for x in parameters]
        w = Reductions(self.target, types)
        w.location, block = self.b.location, w.scopes[0].block
        for x, argument in zip(flat, block.args[2:]):
            x.attach(w, argument)
        for parameter, argument in zip(parameters, block.args[2 + len(flat) :]):
            w.bind(parameter, argument)
        tasks = as_index(write(w))
        w.create(func.ReturnOp)
        remove_dead_code(block)
        function = func.FuncOp(name, (block.arg_types, ()), Region(block), "private")
        function.location = self.b.location
        assert self.function.parent is not None
        self.function.parent.add_op(function)
        return _Written(name, parameters, tasks)


@dataclass(frozen=True)
class Schedule(ModulePass):
    """Turn each loop nest on memrefs into a tiled, vectorized kernel that threads can share.

        scf.parallel (%i) { load; addf; store }   ->   ll.launch @kernel0(%x, %y) tasks %n
                                                       func.func private @kernel0(%begin, %end, ...)

    The schedule follows from the nest's structure and the target's vectors and registers.
    """

    name = "schedule"
    target: str = "host"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target, known = find_target(self.target), {}
        for function in public_functions(op):
            _Scheduler(function, target, known).run()
        op.attributes[TARGET] = StringAttr(target.name)
