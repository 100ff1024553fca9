"""The loops of the ops that are no formulas."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from lowerline.dialects import ll
from lowerline.lowering.builder import Dim, Tensor
from lowerline.lowering.cpu.vector import sorting, structured
from lowerline.lowering.cpu.vector.reductions import KernelWriter
from lowerline.support.attributes import from_attribute

_SORT_CYCLES, _SCAN_CYCLES = 16, 2  # for each element


@dataclass(frozen=True)
class BuiltinLoops:
    function: Callable[..., None]
    sizes: Sequence[Dim]
    settings: Sequence[str]
    tasks: Dim = 1
    cycles: Dim = 0
    spare: Sequence[tuple[np.dtype, Dim]] = ()
    """Further buffers, with the number of elements that each thread needs."""

    def write(self, w: KernelWriter, buffers: Sequence[Tensor]) -> None:
        self.function(w, buffers, *self.sizes, *self.settings)


def loops_of(op: ll.StructuredOp, operands: Sequence[Tensor]) -> BuiltinLoops:
    first, settings = operands[0], [from_attribute(x) for x in op.properties.values()]
    match op:
        case ll.SortOp():
            (rows, length), wanted = first.shape, operands[1].shape[1]
            spare = [(x.dtype, 2 * length) for x in operands]
            cycles = _SORT_CYCLES * first.size
            return BuiltinLoops(sorting.sort, (rows, length, wanted), settings, rows, cycles, spare)
        case ll.ScanOp():
            tasks = first.shape[0] * structured.column_blocks(first.shape[2])
            cycles = _SCAN_CYCLES * first.size
            return BuiltinLoops(structured.scan, first.shape, settings, tasks, cycles)
        case ll.NonZeroOp():
            return BuiltinLoops(structured.nonzero, (first.size, operands[1].size), settings)
        case _:
            return BuiltinLoops(structured.scatter, (first.size, *operands[2].shape), settings)
