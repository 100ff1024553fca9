"""Gives each kernel its schedule."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from lowerline.dialects import ll
from lowerline.dialects.schedule import SCHEDULE, Schedule, Strategy, schedule_of
from lowerline.lowering.builder import Tensor
from lowerline.lowering.cpu.heuristics.dots import pairs_pay
from lowerline.lowering.cpu.heuristics.groups import group_schedule
from lowerline.lowering.cpu.heuristics.nests import nest_schedule
from lowerline.lowering.cpu.heuristics.tiles import paired_schedule
from lowerline.lowering.cpu.heuristics.winograd import best_tiling, winograd_schedule
from lowerline.lowering.cpu.kernels.groups import groups_of
from lowerline.lowering.cpu.kernels.modules import KernelNames, calls_in, kernels_in, target_of
from lowerline.lowering.cpu.kernels.products import Product
from lowerline.lowering.cpu.kernels.reader import Builtin, Kernel, read_kernel
from lowerline.lowering.cpu.kernels.schedules import KernelSchedule, kernel_digest, scheduled_ops
from lowerline.lowering.cpu.steps.constants import Arrays, contents
from lowerline.lowering.cpu.steps.integer_sums import signed_weights
from lowerline.lowering.cpu.steps.legality import require_possible
from lowerline.lowering.cpu.steps.winograd import suits, weights_of
from lowerline.lowering.cpu.tuned import parse_tuned
from lowerline.lowering.rewriting.nest import Nest
from lowerline.support import plugins
from lowerline.support.errors import InputError
from lowerline.support.precision import FAST, FULL, check_precision
from lowerline.support.target import Target


class _Choice:
    """Of one op's schedule. It may depend on the constants that a call passes."""

    def __init__(
        self, op: Operation, kernel: Kernel, target: Target, options: "ChooseSchedules"
    ) -> None:
        self._op, self._part, self._is_alone = op, kernel.parts[op], len(kernel.parts) == 1
        self._target, self._optimize = target, options.optimize
        self._may_round = options.precision == FAST
        self._product = Product.of(self._part) if isinstance(self._part, Nest) else None
        self._given = schedule_of(op)

    def choose(self, arrays: Arrays) -> Schedule:
        if self._given:
            return self._given
        chosen = next(x for x in self._candidates if self.suits(x, arrays))
        for heuristic in plugins.added("heuristics"):
            if (other := heuristic(self._op, chosen, self._target)) not in (None, chosen):
                if not isinstance(other, Schedule):
                    raise InputError(f"{heuristic.__name__} must give a Schedule or None")
                chosen = other if self.suits(other, arrays) else chosen
        return chosen

    @cached_property
    def _candidates(self) -> list[Schedule]:
        """The best first. The last suits any weights."""
        part, product, target = self._part, self._product, self._target
        if isinstance(part, Builtin):
            return [Schedule(Strategy.BUILTIN, target.lanes)]
        usual, better = nest_schedule(part, target, self._optimize), None
        if product and self._optimize and self._is_alone and (axes := best_tiling(product, target)):
            better = winograd_schedule(product, axes, target, self._may_round)
        if product and usual.dot and not better:
            better = paired_schedule(product, target)
        return [*filter(None, [better]), usual]

    def suits(self, schedule: Schedule, arrays: Arrays) -> bool:
        """Whether it is accurate enough for these weights, and they do not slow it down."""
        if not (product := self._product):
            return True
        if schedule.strategy is Strategy.WINOGRAD:
            require_possible(product.nest, schedule)
            if schedule.round and not self._may_round:
                return False
            return suits(product, schedule.outputs, contents(self._weights, arrays))
        if schedule.paired == 1:
            require_possible(product.nest, schedule)
            return pairs_pay(contents(self._signed_weights, arrays), self._target)
        return True

    @cached_property
    def _weights(self) -> Tensor:
        assert self._product
        return weights_of(self._product)[0]

    @cached_property
    def _signed_weights(self) -> Tensor:
        assert self._product and (total := self._product.integer_sum())
        return signed_weights(self._product, total)


def _constants(kernel: Kernel, call: func.CallOp) -> dict[Tensor, np.ndarray]:
    pairs = zip(kernel.parameters, (x.owner for x in call.operands))
    return {
        x: op.value.data
        for x, op in pairs
        if isinstance(op, ll.ConstantOp) and isinstance(x, Tensor)
    }


def _group(function: func.FuncOp, kernel: Kernel, target: Target) -> Schedule | None:
    parts = [part for op, part in kernel.parts.items() if SCHEDULE not in op.attributes]
    nests = [part for part in parts if isinstance(part, Nest)]
    if SCHEDULE in function.attributes or not len(nests) == len(kernel.parts) > 1:
        return schedule_of(function)
    whole = (x for x in groups_of(nests) if len(x.nests) == len(nests))
    return next((group_schedule(x, set(kernel.temporaries), target) for x in whole), None)


def _choose(
    function: func.FuncOp,
    calls: Sequence[func.CallOp],
    target: Target,
    options: "ChooseSchedules",
    tuned: KernelSchedule | None,
) -> dict[KernelSchedule, list[func.CallOp]]:
    kernel, chosen = read_kernel(function), defaultdict[KernelSchedule, list[func.CallOp]](list)
    choices = [_Choice(op, kernel, target, options) for op in kernel.parts]
    if tuned and len(tuned.ops) != len(choices):
        name = function.sym_name.data
        raise InputError(f"the file of schedules must have {len(choices)} ops for @{name}")
    group = _group(function, kernel, target)
    for call in calls:
        arrays = _constants(kernel, call)
        if tuned and all(x.suits(own, arrays) for x, own in zip(choices, tuned.ops)):
            chosen[tuned].append(call)
        else:
            chosen[KernelSchedule(tuple(x.choose(arrays) for x in choices), group)].append(call)
    return chosen


def _tuned_for(text: str, target: Target) -> dict[str, KernelSchedule]:
    """By digest."""
    if not text:
        return {}
    if (tuned := parse_tuned(text)).family != target.family:
        message = "the schedules were tuned for %s, so they are not used for %s"
        logging.getLogger("lowerline").warning(message, tuned.family, target.family)
        return {}
    return {x.digest: x.schedule for x in tuned.kernels}


@dataclass(frozen=True)
class ChooseSchedules(ModulePass):
    """Write on each op of each kernel how it is to become vector code, unless it says so already.

        ll.contraction ...   ->   ll.contraction ... {schedule = #ll.schedule<contraction, ...>}

    The choice follows from the op's structure and sizes, and from the module's target. Unless it is
    to `optimize`, it packs nothing and leaves Winograd's algorithm out. If the `precision` is fast,
    that algorithm may round its products. The text of a file of `tuned` schedules goes before
    plug-ins' heuristics, and those before ours. Calls whose weights need other schedules get a copy
    of the kernel.
    """

    name = "choose-schedules"
    optimize: bool = True
    precision: str = FULL
    tuned: str = ""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        check_precision(self.precision)
        target, names, calls = target_of(op, self.name), KernelNames(op), calls_in(op)
        tuned = _tuned_for(self.tuned, target)
        for name, function in kernels_in(op).items():
            are_missing = [SCHEDULE not in x.attributes for x in scheduled_ops(function)]
            if not calls[name] or not any(are_missing):
                continue
            known = tuned.get(kernel_digest(function)) if tuned and all(are_missing) else None
            (first, _), *others = _choose(function, calls[name], target, self, known).items()
            first.write_to(function)
            for schedule, own in reversed(others):
                schedule.write_to(copy := function.clone())
                copy.sym_name = StringAttr(names.fresh(name))
                op.body.block.insert_op_after(copy, function)
                for call in own:
                    call.callee = SymbolRefAttr(copy.sym_name)
