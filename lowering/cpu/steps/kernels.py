"""Plans the launches of a kernel, as its schedules say."""

from collections.abc import Sequence
from functools import partial

from xdsl.dialects import func
from xdsl.ir import Operation

from lowerline.dialects.schedule import Schedule, Strategy, schedule_of
from lowerline.lowering.builder import Expr, Tensor
from lowerline.lowering.cpu.heuristics.loops import loop_schedule
from lowerline.lowering.cpu.kernels.groups import Group, groups_of, rows_of
from lowerline.lowering.cpu.kernels.products import Product
from lowerline.lowering.cpu.kernels.reader import Builtin, read_kernel
from lowerline.lowering.cpu.kernels.splitting import split_loops
from lowerline.lowering.cpu.steps.attention import attend
from lowerline.lowering.cpu.steps.legality import require, require_possible, require_sane
from lowerline.lowering.cpu.steps.packing import packed
from lowerline.lowering.cpu.steps.plan import Functions, LaunchPlan
from lowerline.lowering.cpu.steps.softmax import with_decays
from lowerline.lowering.cpu.steps.winograd import convolve
from lowerline.lowering.expr.nodes import Var
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.expr.traversal import find
from lowerline.lowering.rewriting.nest import Nest
from lowerline.support.errors import ModelError


def plan_kernel(function: func.FuncOp, functions: Functions) -> LaunchPlan:
    plan = LaunchPlan(kernel := read_kernel(function), functions)
    parts, schedules = list(kernel.parts.values()), [*map(_schedule, kernel.parts)]
    if blocking := schedule_of(function):
        _plan_group(plan, parts, blocking, schedules)
    else:
        for part, schedule in zip(parts, schedules):
            _plan_part(plan, part, schedule)
    return plan


def _schedule(op: Operation) -> Schedule:
    if (schedule := schedule_of(op)) is None:
        raise ModelError(f"a {op.name} has no schedule: run choose-schedules first")
    return schedule


def _plan_part(plan: LaunchPlan, part: Nest | Builtin, schedule: Schedule) -> None:
    if isinstance(part, Builtin):
        require(schedule.strategy is Strategy.BUILTIN, schedule, f"{part.op.name} is builtin")
        require_sane(schedule)
        return plan.launch_builtin(part, schedule)
    require_possible(nest := split_loops(part), schedule)
    if schedule.strategy is Strategy.ATTENTION:
        attend(plan, nest, schedule)
    elif schedule.strategy is Strategy.WINOGRAD and (product := Product.of(nest)):
        convolve(plan, product, schedule)
    else:
        plan.launch(packed(plan, nest, schedule), schedule)


def _plan_group(
    plan: LaunchPlan,
    parts: Sequence[Nest | Builtin],
    blocking: Schedule,
    schedules: Sequence[Schedule],
) -> None:
    require(blocking.strategy is Strategy.GROUP, blocking, "a function takes a group schedule")
    require_sane(blocking)
    nests = [part for part in parts if isinstance(part, Nest)]
    groups = [x for x in groups_of(nests) if len(x.nests) == len(parts)] if nests else []
    require(groups, blocking, "an op needs more of another's output than a window of rows")
    _launch_group(plan, groups[0], blocking, schedules)


def _launch_group(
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
        require(is_simple, schedule, "it cannot be part of a group")
        require_possible(split_loops(nest), schedule)
        nest = with_decays(nest, [x for x, _, _ in members])
        nest = packed(plan, split_loops(nest, set(rows)), schedule, partial(define, schedule.lanes))
        members.append((nest, rows, schedule))
    nests, rows, schedules = zip(*members)
    group = Group(nests, rows)
    reason = "only temporaries can be read through windows, which must be narrow and of one stride"
    require(group.has_room_for_windows(plan.sizes), blocking, reason)
    plan.launch_group(group, blocking, schedules)
