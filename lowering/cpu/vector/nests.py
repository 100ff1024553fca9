"""The writer for each kind of schedule."""

from dataclasses import replace
from typing import Protocol

from lowerline.dialects.schedule import Schedule, Strategy
from lowerline.lowering.builder import Dim
from lowerline.lowering.cpu.kernels.products import Product
from lowerline.lowering.cpu.kernels.transposes import Transpose
from lowerline.lowering.cpu.vector.elementwise import LoopWriter
from lowerline.lowering.cpu.vector.microkernel import TileWriter
from lowerline.lowering.cpu.vector.reductions import KernelWriter
from lowerline.lowering.cpu.vector.transposing import TransposeWriter
from lowerline.lowering.rewriting.nest import Nest


class NestWriter(Protocol):
    """It knows its number of tasks before it writes, since the code may be in the cache."""

    tasks: Dim

    def write(self, w: KernelWriter) -> None: ...


def nest_writer(nest: Nest, schedule: Schedule) -> NestWriter:
    """For a flat nest. In a group's task, it may have lost the loops that its schedule was for."""
    if schedule.strategy is Strategy.WALK:
        from lowerline.lowering.cpu.vector.walks import WalkWriter  # few models need it

        return WalkWriter(nest, schedule)
    if schedule.strategy is Strategy.CONTRACTION and (product := Product.of(nest)):
        return TileWriter(product, schedule)
    if schedule.strategy is Strategy.TRANSPOSE and (transpose := Transpose.of(nest)):
        return TransposeWriter(transpose, schedule)
    if schedule.strategy in (Strategy.CONTRACTION, Strategy.TRANSPOSE):
        schedule = replace(schedule, strategy=Strategy.PARALLEL, tile=(1, schedule.lanes))
    return LoopWriter(nest, schedule)
