"""Loops to kernels: each nest becomes a function of vector code, launched over the threads."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, product
from typing import Any

from xdsl.context import Context
from xdsl.dialects import func, memref
from xdsl.dialects.builtin import LocationAttr, ModuleOp, StringAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from lowerline.dialects import ll
from lowerline.dialects.aliases import CONTROL_FLOW, base, buffers_in, is_carried
from lowerline.dialects.signature import TARGET, public_functions
from lowerline.lowering.builder import Tensor
from lowerline.lowering.cpu.schedule.groups import next_group, regrouped
from lowerline.lowering.cpu.schedule.launches import Launcher
from lowerline.lowering.cpu.schedule.splitting import split_loops, unswitch
from lowerline.lowering.rewriting.kernel import Kernel
from lowerline.lowering.rewriting.rebuilder import Rebuilder
from lowerline.support.locations import fused
from lowerline.support.target import HOST, find_target

_LONGEST = 16  # kernels in a group
_TOUCH_MEMORY = ("ll.host", "ll.sort", "ll.scan", "ll.scatter", "ll.nonzero")


def _needs_results(op: Operation) -> bool:
    """Whether the kernels before it must have run."""
    is_nest = op.name == "scf.parallel" and not op.results
    return op.name in _TOUCH_MEMORY or (op.name.startswith("scf.") and not is_nest)


class _Scheduler(Rebuilder):
    """Lets kernels wait until it is known which of them can run as a group."""

    def __init__(self, function: func.FuncOp, launcher: Launcher) -> None:
        super().__init__(function)
        self.launcher = launcher
        self.pending: list[tuple[Kernel, LocationAttr]] = []
        self.dead: dict[Tensor, None] = {}
        """What is to be freed after the pending kernels."""
        self.viewed: dict[Tensor, Tensor] = {}
        self.has_control_flow = any(type(op) in CONTROL_FLOW for op in function.walk())
        self.touched: set[SSAValue] = set()
        """The buffers of the pending kernels and the dead ones."""
        self.carried: set[SSAValue] = set()
        """Those of them that come out of a loop or a branch."""

    def root(self, x: Tensor) -> Tensor:
        return self.viewed.get(x, x)

    def kernel(self, kernel: Kernel) -> None:
        in_place = self.root(kernel.target) in {self.root(x) for x in kernel.sources}
        for part in [kernel] if in_place else unswitch(kernel):
            self.pending.append((split_loops(part), self.b.location))

    def free(self, buffer: Tensor) -> None:
        self.dead[buffer] = None

    def block(
        self, block: Block, arguments: Sequence[Any], until: Operation | None = None
    ) -> list[Any]:
        results = super().block(block, arguments, until)
        if not self.in_kernel:
            self.flush()
        return results

    def op(self, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
        if not self.in_kernel and _needs_results(op):
            self.flush()
        elif self.has_control_flow and not self.in_kernel and not op.results:
            self._wait_for_aliases(op)
        if isinstance(op, ll.StructuredOp):
            self._free(self.launcher.structured(self.b, op, operands))
            return []
        results = super().op(op, operands)
        if isinstance(op, ll.ViewOp):
            self.viewed[results[0]] = self.root(operands[0])
        return results

    def _wait_for_aliases(self, op: Operation) -> None:
        """`root` knows views, but not which memory comes out of a loop or a branch."""
        buffers = {base(x) for x in buffers_in(op)}
        carried = [x for x in buffers if is_carried(x)]
        pairs = chain(product(carried, self.touched), product(buffers, self.carried))
        if any(x is not y and self.aliases.may_alias(x, y) for x, y in pairs):
            self.flush()
        self.touched.update(buffers)
        self.carried.update(carried)

    def flush(self) -> None:
        self.touched, self.carried = set(), set()
        b, location, launcher = self.b, self.b.location, self.launcher
        order = regrouped([kernel for kernel, _ in self.pending], self.root)
        kernels, locations = (
            [self.pending[k][0] for k in order],
            [self.pending[k][1] for k in order],
        )
        last_use = {
            self.root(x): k for k, each in enumerate(kernels) for x in (each.target, *each.sources)
        }
        dying: dict[int | None, list[Tensor]] = {}
        for x in self.dead:
            dying.setdefault(last_use.get(self.root(x)), []).append(x)
        self.pending, self.dead, start = [], {}, 0
        self._free(dying.get(None, ()))
        while start < len(kernels):
            group = next_group(kernels[start : start + _LONGEST], self.root)
            members = range(start, start + (len(group.kernels) if group else 1))
            freed = [x for k in members for x in dying.get(k, ())]
            costliest = max(members, key=lambda k: launcher.least_cycles(kernels[k]))
            b.location = fused(locations[costliest], *(locations[k] for k in members))
            if group:
                freed += launcher.group(b, group, freed)
            else:
                launcher.single(b, kernels[start])
            self._free(freed)
            start = members.stop
        b.location = location

    def _free(self, buffers: Sequence[Tensor]) -> None:
        for x in buffers:
            if x.is_emitted or self.root(x).is_emitted:
                self.b.create(memref.DeallocOp, [x.value])


@dataclass(frozen=True)
class Schedule(ModulePass):
    """Turn each loop nest on memrefs into a tiled, vectorized kernel that threads can share.

        scf.parallel (%i) { load; addf; store }   ->   ll.launch @kernel0(%x, %y) tasks %n
                                                       func.func private @kernel0(%begin, %end, ...)

    The schedule follows from the nest's structure and the target's vectors and registers.
    """

    name = "schedule"
    target: str = HOST

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        launcher = Launcher(op, find_target(self.target))
        for function in public_functions(op):
            _Scheduler(function, launcher).run()
        op.attributes[TARGET] = StringAttr(launcher.target.name)
