"""Moves loop nests into kernel functions, one for all that differ only in their buffers."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import chain, product
from typing import Any

from xdsl.context import Context
from xdsl.dialects import func, memref
from xdsl.dialects.builtin import LocationAttr, ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from lowerline.dialects import ll, signature
from lowerline.dialects.aliases import CONTROL_FLOW, base, buffers_in, is_carried
from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.cpu.heuristics.groups import group_length
from lowerline.lowering.cpu.kernels.flat import cost
from lowerline.lowering.cpu.kernels.merging import merge_kernels
from lowerline.lowering.cpu.kernels.modules import KernelNames
from lowerline.lowering.cpu.kernels.signature import Signature
from lowerline.lowering.cpu.kernels.writer import KernelBody, name_for, write_nest
from lowerline.lowering.expr.nodes import as_index
from lowerline.lowering.rewriting.nest import Nest
from lowerline.lowering.rewriting.rebuilder import Rebuilder
from lowerline.support.errors import ModelError
from lowerline.support.locations import fused
from lowerline.support.target import HOST, Target, find_target

_LONGEST_GROUP = 16


class _Outliner(Rebuilder):
    """Nests wait until it is known which of them can run as a group."""

    def __init__(self, function: func.FuncOp, kernels: "_Kernels") -> None:
        super().__init__(function, fuses=True)
        self.kernels = kernels
        self.pending: list[tuple[Nest, LocationAttr]] = []
        self.dead: dict[Tensor, None] = {}
        """What is to be freed after the pending nests."""
        self.has_control_flow = any(type(op) in CONTROL_FLOW for op in function.body.ops)
        self.touched: set[SSAValue] = set()
        """The buffers of the pending nests and the dead ones."""
        self.carried: set[SSAValue] = set()
        """Those of them that come out of a loop or a branch."""

    def nest(self, nest: Nest) -> None:
        self.pending.append((nest.in_memory_order(), self.b.location))

    def free(self, buffer: Tensor) -> None:
        self.dead[buffer] = None

    def block(
        self, block: Block, arguments: Sequence[Any], until: Operation | None = None
    ) -> list[Any]:
        results = super().block(block, arguments, until)
        if not self.in_formula:
            self.flush()
        return results

    def op(self, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
        if self.in_formula:
            return super().op(op, operands)
        if _needs_results(op):
            self.flush()
        elif self.has_control_flow and not op.results:
            self._wait_for_aliases(op)
        if isinstance(op, ll.StructuredOp):
            self.kernels.call_builtin(self.b, op, operands)
            return []
        return super().op(op, operands)

    def _wait_for_aliases(self, op: Operation) -> None:
        """A tensor knows what it is a view of, but not what comes out of a loop or a branch."""
        buffers = {base(x) for x in buffers_in(op)}
        carried = [x for x in buffers if is_carried(x)]
        pairs = chain(product(carried, self.touched), product(buffers, self.carried))
        if any(x is not y and self.aliases.may_alias(x, y) for x, y in pairs):
            self.flush()
        self.touched.update(buffers)
        self.carried.update(carried)

    def flush(self) -> None:
        self.touched, self.carried = set(), set()
        b, outer = self.b, self.b.location
        nests, locations = [x for x, _ in self.pending], [x for _, x in self.pending]
        last_use = {x.root: k for k, nest in enumerate(nests) for x in (nest.target, *nest.sources)}
        dying: dict[int | None, list[Tensor]] = {}
        for x in self.dead:
            dying.setdefault(last_use.get(x.root), []).append(x)
        dead, self.pending, self.dead, start = self.dead, [], {}, 0
        self._free(dying.get(None, ()))
        while start < len(nests):
            ahead = nests[start : start + _LONGEST_GROUP]
            fresh = (x.target for x in ahead if x.target in dead and _is_fresh(x.target))
            lifetimes = {x: last_use[x.root] + 1 - start for x in fresh}
            end = start + group_length(ahead, lifetimes, self.kernels.target)
            freed = [x for k in range(start, end) for x in dying.get(k, ())]
            members = sorted(range(start, end), key=lambda k: _least_work(nests[k]), reverse=True)
            b.location = fused(locations[members[0]], *locations[start:end])
            self.kernels.call(b, nests[start:end], locations[start:end], freed)
            self._free(freed)
            start = end
        b.location = outer

    def _free(self, buffers: Sequence[Tensor]) -> None:
        for x in buffers:
            if x.is_emitted or x.root.is_emitted:
                self.b.create(memref.DeallocOp, [x.value])


def _needs_results(op: Operation) -> bool:
    """Whether the nests before it must have run."""
    if op.name.startswith("scf."):
        return op.name != "scf.parallel" or bool(op.results)
    return op.name.startswith("ll.") and isinstance(op, ll.HostOp | ll.StructuredOp)


def _is_fresh(buffer: Tensor) -> bool:
    return buffer.is_blank and not buffer.is_emitted


def _least_work(nest: Nest) -> tuple[int, int]:
    each = as_index(cost(nest.value))
    return each.low * as_index(nest.size).low, each.low


class _Kernels:
    def __init__(self, module: ModuleOp, target: Target) -> None:
        self.module, self.target, self.names = module, target, KernelNames(module)
        self._known: dict[Hashable, func.FuncOp] = {}

    def call(
        self,
        b: Builder,
        nests: Sequence[Nest],
        locations: Sequence[LocationAttr],
        freed: Sequence[Tensor],
    ) -> None:
        """A group allocates for itself what nothing else reads."""
        if len(nests) == 1 and any(b.resolve(loop.extent) == 0 for loop in nests[0].loops):
            return  # as a later check on sizes has shown
        signature = Signature(b, is_flat=False)
        for nest in nests:
            signature.nest(nest)
        blank = {x.target for x in nests[:-1] if _is_fresh(x.target)}
        temporaries = blank.intersection(freed)
        signature.note(*(x in temporaries for x in signature.buffers))

        def write() -> func.FuncOp:
            scalars, buffers, renamed = signature.abstracted(nests)
            own = {new for old, new in zip(signature.buffers, buffers) if old in temporaries}
            targets = {nest.target for nest in renamed}
            body = KernelBody(scalars, buffers, targets, own, b.location)
            for nest, body.b.location in zip(renamed, locations):
                write_nest(body.b, nest)
            return body.function(self.names.fresh(name_for(locations, renamed)))

        self._call(b, signature, temporaries, write)

    def call_builtin(self, b: Builder, op: ll.StructuredOp, operands: Sequence[Tensor]) -> None:
        signature = Signature(b, is_flat=False)
        positions = [signature.buffer(x) for x in operands]
        signature.note(op.name, *positions, *op.properties.values())

        def write() -> func.FuncOp:
            scalars, buffers, _ = signature.abstracted(())
            body = KernelBody(scalars, buffers, {buffers[positions[-1]]}, set(), b.location)
            body.b.create(type(op), [buffers[k].value for k in positions], (), op.properties)
            return body.function(self.names.fresh(op.name.removeprefix("ll.")))

        self._call(b, signature, set(), write)

    def _call(
        self,
        b: Builder,
        signature: Signature,
        temporaries: set[Tensor],
        write: Callable[[], func.FuncOp],
    ) -> None:
        if (function := self._known.get(key := signature.key())) is None:
            function = self._known[key] = write()
            self.module.body.block.add_op(function)
        operands = [b.shaped(x, x.shape) for x in signature.buffers if x not in temporaries]
        operands += map(b.typed, signature.scalars, function.body.block.arg_types[len(operands) :])
        b.create(func.CallOp, operands, (), {"callee": SymbolRefAttr(function.sym_name)})


@dataclass(frozen=True)
class OutlineKernels(ModulePass):
    """Move each loop nest on memrefs into a kernel function, which all equal nests share.

        linalg.generic ins(%x) outs(%y) { negf }   ->   func.call @neg_8(%x, %y)
                                                        func.func private @neg_8(...)

    Neighbours that read only nearby rows of each other's results share a kernel. Quantized
    layers that differ only in their scales and zero points get those as arguments.
    """

    name = "outline-kernels"
    target: str = HOST

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if signature.TARGET in op.attributes:
            raise ModelError(f"{self.name}: the kernels of this IR are outlined already")
        kernels = _Kernels(op, find_target(self.target))
        for function in signature.public_functions(op):
            outliner = _Outliner(function, kernels)
            if not outliner.b.buffers and function.function_type.outputs:
                raise ModelError(f"{self.name} needs memrefs: run bufferize first")
            outliner.run()
        merge_kernels(op)
        op.attributes[signature.TARGET] = StringAttr(kernels.target.name)
        op.attributes[signature.STAGE] = StringAttr("kernels")
