"""Writes each distinct kernel once, as a function, and launches it wherever it is needed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, SymbolRefAttr
from xdsl.ir import Region

from lowerline.dialects import ll
from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.builder.emitter import is_index
from lowerline.lowering.cpu.schedule import sorting, structured
from lowerline.lowering.cpu.schedule.groups import Group
from lowerline.lowering.cpu.schedule.kernels import write_group, write_nest
from lowerline.lowering.cpu.schedule.nests import cost
from lowerline.lowering.cpu.schedule.outline import Outline
from lowerline.lowering.cpu.schedule.reductions import KernelWriter
from lowerline.lowering.expr import integers, scalars
from lowerline.lowering.expr.contraction import tile_loads
from lowerline.lowering.expr.nodes import as_index, forget
from lowerline.lowering.expr.traversal import substitute
from lowerline.lowering.rewriting.dead_code import remove_dead_code
from lowerline.lowering.rewriting.kernel import Kernel
from lowerline.support.attributes import from_attribute
from lowerline.support.target import Target
from lowerline.support.types import INDEX, storage_type

_Write = Callable[[KernelWriter], Dim]
"""Writes a kernel's body, and gives the number of its tasks."""


@dataclass(frozen=True)
class _Written:
    name: str
    parameters: Sequence[Expr]
    tasks: Expr
    """In terms of the parameters."""


def _size(kernel: Kernel) -> Dim:
    return integers.product(loop.extent for loop in kernel.loops)


def _threads(b: Builder) -> Expr:
    return b.pinned(b.create(ll.ThreadsOp, (), [INDEX]).results[0], is_size=True)


class Launcher:
    def __init__(self, module: ModuleOp, target: Target) -> None:
        self.module, self.target = module, target
        self._known: dict[object, _Written] = {}

    def single(self, b: Builder, kernel: Kernel) -> None:
        nest = (outline := Outline(b)).nest(kernel)
        size = scalars.select(kernel.is_needed, _size(kernel), 0)
        self._launch("kernel", outline, lambda w: write_nest(w, nest), size, self._cycles(kernel))

    def group(self, b: Builder, group: Group, freed: Sequence[Tensor]) -> list[Tensor]:
        """Give the buffers that the group has had to itself, in place of some that are `freed`."""
        private, threads = {}, _threads(b)
        for member, x in enumerate(kernel.target for kernel in group.kernels):
            if x in set(freed) and not x.is_emitted and group.leads_with_rows(member):
                private[x] = b.empty([threads * group.block * group.row_size(member)], x.dtype)
        outline = Outline(b, tuple(x.target in private for x in group.kernels), private)
        nests = [outline.nest(kernel) for kernel in group.kernels]
        rows = [[outline.loop(loop) for loop in own] for own in group.rows]
        block, own = outline.size(group.block), {outline.buffer(x) for x in private}
        size = integers.product(loop.extent for loop in group.rows[0])
        cycles = sum(map(self._cycles, group.kernels))
        self._launch(
            "group", outline, lambda w: write_group(w, nests, rows, block, own), size, cycles
        )
        return list(private.values())

    def structured(
        self, b: Builder, op: ll.StructuredOp, operands: Sequence[Tensor]
    ) -> list[Tensor]:
        """Give the spare buffers that it has needed."""
        first, spare = operands[0], []
        write: Callable[..., Dim]
        if isinstance(op, ll.SortOp):
            spare = [b.empty([_threads(b), 2, first.shape[1]], x.dtype) for x in operands]
            write, sizes, weight = sorting.sort, (*first.shape, operands[1].shape[1]), 16
        elif isinstance(op, ll.ScanOp):
            write, sizes, weight = structured.scan, first.shape, 2
        elif isinstance(op, ll.NonZeroOp):
            write, sizes, weight = structured.nonzero, (first.size, operands[1].size), 0
        else:
            write, sizes, weight = structured.scatter, (first.size, *operands[2].shape), 0
        size, extra = first.size, [from_attribute(kind) for kind in op.properties.values()]
        outline = Outline(b, (op.name, *extra))
        buffers = [outline.buffer(x, alone=True) for x in (*operands, *spare)]
        dims = [outline.size(size) for size in sizes]
        self._launch(
            write.__name__, outline, lambda w: write(w, buffers, *dims, *extra), size, size * weight
        )
        return spare

    def least_cycles(self, kernel: Kernel) -> tuple[int, int]:
        return as_index(self._cycles(kernel)).low, cost(kernel.value).low

    def _cycles(self, kernel: Kernel) -> Dim:
        cycles = cost(kernel.value) * _size(kernel) // self.target.lanes
        loops = {loop for loop in kernel.loops if loop.extent != 1}
        is_one_row = any(loops <= load.leaves for load in tile_loads(kernel.value))
        return cycles * (1 + is_one_row)  # which waits for its weights

    def _launch(self, stem: str, outline: Outline, write: _Write, size: Dim, cycles: Dim) -> None:
        """Kernels that differ only in their buffers and run-time sizes are written once."""
        if (written := self._known.get(key := outline.key())) is None:
            written = self._known[key] = self._write(f"{stem}{len(self._known)}", outline, write)
        b, arguments = outline.b, outline.arguments()
        tasks = substitute(written.tasks, dict(zip(written.parameters, arguments)))
        operands = [
            b.index(scalars.select(as_index(size) == 0, 0, tasks)),
            b.index(cycles),
            *(x.value for x in outline.arrays()),
            *(
                b.index(x) if is_index(p) else b.element(x)
                for p, x in zip(written.parameters, arguments)
            ),
        ]
        b.create(ll.LaunchOp, operands, (), {"kernel": SymbolRefAttr(written.name)})

    def _write(self, name: str, outline: Outline, write: _Write) -> _Written:
        b, flat, parameters = outline.b, list(outline.buffers.values()), outline.parameters()
        types = [b.type_for(x.dtype, [None]) for x in flat]
        types += [INDEX if is_index(x) else storage_type(x.dtype) for x in parameters]
        w = KernelWriter(self.target, types)
        w.location, block = b.location, w.scopes[0].block
        for x, argument in zip(flat, block.args[3:]):
            x.attach(w, argument)
        for parameter, argument in zip(parameters, block.args[3 + len(flat) :]):
            w.bind(parameter, argument)
        tasks = as_index(write(w))
        w.create(func.ReturnOp)
        remove_dead_code(block)
        function = func.FuncOp(name, (block.arg_types, ()), Region(block), "private")
        function.location = b.location
        self.module.body.block.add_op(function)
        forget()  # no other kernel has these expressions, and the collector would go over them
        return _Written(name, parameters, tasks)
