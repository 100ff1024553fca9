"""Plans the launches of attention."""

from collections.abc import Callable, Sequence

from lowerline.dialects.schedule import Schedule
from lowerline.lowering.cpu.heuristics.loops import loop_schedule
from lowerline.lowering.cpu.kernels.attention import attention_steps
from lowerline.lowering.cpu.kernels.groups import Group
from lowerline.lowering.cpu.steps.plan import LaunchPlan
from lowerline.lowering.rewriting.nest import Nest


def attend(
    plan: LaunchPlan,
    nest: Nest,
    schedule: Schedule,
    plan_part: Callable[[LaunchPlan, Nest, Schedule], None],
    launch_group: Callable[[LaunchPlan, Group, Schedule, Sequence[Schedule]], None],
) -> None:
    group = attention_steps(nest)
    assert group and schedule.scores and schedule.product
    plan.sizes |= {nest.target: nest.target.size for nest in group.nests[:-1]}
    softmax = [loop_schedule(nest, schedule.lanes) for nest in group.nests[1:-1]]
    schedules = [schedule.scores, *softmax, schedule.product]
    if schedule.rows:
        return launch_group(plan, group, schedule, schedules)
    for nest, each in zip(group.nests, schedules):
        plan_part(plan, nest, each)
