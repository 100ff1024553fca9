"""All schedules of a kernel, and a digest by which they find it again."""

from dataclasses import dataclass
from typing import Self

from blake3 import blake3
from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue

from lowerline.dialects.schedule import SCHEDULE, Schedule, ScheduleAttr, schedule_of

_BOOKKEEPING = ("memref.dealloc", "func.return")


def scheduled_ops(function: func.FuncOp) -> list[Operation]:
    """Those that take a schedule."""
    return [x for x in function.body.ops if not x.results and not x.name.startswith(_BOOKKEEPING)]


@dataclass(frozen=True)
class KernelSchedule:
    ops: tuple[Schedule, ...]
    group: Schedule | None = None

    @classmethod
    def of(cls, function: func.FuncOp) -> Self:
        ops = filter(None, map(schedule_of, scheduled_ops(function)))
        return cls(tuple(ops), schedule_of(function))

    def write_to(self, function: func.FuncOp) -> None:
        function.attributes.pop(SCHEDULE, None)
        for op, schedule in zip([function, *scheduled_ops(function)], [self.group, *self.ops]):
            if schedule:
                op.attributes[SCHEDULE] = ScheduleAttr(schedule)

    def summary(self) -> str:
        """The strategies, and any microkernels: `winograd by outer_product`."""

        def word(x: Schedule) -> str:
            microkernel = (x.product or x).microkernel
            return f"{x.strategy} by {microkernel}" if microkernel else x.strategy

        return ", ".join(dict.fromkeys(map(word, self.ops)))


def kernel_digest(function: func.FuncOp) -> str:
    """Of what it computes, whatever its names, its locations and its schedules are."""
    numbers, digest = dict[SSAValue, int](), blake3()
    for op in function.walk():
        made = [*op.results, *(x for each in op.regions for b in each.blocks for x in b.args)]
        numbers |= {x: len(numbers) + k for k, x in enumerate(made)}
        named = sorted((op.properties | op.attributes).items())
        attributes = [f"{name}={x}" for name, x in named if name not in (SCHEDULE, "sym_name")]
        parts = op.name, [numbers[x] for x in op.operands], [str(x.type) for x in made], attributes
        digest.update(repr(parts).encode())
    return digest.hexdigest(8)
