"""Loops to kernels: each nest becomes a function of vector code, launched over the threads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects import func, memref
from xdsl.dialects.builtin import LocationAttr, ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Block, Operation, Region
from xdsl.passes import ModulePass

from lowerline.dialects import ll
from lowerline.dialects.signature import TARGET, public_functions
from lowerline.lowering.builder import Dim, Expr, Tensor, integers, scalars
from lowerline.lowering.builder.emitter import is_index
from lowerline.lowering.builder.expr import as_index
from lowerline.lowering.contraction import tile_loads
from lowerline.lowering.dead_code import remove_dead_code
from lowerline.lowering.kernel import Kernel
from lowerline.lowering.rebuild import Rebuilder
from lowerline.lowering.schedule import sorting, structured
from lowerline.lowering.schedule.groups import Group, next_group, regrouped
from lowerline.lowering.schedule.kernels import write_group, write_nest
from lowerline.lowering.schedule.nests import cost
from lowerline.lowering.schedule.outline import Outline
from lowerline.lowering.schedule.reductions import Reductions
from lowerline.lowering.schedule.splitting import split_loops
from lowerline.support.attributes import from_attribute
from lowerline.support.locations import fused
from lowerline.support.target import Target, find_target
from lowerline.support.types import INDEX, storage_type

_LONGEST = 16  # kernels in a group
_TOUCH_MEMORY = ("memref.load", "memref.store", "ll.host", "ll.sort", "ll.scan", "ll.scatter")


def _is_nest(op: Operation) -> bool:
    return op.name == "scf.parallel" and not op.results


def _size(kernel: Kernel) -> Dim:
    return integers.product(loop.extent for loop in kernel.loops)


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
        self.pending: list[tuple[Kernel, LocationAttr]] = []
        """Kernels wait here until it is known which of them can run as a group."""
        self.dead: dict[Tensor, None] = {}
        """What is to be freed after the pending kernels."""
        self.viewed: dict[Tensor, Tensor] = {}

    def root(self, x: Tensor) -> Tensor:
        return self.viewed.get(x, x)

    def kernel(self, kernel: Kernel) -> None:
        self.pending.append((split_loops(kernel), self.b.location))

    def block(self, block: Block, arguments: Sequence[Any]) -> list[Any]:
        results = super().block(block, arguments)
        if not self.in_kernel:
            self.flush()
        return results

    def flush(self) -> None:
        b, location = self.b, self.b.location
        kernels, locations = [x for x, _ in self.pending], [x for _, x in self.pending]
        order = regrouped(kernels, self.root)
        kernels, locations = [kernels[k] for k in order], [locations[k] for k in order]
        last_use = {
            self.root(x): k for k, each in enumerate(kernels) for x in (each.target, *each.sources)
        }
        dying: dict[int, list[Tensor]] = {}
        for x in self.dead:
            dying.setdefault(last_use.get(self.root(x), 0), []).append(x)
        self.pending, self.dead, start = [], {}, 0
        while start < max(1, len(kernels)):
            group = next_group(kernels[start : start + _LONGEST], self.root) if kernels else None
            end = start + (len(group.kernels) if group else 1)
            freed = [x for k in range(start, end) for x in dying.get(k, ())]
            if kernels:
                b.location = locations[start]
                if group:
                    costliest = max(range(start, end), key=lambda k: self._least_cycles(kernels[k]))
                    b.location = fused(locations[costliest], *locations[start:end])
                freed += self._group(group, freed) if group else self._single(kernels[start])
            for x in freed:
                if x.is_emitted or self.root(x).is_emitted:
                    b.create(memref.DeallocOp, [x.value])
            start = end
        b.location = location

    def _single(self, kernel: Kernel) -> list[Tensor]:
        outline = Outline(self.b)
        nest = outline.nest(kernel)
        self._launch(
            "kernel", outline, lambda w: write_nest(w, nest), _size(kernel), self._cycles(kernel)
        )
        return []

    def _group(self, group: Group, freed: Sequence[Tensor]) -> list[Tensor]:
        """Launch a group, and give the buffers that it has had to itself."""
        b, private = self.b, {}
        threads = self._threads()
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

    def _threads(self) -> Expr:
        return self.b.pinned(self.b.create(ll.ThreadsOp, (), [INDEX]).results[0], is_size=True)

    def _cycles(self, kernel: Kernel) -> Dim:
        cycles = cost(kernel.value) * _size(kernel) // self.target.lanes
        loops = {loop for loop in kernel.loops if loop.extent != 1}
        is_one_row = any(loops <= load.leaves for load in tile_loads(kernel.value))
        return cycles * (1 + is_one_row)  # which waits for its weights

    def _least_cycles(self, kernel: Kernel) -> tuple[int, int]:
        return as_index(self._cycles(kernel)).low, cost(kernel.value).low

    def op(self, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
        if isinstance(op, memref.DeallocOp):
            self.dead[operands[0]] = None
            return []
        if not self.in_kernel and (
            op.name in _TOUCH_MEMORY or op.name.startswith("scf.") and not _is_nest(op)
        ):
            self.flush()
        if not isinstance(op, ll.StructuredOp):
            results = super().op(op, operands)
            if isinstance(op, ll.ViewOp):
                self.viewed[results[0]] = self.root(operands[0])
            return results
        b, first, spare = self.b, operands[0], []
        write: Callable[..., Dim]
        if isinstance(op, ll.SortOp):
            spare = [b.empty([self._threads(), 2, first.shape[1]], x.dtype) for x in operands]
            write, sizes, weight = sorting.sort, (*first.shape, operands[1].shape[1]), 16
        elif isinstance(op, ll.ScanOp):
            write, sizes, weight = structured.scan, first.shape, 2
        else:
            write, sizes, weight = structured.scatter, (first.size, *operands[2].shape), 0
        size, extra = first.size, [from_attribute(kind) for kind in op.properties.values()]
        outline = Outline(b, (op.name, *extra))
        buffers = [outline.buffer(x, alone=True) for x in (*operands, *spare)]
        dims = [outline.size(size) for size in sizes]
        self._launch(
            write.__name__, outline, lambda w: write(w, buffers, *dims, *extra), size, size * weight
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
            *(x.value for x in outline.arrays()),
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
        for x, argument in zip(flat, block.args[3:]):
            x.attach(w, argument)
        for parameter, argument in zip(parameters, block.args[3 + len(flat) :]):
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
