"""What a call of a kernel becomes: launches of vector code, on temporaries and packed weights."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import astuple, dataclass
from typing import Protocol

import numpy as np
from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.ir import Attribute

from lowerline.dialects.schedule import Schedule, Strategy
from lowerline.lowering.builder import Dim, Expr, Tensor
from lowerline.lowering.cpu.heuristics.loops import loop_schedule
from lowerline.lowering.cpu.kernels.flat import Flattener, cost
from lowerline.lowering.cpu.kernels.groups import Group, Reach
from lowerline.lowering.cpu.kernels.products import Product
from lowerline.lowering.cpu.kernels.reader import Builtin, Kernel
from lowerline.lowering.cpu.kernels.signature import Parameter, Signature
from lowerline.lowering.cpu.kernels.writer import scalar_type
from lowerline.lowering.cpu.steps.constants import derived_constant
from lowerline.lowering.cpu.steps.copies import Define
from lowerline.lowering.cpu.vector import builtins
from lowerline.lowering.cpu.vector.groups import PROGRESS_WORDS, GroupWriter, block_size
from lowerline.lowering.cpu.vector.nests import nest_writer
from lowerline.lowering.cpu.vector.reductions import KernelWriter
from lowerline.lowering.expr import integers, scalars
from lowerline.lowering.expr.nodes import TRUE, Opaque, Var, as_index, index_for
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.expr.traversal import find, substitute, substitute_all
from lowerline.lowering.rewriting.nest import Nest
from lowerline.support.dtypes import I64
from lowerline.support.types import INDEX

Write = Callable[[KernelWriter], None]

_BYTES_PER_CYCLE = 32  # of weights, from the second-level cache


class Functions(Protocol):
    def symbol(self, suffix: str, signature: Signature, write: Write) -> SymbolRefAttr:
        """Of the function of vector code that has this signature's key, written if it is new."""
        ...


@dataclass(frozen=True)
class Launch:
    symbol: SymbolRefAttr
    buffers: Sequence[Tensor]
    scalars: Sequence[Expr]
    """The number of tasks, which may load what an earlier launch wrote; the cost; the arguments."""
    types: Sequence[Attribute]


class LaunchPlan:
    """In terms of the kernel's parameters."""

    def __init__(self, kernel: Kernel, functions: Functions) -> None:
        self.kernel, self._functions = kernel, functions
        self.threads = Opaque(I64, is_size=True)
        self.sizes: dict[Tensor, Dim] = {x: x.size for x in kernel.temporaries}
        """How many elements each temporary takes."""
        self.launches: list[Launch] = []
        self._hidden: dict[Expr, Expr] = {}

    def hidden(self, size: Dim) -> Expr:
        """A size that code takes as an argument, so that it serves kernels of other sizes too."""
        self._hidden[made := Opaque(I64, is_size=True)] = as_index(size)
        return made

    def reshaped(self, x: Tensor, shape: Sequence[Dim]) -> Tensor:
        made = Parameter(self.kernel.b, x.dtype, shape, x.is_constant)
        made.base = x.root
        return made

    def for_each_thread(self, dtype: np.dtype, size: Dim) -> Tensor:
        """A new buffer, with so many elements for each."""
        made = Parameter(self.kernel.b, dtype, [self.threads * size], False)
        self.sizes[made] = made.size
        return made

    def temporary(self, axes: Sequence[Var], element: Expr) -> Nest:
        """The nest that fills a new buffer. It is not launched yet."""
        target = Parameter(self.kernel.b, element.dtype, [axis.extent for axis in axes], False)
        self.sizes[target] = substitute(as_index(target.size), self._hidden)
        return Nest(axes, target, [*map(index_for, axes)], element).in_memory_order()

    def define(self, axes: Sequence[Var], element: Expr, lanes: int, suffix: str) -> Tensor:
        """A constant if it can be one, and else a temporary that a launch of its own fills."""
        if (constant := derived_constant(axes, element)) is not None:
            return constant
        nest = self.temporary(axes, element)
        self.launch(nest, loop_schedule(nest, lanes), suffix)
        return nest.target

    def definer(self, lanes: int) -> Define:
        return lambda axes, element, suffix: self.define(axes, element, lanes, suffix)

    def launch(self, nest: Nest, schedule: Schedule, suffix: str = "", when: Expr = TRUE) -> None:
        flattener, signature = Flattener(), Signature(self.kernel.b, is_flat=True)
        signature.nest(flat := flattener.nest(nest))
        writer = nest_writer(flat, schedule)
        tasks = scalars.select(when & (as_index(nest.size) != 0), writer.tasks, 0)
        work = _cycles(nest, 1 if schedule.strategy is Strategy.WALK else schedule.lanes)
        self.add(suffix, flattener, signature, schedule, writer.write, tasks, work)

    def launch_group(
        self, group: Group, blocking: Schedule, schedules: Sequence[Schedule], suffix: str = ""
    ) -> None:
        """Nothing outside the group may read the temporaries that it writes."""
        block, private = block_size(group, blocking), set[Tensor]()
        flattener, signature = Flattener(), Signature(self.kernel.b, is_flat=True)
        for x, size in group.row_sizes().items():
            if x in self.sizes and group.leads_with_rows(x):
                self.sizes[x] = self.threads * group.window(x).rows(block) * size
                private.add(flattener.buffer(x, self.sizes[x]))
        flat = Group([*map(flattener.nest, group.nests)], group.rows)
        for nest, rows in zip(flat.nests, flat.rows):
            signature.nest(nest)
            signature.note(signature.expressions([*rows, block]), nest.target in private)
        windows: dict[Tensor, Reach] = {flattener.buffer(x): group.window(x) for x in group.windows}
        progress = None
        if any(x.halo for x in windows.values()):
            slots = [Var(self.threads * PROGRESS_WORDS)]
            progress = flattener.buffer(
                self.define(slots, as_index(-1), schedules[0].lanes, "start")
            )
            signature.buffer(progress)
        signature.note(*((signature.buffer(x), *astuple(each)) for x, each in windows.items()))
        writer = GroupWriter(flat, block, schedules, private, windows, progress)
        tasks = scalars.select(as_index(integers.product(group.extents)) != 0, writer.tasks, 0)
        work = sum(_cycles(nest, x.lanes) for nest, x in zip(group.nests, schedules))
        self.add(suffix, flattener, signature, tuple(schedules), writer.write, tasks, work)

    def launch_builtin(self, builtin: Builtin, schedule: Schedule) -> None:
        flattener, signature = Flattener(), Signature(self.kernel.b, is_flat=True)
        loops = builtins.loops_of(builtin.op, builtin.operands)
        spare = [self.for_each_thread(*each) for each in loops.spare]
        buffers = [flattener.buffer(x) for x in (*builtin.operands, *spare)]
        signature.note(builtin.op.name, *map(str, builtin.op.properties.values()))
        signature.note(*map(signature.buffer, buffers), signature.expressions(loops.sizes))

        def write(w: KernelWriter) -> None:
            w.use_lanes(schedule.lanes)
            loops.write(w, buffers)

        tasks = scalars.select(as_index(builtin.operands[0].size) != 0, loops.tasks, 0)
        self.add("", flattener, signature, schedule, write, tasks, loops.cycles)

    def add(
        self,
        suffix: str,
        flattener: Flattener,
        signature: Signature,
        schedule: Hashable,
        write: Write,
        tasks: Expr,
        cycles: Dim,
    ) -> None:
        signature.note(str(schedule))
        symbol = self._functions.symbol(suffix, signature, write)
        shaped: dict[Tensor, Tensor] = {flat: x for x, flat in flattener.flat.items()}
        buffers = [shaped[x] for x in signature.buffers]
        types = [scalar_type(x) for x in signature.scalars]
        values = substitute_all([tasks, as_index(cycles), *signature.scalars], self._hidden)
        self.launches.append(Launch(symbol, buffers, values, [INDEX, INDEX, *types]))


def _cycles(nest: Nest, lanes: int) -> Dim:
    """A product of few rows mostly waits for its weights."""
    product = Product.of(nest)
    weights = {x.tensor for x in find(product.result, Load)} if product else ()
    read = sum(x.size * x.dtype.itemsize for x in weights if x.is_constant)
    return cost(nest.value) * nest.size // lanes + read // _BYTES_PER_CYCLE
