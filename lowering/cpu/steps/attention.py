"""Plans the launches of attention: one for many queries, or two for a few."""

import numpy as np

from lowerline.dialects.schedule import Schedule
from lowerline.lowering.builder import Dim, Expr, Tensor
from lowerline.lowering.cpu.kernels.attention import Heads
from lowerline.lowering.cpu.kernels.flat import Flattener
from lowerline.lowering.cpu.kernels.signature import Parameter, Signature
from lowerline.lowering.cpu.steps.plan import LaunchPlan, Write
from lowerline.lowering.cpu.vector.attention import AttentionWriter
from lowerline.lowering.cpu.vector.decoding import DecodingWriter
from lowerline.lowering.expr import integers, scalars
from lowerline.lowering.expr.nodes import FALSE, as_index
from lowerline.lowering.rewriting.nest import Nest

_SOFTMAX = 16  # operations for each score


def attend(plan: LaunchPlan, nest: Nest, schedule: Schedule) -> None:
    queries = as_index(_heads(nest).queries.extent)
    are_few = queries <= schedule.decode if schedule.decode else FALSE
    for is_wanted, kind in ((~are_few, AttentionWriter), (are_few, DecodingWriter)):
        if is_wanted is not FALSE:
            _launch(plan, nest, schedule, kind, is_wanted & (as_index(nest.size) != 0))


def _heads(nest: Nest) -> Heads:
    heads = Heads.of(nest)
    assert heads is not None
    return heads


def _launch(
    plan: LaunchPlan,
    nest: Nest,
    schedule: Schedule,
    kind: type[AttentionWriter | DecodingWriter],
    is_wanted: Expr,
) -> None:
    """It has no tasks, and its temporaries no memory, unless it `is_wanted`."""
    flattener, signature = Flattener(), Signature(plan.kernel.b, is_flat=True)
    signature.nest(flat := flattener.nest(nest))

    def allocate(dtype: np.dtype, size: Dim) -> Tensor:
        made = Parameter(plan.kernel.b, dtype, [size], False)
        plan.sizes[made] = scalars.select(is_wanted, size, 0)
        signature.buffer(flattener.buffer(made))
        return flattener.buffer(made)

    def add(suffix: str, write: Write, tasks: Dim, operations: Dim) -> None:
        wanted, cycles = scalars.select(is_wanted, tasks, 0), operations // schedule.lanes
        plan.add(suffix, flattener, signature, (suffix, schedule), write, wanted, cycles)

    writer = kind(heads := _heads(flat), schedule, allocate, plan.threads)
    scores = integers.product(x.extent for x in (*heads.batch, *heads.rows, heads.keys))
    operations = scores * (heads.features.extent + heads.column.extent + _SOFTMAX)
    if isinstance(writer, AttentionWriter):
        return add("", writer.write, writer.tasks, operations)
    add("decode", writer.write, writer.tasks, operations)
    add("merge", writer.merge, writer.rows, nest.size * writer.blocks)
