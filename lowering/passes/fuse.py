"""Fuses producers into their consumers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import func, linalg
from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Operation, SSAValue

from lowerline.dialects.fused import FusedOp
from lowerline.lowering.builder import Dim, Expr, Tensor
from lowerline.lowering.expr import integers, scalars
from lowerline.lowering.expr.access import is_linear
from lowerline.lowering.expr.nodes import TRUE, Var, index_for
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.operands import contraction_in
from lowerline.lowering.expr.quantized import quantized
from lowerline.lowering.expr.reductions import Reduce
from lowerline.lowering.expr.tensor import Load, map_loads, masked
from lowerline.lowering.expr.traversal import HAS_LOADS, find, replace, substitute, walk
from lowerline.lowering.passes.attention import as_attention
from lowerline.lowering.passes.fusibility import (
    LARGEST_BODY,
    fused_in,
    is_decoding,
    is_view,
    would_hide,
)
from lowerline.lowering.rewriting.rebuilder import Rebuilder, RebuildPass
from lowerline.support.locations import fused

_LONGEST_CHAIN = 16  # of deferred producers; it bounds the depth of the recursion that makes them
_LONGEST_SOFTMAX = 16  # tensors from the scores to the weights of attention


@dataclass(eq=False)
class _Producer:
    """A tensor as a formula, which its consumers may evaluate in place of loading it."""

    axes: Sequence[Var]
    body: Expr
    location: LocationAttr
    members: set[Operation]
    """The old ops whose work the formula does."""
    consumers: set[Operation] | None
    """The old ops that read the tensor; None if one is in a loop or branch of its own."""
    is_fusible: bool = True
    chain: int = 1
    """The longest chain of deferred producers that ends with it."""
    since_product: int = _LONGEST_SOFTMAX
    """How many tensors lie between it and the nearest contraction before it."""
    has_exp: bool = False
    """Whether one of those is an exponential."""
    is_view: bool = False

    def at(self, load: Load) -> Expr:
        element = substitute(self.body, dict(zip(self.axes, load.indices)))
        if load.mask is TRUE:
            return element
        return scalars.select(load.mask, masked(element, load.mask), scalars.zero(load.dtype))


class _Fuser(Rebuilder):
    """Each tensor is deferred, and made only if some consumer still loads it in the end."""

    def __init__(self, function: func.FuncOp, reductions: bool, fuses_views: bool) -> None:
        super().__init__(function, fuses=reductions)
        self.fuses_views = fuses_views
        self.producers: dict[Tensor, _Producer] = {}
        self.views: dict[Operation, _Producer] = {}

    def tensor(self, old: SSAValue, axes: Sequence[Var], body: Expr) -> Tensor:
        producer = self._producer(old, axes, body)
        self._absorb(producer)
        if self.b.fuses:
            self._recognize_attention(producer)
        loads = find(producer.body, Load)
        is_static = all(isinstance(axis.extent, int) for axis in axes)
        is_constant = loads and is_static and all(x.tensor.is_constant for x in loads)
        if is_constant or producer.body.height > LARGEST_BODY:
            return self._made(producer)
        made = Tensor(self.b, body.dtype, [x.extent for x in axes], lambda: self._value(producer))
        self._remember(made, producer)
        return made

    def reshape(self, old: SSAValue, x: Tensor, shape: Sequence[Dim]) -> Tensor:
        """A reshape that only splits axes is a view like any other. Whole, it is still no copy."""
        if (decoded := self._reshaped_codes(old, x, shape)) is not None:
            return decoded
        result = self.b.view(x, shape)
        is_new = result is not x and not x.is_constant and x.elements is None
        if is_new and result.formula is None and self.fuses_views:
            axes = [Var(size) for size in shape]
            position = integers.linearize(map(index_for, axes), shape)
            producer = self._producer(old, axes, x.load(integers.delinearize(position, x.shape)))
            if isinstance(producer.body, Load):
                producer.is_fusible = is_linear(producer.body, axes)
            self._remember(result, producer)
        elif result is x and x in self.producers:
            self._rename(self.producers[x], old)
        return result

    def _reshaped_codes(self, old: SSAValue, x: Tensor, shape: Sequence[Dim]) -> Tensor | None:
        """Where one scale and zero point decode a whole tensor, its codes are reshaped."""
        source = self.producers.get(x) if self.b.fuses and len(shape) < x.rank else None
        found = quantized(source.body) if source and source.is_view else None
        if not source or not found or found.mask is not TRUE or found.load.mask is not TRUE:
            return None
        stored, place = found.load.tensor, [*map(index_for, source.axes)]
        is_whole = stored.shape == x.shape and found.load is stored.load(place)
        if not is_whole or found.scale.leaves or found.zero.leaves:
            return None
        axes = [Var(size) for size in shape]
        code = self.b.view(stored, shape).load([*map(index_for, axes)])
        return self.tensor(old, axes, replace(source.body, {found.load: code}))

    def _is_view(self, body: Expr) -> bool:
        """For kernels, dequantizing counts as one."""
        return is_view(body) or (self.b.fuses and is_decoding(body))

    def _rename(self, producer: _Producer, old: SSAValue) -> None:
        """The op of `old` gives its operand, so what reads it reads the producer's tensor."""
        consumers = _consumers(old)
        if consumers is None or producer.consumers is None:
            producer.consumers = None
        else:
            producer.consumers = producer.consumers - {old.owner} | consumers

    def _producer(self, old: SSAValue, axes: Sequence[Var], body: Expr) -> _Producer:
        assert isinstance(old.owner, Operation)
        return _Producer(axes, body, self.b.location, {old.owner}, _consumers(old))

    def _remember(self, tensor: Tensor, producer: _Producer) -> None:
        self.producers[tensor] = producer
        producer.is_view = self._is_view(producer.body)
        if producer.is_view:
            self.views.update(dict.fromkeys(producer.members, producer))
        known = {x.tensor: self.producers.get(x.tensor) for x in find(producer.body, Load)}
        sources = {x: source for x, source in known.items() if source}
        for x, source in sources.items():
            if source.chain >= _LONGEST_CHAIN:
                _ = x.value
            elif not x.is_emitted:
                producer.chain = max(producer.chain, source.chain + 1)
        if contraction_in(producer.body) is not None:
            producer.since_product = 0
        elif near := [x for x in sources.values() if x.since_product < _LONGEST_SOFTMAX]:
            producer.since_product = 1 + max(x.since_product for x in near)
            own = (x.op is Op.EXP for x in walk([producer.body], HAS_LOADS))
            producer.has_exp = any(x.has_exp for x in near) or any(own)

    def _made(self, producer: _Producer) -> Tensor:
        for load in find(producer.body, Load):
            _ = load.tensor.value
        self.b.location = producer.location
        return self.b.define(producer.axes, producer.body)

    def _value(self, producer: _Producer) -> SSAValue:
        if producer.is_view and len(producer.consumers or ()) == 1:
            self._absorb(producer, is_final=True)
        return self._made(producer).value

    def _serves_only(self, producer: _Producer, members: set[Operation]) -> bool:
        """Whether nothing but these old ops needs the tensor, directly or through views."""
        return producer.consumers is not None and all(
            op in members or (op in self.views and self._serves_only(self.views[op], members))
            for op in producer.consumers
        )

    def _absorb(self, consumer: _Producer, is_final: bool = False) -> None:
        """Fuse in every producer that costs no more there than on its own."""
        refused: set[Load] = set()
        while self._absorb_one(consumer, refused, is_final):
            pass
        if not self._is_view(consumer.body):  # else its own consumers may still fuse the producer
            for load in refused:
                _ = load.tensor.value

    def _absorb_one(self, consumer: _Producer, refused: set[Load], is_final: bool) -> bool:
        """`refused` gains the loads of tensors that no later consumer can fuse either."""
        loads = find(consumer.body, Load)
        counts = Counter(load.tensor for load in loads)
        waits = self._is_view(consumer.body) and not is_final
        refused.clear()
        for load in loads:
            if (producer := self.producers.get(load.tensor)) is None:
                continue
            if not self.fuses_views and self._stay_apart(consumer, producer):
                continue
            is_own = self._serves_only(producer, consumer.members)
            if not producer.is_view and (waits or load.tensor.is_emitted or not is_own):
                continue
            body, element = None, load
            if producer.is_fusible and (producer.is_view or counts[load.tensor] == 1):
                element = producer.at(load)
                body = fused_in(
                    consumer.axes, consumer.body, load, element, self.b.fuses, producer.is_view
                )
            if body is not None and not self._may_decode(body, element):
                body = None
            elif body is None and self._pad_codes(producer):
                return True
            if body is None:
                refused.update([load] if is_own else [])
                continue
            consumer.body = body
            consumer.members |= producer.members if is_own else set()
            if not producer.is_view:  # a reduction takes the time, so it names the kernel
                both = [consumer.location, producer.location]
                consumer.location = fused(*both[:: -1 if find(producer.body, Reduce) else 1])
            return True
        return False

    def _may_decode(self, body: Expr, element: Expr) -> bool:
        """A contraction takes quantized data only beside other quantized numbers, or bytes."""
        if is_view(element) or (total := contraction_in(body)) is None:
            return True
        if not any(element in set(walk([x], HAS_LOADS)) for x in total.args):
            return True

        def is_quantized(x: Expr) -> bool:
            source = self.producers.get(x.tensor) if isinstance(x, Load) else None
            return quantized(source.body if source and source.is_view else x) is not None

        return all(map(is_quantized, total.args))

    def _pad_codes(self, producer: _Producer) -> bool:
        """Padding that cannot be read in place is added to the codes, as their zero point."""
        found = quantized(producer.body) if producer.is_view and self.b.fuses else None
        if found is None or found.mask is TRUE or (code := found.padded_code) is None:
            return False
        padded = _Producer(producer.axes, code, producer.location, producer.members, None)
        self._absorb(padded, is_final=True)
        producer.body = found.decode(self._made(padded).load([*map(index_for, producer.axes)]))
        return True

    def _stay_apart(self, *pair: _Producer) -> bool:
        """For `name-ops`. Each product also keeps its own epilogue, as its kernel will."""
        sources = ([self.producers.get(x.tensor) for x in find(p.body, Load)] for p in pair)
        are_epilogues = all(any(x and not x.since_product for x in each) for each in sources)
        return are_epilogues or would_hide(*(x.body for x in pair))

    def _recognize_attention(self, consumer: _Producer) -> None:
        total, inlined = contraction_in(consumer.body), dict[_Producer, None]()

        def inline(load: Load) -> Expr:
            producer = self.producers.get(load.tensor)
            if producer is None or producer.since_product >= _LONGEST_SOFTMAX:
                return load
            inlined[producer] = None
            element = producer.at(load)
            return map_loads(element, inline, done) if producer.since_product else element

        def inlined_softmax(factor: Expr) -> Expr:
            producers = (self.producers.get(x.tensor) for x in find(factor, Load))
            if not any(x and x.has_exp and x.since_product < _LONGEST_SOFTMAX for x in producers):
                return factor
            inlined.clear()
            done.clear()
            return map_loads(factor, inline, done)

        done: dict[Expr, Expr] = {}
        if total is None or (found := as_attention(consumer.axes, total, inlined_softmax)) is None:
            return
        members = consumer.members.union(*(x.members for x in inlined))
        if all(self._serves_only(x, members) for x in inlined):
            consumer.body, consumer.members = replace(consumer.body, {total: found}), members
            consumer.location = fused(consumer.location, *(x.location for x in reversed(inlined)))


def _consumers(value: SSAValue) -> set[Operation] | None:
    block, consumers = value.owner.parent, set()
    for use in value.uses:
        consumer, is_formula = use.operation, True
        while consumer.parent is not block and (parent := consumer.parent_op()):
            consumer, is_formula = parent, isinstance(parent, linalg.ops.GenericOp | FusedOp)
        if not is_formula:
            return None
        if consumer.name != "tensor.dim":
            consumers.add(consumer)
    return consumers


@dataclass(frozen=True)
class Fuse(RebuildPass):
    """Put elementwise producers and views into the generics that read them.

        %a = linalg.generic { addf }
        %b = linalg.generic ins(%a) { maximumf }   ->   %b = linalg.generic { addf; maximumf }

    Nothing but a view goes into the factors of a contraction. With `reductions`, each reduction
    becomes an `ll.contraction`, `ll.attention` or `ll.reduction` with its consumer as the epilogue,
    padding is read in place, and quantized numbers are decoded where they are read.

    Without `views`, padding, transposes and the like stay apart, for
    `name-ops` to find.
    """

    name = "fuse"
    reductions: bool = False
    views: bool = True

    def rebuilder(self, function: func.FuncOp) -> Rebuilder:
        return _Fuser(function, self.reductions, self.views)
