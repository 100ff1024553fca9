"""Checks at compile time or at run time, and what they let the builder know about sizes."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from xdsl.dialects.builtin import StringAttr, UnitAttr
from xdsl.ir import Attribute, Block

from lowerline.dialects import ll
from lowerline.lowering.builder.emitter import Emitter
from lowerline.lowering.expr import scalars
from lowerline.lowering.expr.integers import Polynomial
from lowerline.lowering.expr.nodes import FALSE, TRUE, Const, Dim, Expr, Opaque
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.traversal import substitute, walk
from lowerline.support.dtypes import F64, I64
from lowerline.support.errors import ModelError, require_allocatable

_MOST = 1 << 60  # a few such terms can still be added
_USUAL_FACTOR = 1 << 20  # smaller static factors count as this, so that many shapes share a check


class Checks(Emitter):
    def __init__(self, block: Block) -> None:
        super().__init__(block)
        self.facts: dict[Expr, Expr] = {}
        """Sizes that checks have shown to equal simpler ones."""
        self.subject = ""
        """What messages start with: the node that is being lowered."""

    def resolve(self, x: Any) -> Any:
        """The scalar in terms of what is known now; sizes as ints where possible."""
        if not isinstance(x, Expr):
            return int(x)
        while x.leaves and not self.facts.keys().isdisjoint(x.leaves):
            x = substitute(x, {leaf: self.facts[leaf] for leaf in x.leaves if leaf in self.facts})
        return x.low if type(x) is Const and x.dtype == I64 else x

    def scalar(self, x: Expr) -> Any:
        """Evaluate an expression outside any loop, to serve as a size or a condition."""
        return self.resolve(x)

    def knows(self, condition: Any) -> bool:
        """Whether the condition is certain here."""
        if condition is True or condition is TRUE:
            return True
        condition = scalars.literal(self.resolve(scalars.literal(condition)))
        return condition is TRUE or any(("holds", condition) in s.emitted for s in self.scopes)

    def check(self, condition: Any, message: str, *values: Any, assumption: bool = False) -> None:
        """Fail unless `condition` holds: now if that is certain, or else when the model runs.

        Each `{}` of the message shows one of `values`: a number, a scalar or a shape.
        """
        if condition is True or self.knows(condition := self.scalar(scalars.literal(condition))):
            return
        unknown: list[Expr] = []

        def show(item: Any) -> str:
            if isinstance(item, tuple | list):
                return "x".join(map(show, item)) or "a scalar"
            item = self.scalar(item) if isinstance(item, Expr) else item
            if isinstance(item, Expr) and not isinstance(item, Const):
                unknown.append(scalars.cast(item, I64))
                return "?" if condition is FALSE else "{}"
            return str(item).replace("{}", "{ }")

        message = message.format(*map(show, values))
        if condition is FALSE:
            raise ModelError(message)
        self.emit_check(condition, f"{self.subject}{message}", unknown, assumption)

    def emit_check(
        self, condition: Expr, message: str, values: Sequence[Expr], assumption: bool
    ) -> None:
        properties: dict[str, Attribute] = {"message": StringAttr(message)}
        if assumption:
            properties["assumption"] = UnitAttr()
        self.create(ll.CheckOp, [self.emit(x) for x in (condition, *values)], (), properties)
        self.scopes[-1].emitted["holds", condition] = True
        if condition.op is Op.EQ and len(self.scopes) == 1 and not condition.is_data:
            for size, other in (condition.args[::-1], condition.args):
                if isinstance(size, Opaque) and all(x.serial < size.serial for x in other.leaves):
                    self.facts[size] = other
                    break

    # Arithmetic on sizes is simplified as if it could not overflow. These checks make that so.

    def check_shape(self, shape: Sequence[Dim]) -> None:
        """Neither a size nor the number of elements overflows."""
        static = [size for size in shape if isinstance(size, int)]
        require_allocatable(static)
        if len(static) == len(shape) or not self.subject:  # only rules make new sizes
            return
        dynamic, known = [size for size in shape if isinstance(size, Expr)], self.scopes[-1].emitted
        if (key := ("shape", math.prod(n or 1 for n in static), *dynamic)) not in known:
            self.check_sums(dynamic, _USUAL_FACTOR)
            self._check_product(dynamic, key[1], _USUAL_FACTOR)
            known[key] = True

    def check_sums(self, values: Iterable[Expr], least_factor: int = 1) -> None:
        """No term overflows, in whatever these values have computed from sizes."""
        for part in walk(values):
            if isinstance(part, Polynomial) and not part.is_data:
                for factors, coefficient in part.terms.items():
                    self._check_product(factors, abs(coefficient), least_factor)

    def _check_product(self, factors: Sequence[Expr], scale: int, least_factor: int) -> None:
        if not self.subject or not factors or (len(factors) == scale == 1):
            return
        if scale * math.prod(max(-x.low, x.high) for x in factors) > _MOST:
            first, *rest = (abs(x).cast(F64) for x in sorted(factors, key=lambda x: x.serial))
            most = _MOST >> (max(scale, least_factor) - 1).bit_length()
            self.check(math.prod(rest, start=first) <= most, "the sizes are too large to multiply")
