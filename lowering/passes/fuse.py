"""Fuses producers into their consumers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import LocationAttr, ModuleOp, UnitAttr
from xdsl.ir import Operation, SSAValue

from lowerline.lowering.builder import Dim, Expr, Tensor
from lowerline.lowering.expr import integers, scalars, traversal
from lowerline.lowering.expr.access import is_linear, is_one_to_one
from lowerline.lowering.expr.contraction import factors_of
from lowerline.lowering.expr.integers import Polynomial
from lowerline.lowering.expr.nodes import TRUE, Const, Var, index_for
from lowerline.lowering.expr.reductions import Reduce
from lowerline.lowering.expr.scalars import Select
from lowerline.lowering.expr.tensor import Load, masked
from lowerline.lowering.expr.traversal import find, substitute, walk
from lowerline.lowering.rewriting.rebuilder import NESTED, Rebuilder, RebuildPass
from lowerline.support.locations import fused

_LARGEST_BODY = 400  # expressions; a longer chain is cut, which keeps compile time linear
_MOST_OPERANDS = 24  # more would be short of registers, and slow to compile
_LONGEST_WAIT = 16  # tensors that are put off behind one another, and then made in one recursion
_SHORTEST_RUN = 16  # padding is read in place only between runs of this many products


@dataclass(frozen=True)
class _Producer:
    axes: Sequence[Var]
    body: Expr
    is_view: bool
    """Whether it only moves elements, so that it costs nothing to repeat."""
    readers: int
    location: LocationAttr


class _Fuser(Rebuilder):
    def __init__(self, function: func.FuncOp, reductions: bool) -> None:
        if reductions:
            function.attributes[NESTED] = UnitAttr()
        super().__init__(function)
        self.producers: dict[Tensor, _Producer] = {}
        self.waits: dict[Tensor | None, int] = {}

    def tensor(self, old: SSAValue, axes: Sequence[Var], body: Expr) -> Tensor:
        body = self._absorbed(axes, body)
        readers = _readers(old)
        if body.height <= _LARGEST_BODY and (_is_view(body) or readers == 1):
            return self._deferred(_Producer(axes, body, _is_view(body), readers, self.b.location))
        return self.b.define(axes, body)

    def reshape(self, old: SSAValue, x: Tensor, shape: Sequence[Dim]) -> Tensor:
        """A reshape that only splits axes is a view like any other. Whole, it is still no copy."""
        result = self.b.view(x, shape)
        axes = [Var(size) for size in shape]
        position = integers.linearize(map(index_for, axes), shape)
        indices = integers.delinearize(position, x.shape)
        if result is not x and result.array is None and x.elements is None:
            body = x.load(indices)
            if not isinstance(body, Load) or is_linear(body, axes):
                self.producers[result] = _Producer(axes, body, True, _readers(old), self.b.location)
        return result

    def _deferred(self, producer: _Producer) -> Tensor:
        b, axes, body, location = self.b, producer.axes, producer.body, self.b.location
        loads = find(body, Load)
        is_static = all(isinstance(axis.extent, int) for axis in axes)
        is_constant = loads and is_static and all(x.tensor.array is not None for x in loads)
        waiting = [load.tensor for load in loads if not load.tensor.is_emitted]
        wait = 1 + max((self.waits.get(y, 0) for x in waiting for y in (x, x.base)), default=0)
        if is_constant or wait > _LONGEST_WAIT:
            return b.define(axes, body)

        def emit() -> SSAValue:
            b.location = location
            whole = producer.is_view and producer.readers == 1
            return b.define(axes, self._absorbed(axes, body, final=True) if whole else body).value

        made = Tensor(b, body.dtype, [axis.extent for axis in axes], emit)
        self.producers[made], self.waits[made] = producer, wait
        return made

    def _absorbed(self, axes: Sequence[Var], body: Expr, final: bool = False) -> Expr:
        """The body with every producer put in that costs no more there than on its own."""
        shared: set[Tensor] = set()
        while True:
            loads = find(body, Load)
            counts = Counter(load.tensor for load in loads)
            for load in loads:
                producer = self.producers.get(load.tensor)
                if producer is None or (load.tensor.is_emitted and not producer.is_view):
                    continue
                once = (
                    producer.readers == 1 and counts[load.tensor] == 1 and load.tensor not in shared
                )
                if not producer.is_view and (not once or (_is_view(body) and not final)):
                    continue  # a view waits: its readers may do better with what it shows
                mask, *indices = load.args
                inlined = substitute(producer.body, dict(zip(producer.axes, indices)))
                inlined = scalars.select(mask, masked(inlined, mask), scalars.zero(load.dtype))
                if self._pays(axes, body, load, inlined, producer.is_view, once):
                    if not once:
                        shared.update(x.tensor for x in find(inlined, Load))
                    body = traversal.replace(body, {load: inlined})
                    if not producer.is_view:  # a reduction takes the time, so it names the kernel
                        both = [self.b.location, producer.location]
                        self.b.location = fused(*both[:: -1 if find(inlined, Reduce) else 1])
                    break
            else:
                if _is_view(body):  # its readers may still take the producer in
                    return body
                for load in loads:
                    _ = load.tensor.value
                return body

    def _pays(
        self, axes: Sequence[Var], body: Expr, load: Expr, inlined: Expr, is_view: bool, once: bool
    ) -> bool:
        reductions = find(body, Reduce)
        around = next((x for x in reductions if load in set(walk(x.args))), None)
        loops = [*axes, *(around.loops if around is not None else ())]
        if is_view:
            return around is None or self._reads_well(around, inlined, loops)
        parts = list(walk([body, inlined])) if once else []
        operands = {x.tensor for x in parts if isinstance(x, Load)}
        if not once or len(parts) > _LARGEST_BODY or len(operands) > _MOST_OPERANDS:
            return False
        if not is_one_to_one(load, loops) or any(
            x.extent != 1 and x not in load.leaves for x in loops
        ):
            return False
        if find(inlined, Reduce):  # a split axis must still fill the vectors of a register tile
            split = [
                x
                for i in load.indices
                if isinstance(i, Polynomial)
                for x in axes
                if integers.stride(i, x) == 1
            ]
            fills = load.mask is TRUE and all(x.extent % _SHORTEST_RUN == 0 for x in split)
            whole = load.tensor.size == integers.product(axis.extent for axis in axes)
            return self.b.nested and not reductions and fills and whole
        return around is None or not factors_of(around)

    def _reads_well(self, reduction: Expr, view: Expr, loops: Sequence[Var]) -> bool:
        """A reduction reads its operands many times over, so their addresses must stay simple."""
        loads = find(view, Load)
        if not all(is_linear(load, loops) for load in loads):
            return False
        masks = [load.mask for load in loads if load.mask is not TRUE]
        if not masks or not self.b.nested:
            return not masks
        if not (factors := factors_of(reduction)):
            return True
        run = integers.product(k.extent for k in reduction.loops if k not in masks[0].leaves)
        first, second = (factor.leaves.intersection(loops) for factor in factors)
        is_depthwise = first <= second or second <= first
        return is_depthwise or (
            isinstance(view, Load) and isinstance(run, int) and run >= _SHORTEST_RUN
        )


def _readers(value: SSAValue) -> int:
    """How many ops read the tensor; many, if one of them is in a loop or branch of its own."""
    owner = value.owner
    assert isinstance(owner, Operation)
    readers = set()
    for use in value.uses:
        reader = use.operation
        while (parent := reader.parent_op()) and reader.parent is not owner.parent:
            if parent.name != "linalg.generic" and not _in_generic(parent):
                return 2
            reader = parent
        if reader.name != "tensor.dim":
            readers.add(reader)
    return len(readers)


def _in_generic(op: Operation | None) -> bool:
    while op is not None and op.name != "linalg.generic":
        op = op.parent_op()
    return op is not None


def _is_view(body: Expr) -> bool:
    """A constant, an index, or one load, with a constant where it is masked off."""
    if (
        isinstance(body, Select)
        and isinstance(body.args[1], Load)
        and isinstance(body.args[2], Const)
    ):
        return not body.args[0].has_loads and _is_view(body.args[1])
    if isinstance(body, Load):
        return not any(index.has_loads for index in body.args)
    return not body.args


@dataclass(frozen=True)
class Fuse(RebuildPass):
    """Put elementwise producers and views into the generics that read them.

        %a = linalg.generic { addf }
        %b = linalg.generic ins(%a) { maximumf }   ->   %b = linalg.generic { addf; maximumf }

    Nothing but a view goes into the operands of a contraction. With `reductions`, a reduction also
    moves into its consumer, which becomes its epilogue, and padding is read in place.
    """

    name = "fuse"
    reductions: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        """A tensor with several readers has only one once those are fused, so go over it twice."""
        for _ in range(2):
            super().apply(ctx, op)

    def rebuilder(self, function: func.FuncOp) -> Rebuilder:
        return _Fuser(function, self.reductions)
