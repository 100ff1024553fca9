"""Plans the launches of a kernel, as its schedules say."""

from collections.abc import Sequence

from xdsl.dialects import func
from xdsl.ir import Operation

from lowerline.dialects.schedule import Schedule, Strategy, schedule_of
from lowerline.lowering.cpu.kernels.groups import groups_of
from lowerline.lowering.cpu.kernels.products import Product
from lowerline.lowering.cpu.kernels.reader import Builtin, read_kernel
from lowerline.lowering.cpu.kernels.splitting import split_loops
from lowerline.lowering.cpu.steps.attention import attend
from lowerline.lowering.cpu.steps.groups import launch_group
from lowerline.lowering.cpu.steps.legality import require, require_possible, require_sane
from lowerline.lowering.cpu.steps.packing import packed
from lowerline.lowering.cpu.steps.plan import Functions, LaunchPlan
from lowerline.lowering.cpu.steps.winograd import convolve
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
    launch_group(plan, groups[0], blocking, schedules)
