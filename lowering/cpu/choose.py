"""Gives each kernel its schedule."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr
from xdsl.passes import ModulePass

from lowerline.dialects import ll
from lowerline.dialects.schedule import SCHEDULE, Schedule, ScheduleAttr, Strategy
from lowerline.lowering.builder import Tensor
from lowerline.lowering.cpu.heuristics.dots import pairs_pay
from lowerline.lowering.cpu.heuristics.groups import group_schedule
from lowerline.lowering.cpu.heuristics.nests import nest_schedule
from lowerline.lowering.cpu.heuristics.tiles import paired_schedule
from lowerline.lowering.cpu.heuristics.winograd import winograd_schedule
from lowerline.lowering.cpu.kernels.groups import groups_of
from lowerline.lowering.cpu.kernels.modules import KernelNames, calls_in, kernels_in, target_of
from lowerline.lowering.cpu.kernels.products import Product
from lowerline.lowering.cpu.kernels.reader import Builtin, Kernel, read_kernel
from lowerline.lowering.cpu.steps.constants import Arrays, contents
from lowerline.lowering.cpu.steps.integer_sums import signed_weights
from lowerline.lowering.cpu.steps.winograd import suits, weights_of
from lowerline.lowering.rewriting.nest import Nest
from lowerline.support.precision import FAST, FULL, check_precision
from lowerline.support.target import Target

_Choice = Callable[[Arrays], Schedule]
"""Of a schedule, by the constants that a call passes."""


def _choice(
    part: Nest | Builtin, target: Target, options: "ChooseSchedules", is_alone: bool
) -> _Choice:
    if isinstance(part, Builtin):
        return lambda _: Schedule(Strategy.BUILTIN, target.lanes)
    optimize, may_round = options.optimize, options.precision == FAST
    usual, product = nest_schedule(part, target, optimize), Product.of(part)
    if (
        product
        and optimize
        and is_alone
        and (winograd := winograd_schedule(product, target, may_round))
    ):
        weights, _ = weights_of(product)
        return lambda arrays: (
            winograd if suits(product, winograd.outputs, contents(weights, arrays)) else usual
        )
    if product and usual.dot and (paired := paired_schedule(product, target)):
        assert (total := product.integer_sum())
        sample = signed_weights(product, total)
        return lambda arrays: paired if pairs_pay(contents(sample, arrays), target) else usual
    return lambda _: usual


def _constants(kernel: Kernel, call: func.CallOp) -> dict[Tensor, np.ndarray]:
    pairs = zip(kernel.parameters, (x.owner for x in call.operands))
    return {
        x: op.value.data
        for x, op in pairs
        if isinstance(op, ll.ConstantOp) and isinstance(x, Tensor)
    }


def _choose(
    function: func.FuncOp, calls: Sequence[func.CallOp], target: Target, options: "ChooseSchedules"
) -> list[tuple[func.FuncOp, list[func.CallOp]]]:
    """Give copies of the function for the calls whose weights need other schedules."""
    kernel = read_kernel(function)
    parts = {op: part for op, part in kernel.parts.items() if SCHEDULE not in op.attributes}
    nests = [part for part in parts.values() if isinstance(part, Nest)]
    if len(nests) == len(kernel.parts) > 1 and SCHEDULE not in function.attributes:
        whole = (x for x in groups_of(nests) if len(x.nests) == len(nests))
        temporaries = set(kernel.temporaries)
        if blocking := next((group_schedule(x, temporaries, target) for x in whole), None):
            function.attributes[SCHEDULE] = ScheduleAttr(blocking)
    choices = [_choice(x, target, options, len(kernel.parts) == 1) for x in parts.values()]
    variants: dict[tuple[Schedule, ...], list[func.CallOp]] = defaultdict(list)
    for call in calls:
        arrays = _constants(kernel, call)
        variants[tuple(choose(arrays) for choose in choices)].append(call)
    copies = []
    for schedules, own in reversed(variants.items()):
        for op, schedule in zip(parts, schedules):
            op.attributes[SCHEDULE] = ScheduleAttr(schedule)
        if own[0] is not calls[0]:
            copies.append((function.clone(), own))
    return copies


@dataclass(frozen=True)
class ChooseSchedules(ModulePass):
    """Write on each op of each kernel how it is to become vector code, unless it says so already.

        ll.contraction ...   ->   ll.contraction ... {schedule = #ll.schedule<contraction, ...>}

    The choice follows from the op's structure and sizes, and from the module's target. Unless it is
    to `optimize`, it packs nothing and leaves Winograd's algorithm out. If the `precision` is fast,
    that algorithm may round its products.
    """

    name = "choose-schedules"
    optimize: bool = True
    precision: str = FULL

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        check_precision(self.precision)
        target, names, calls = target_of(op, self.name), KernelNames(op), calls_in(op)
        for name, function in kernels_in(op).items():
            if calls[name] and not _is_scheduled(function):
                for copy, own in _choose(function, calls[name], target, self):
                    copy.sym_name = StringAttr(names.fresh(name))
                    op.body.block.insert_op_after(copy, function)
                    for call in own:
                        call.callee = SymbolRefAttr(copy.sym_name)


def _is_scheduled(function: func.FuncOp) -> bool:
    writes = (x for x in function.body.ops if not x.results and not x.name.startswith(_BOOKKEEPING))
    return all(SCHEDULE in x.attributes for x in writes)


_BOOKKEEPING = ("memref.dealloc", "func.return")
