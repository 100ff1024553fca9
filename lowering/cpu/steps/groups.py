"""Plans the launch of a group of nests."""

from collections.abc import Sequence
from functools import partial

from lowerline.dialects.schedule import Schedule, Strategy
from lowerline.lowering.builder import Expr, Tensor
from lowerline.lowering.cpu.heuristics.loops import loop_schedule
from lowerline.lowering.cpu.kernels.groups import Group, rows_of
from lowerline.lowering.cpu.kernels.splitting import split_loops
from lowerline.lowering.cpu.steps.legality import require, require_possible
from lowerline.lowering.cpu.steps.packing import packed
from lowerline.lowering.cpu.steps.plan import LaunchPlan
from lowerline.lowering.cpu.steps.softmax import with_decays
from lowerline.lowering.expr.nodes import Var
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.expr.traversal import find
from lowerline.lowering.rewriting.nest import Nest


def launch_group(
    plan: LaunchPlan, group: Group, blocking: Schedule, schedules: Sequence[Schedule]
) -> None:
    most = len(group.extents)
    require(blocking.rows <= most, blocking, f"its nests share only {most} loops as rows")
    group, members = group.outermost(blocking.rows), list[tuple[Nest, Sequence[Var], Schedule]]()

    def define(lanes: int, axes: Sequence[Var], element: Expr, suffix: str) -> Tensor:
        """What comes from the group's own results is computed by a further member."""
        nests, rows = [x for x, _, _ in members], [x for _, x, _ in members]
        if {x.target.root for x in nests}.isdisjoint(x.tensor.root for x in find(element, Load)):
            return plan.define(axes, element, lanes, suffix)
        own = rows_of(made := plan.temporary(axes, element), Group(nests, rows))
        require(len(own) == blocking.rows, blocking, f"the {suffix} of an operand needs all rows")
        members.append((made, own, loop_schedule(made, lanes)))
        return made.target

    for nest, rows, schedule in zip(group.nests, group.rows, schedules):
        is_simple = schedule.strategy not in (Strategy.WINOGRAD, Strategy.ATTENTION)
        require(is_simple and not schedule.stage, schedule, "it cannot be part of a group")
        require_possible(split_loops(nest), schedule)
        nest = with_decays(nest, [x for x, _, _ in members])
        nest = packed(plan, split_loops(nest, set(rows)), schedule, partial(define, schedule.lanes))
        members.append((nest, rows, schedule))
    nests, rows, schedules = zip(*members)
    group = Group(nests, rows)
    reason = "only temporaries can be read through windows, which must be narrow and of one stride"
    require(group.has_room_for_windows(plan.sizes), blocking, reason)
    plan.launch_group(group, blocking, schedules)
