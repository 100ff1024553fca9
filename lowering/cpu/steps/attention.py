"""Plans the launches of attention: one for whole tiles of queries, and two for a few."""

import numpy as np

from lowerline.dialects.schedule import Schedule
from lowerline.lowering.builder import Dim, Tensor
from lowerline.lowering.cpu.kernels.attention import Heads
from lowerline.lowering.cpu.kernels.flat import Flattener
from lowerline.lowering.cpu.kernels.signature import Parameter, Signature
from lowerline.lowering.cpu.steps.plan import LaunchPlan, Write
from lowerline.lowering.cpu.vector.attention import AttentionWriter
from lowerline.lowering.cpu.vector.decoding import DecodingWriter
from lowerline.lowering.expr import integers, scalars
from lowerline.lowering.expr.nodes import Var, as_index, index_for
from lowerline.lowering.expr.traversal import substitute_all
from lowerline.lowering.rewriting.nest import Nest

_SOFTMAX = 16  # operations for each score


def attend(plan: LaunchPlan, nest: Nest, schedule: Schedule) -> None:
    """The queries that are left over from whole tiles are decoded, if they are few."""
    queries, few = _heads(nest).queries, as_index(0)
    if schedule.decode:
        rest = as_index(queries.extent) % schedule.tile[1]
        few = scalars.select(rest <= schedule.decode, rest, 0)
    many = scalars.maximum(queries.extent - few, 0)
    for kind, first, count in ((AttentionWriter, 0, many), (DecodingWriter, many, few)):
        if count.high:
            own = Var(count)
            value, *indices = substitute_all(
                [nest.value, *nest.indices], {queries: first + index_for(own)}
            )
            loops = [own if loop is queries else loop for loop in nest.loops]
            _launch(
                plan, Nest(loops, nest.target, indices, value).in_memory_order(), schedule, kind
            )


def _heads(nest: Nest) -> Heads:
    heads = Heads.of(nest)
    assert heads is not None
    return heads


def _launch(
    plan: LaunchPlan,
    nest: Nest,
    schedule: Schedule,
    kind: type[AttentionWriter | DecodingWriter],
) -> None:
    is_wanted = as_index(nest.size) != 0  # or else it has no tasks, and takes no memory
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
