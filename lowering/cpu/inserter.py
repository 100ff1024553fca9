"""Inserts index arithmetic into code at the vector stage. It wraps around, as machine code does."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i1
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, SSAValue

from lowerline.dialects import instrumentation, signature
from lowerline.dialects.scalar import definition
from lowerline.support.errors import InputError
from lowerline.support.types import INDEX, memref_type

Term = SSAValue | int
"""An index, or a truth value. Constants fold here, as LLVM does not fold them across blocks."""

MOST = 2**63 - 1
_Op = TypeVar("_Op", bound=Operation)
_FOLDED: dict[str, Callable[[int, int], int]] = {
    **{"addi": operator.add, "subi": operator.sub, "muli": operator.mul, "maxsi": max},
    **{"andi": operator.and_, "ori": operator.or_, "cmpi eq": operator.eq},
    **{"cmpi slt": operator.lt, "cmpi sle": operator.le},
    "cmpi ult": lambda a, b: a % 2**64 < b % 2**64,
    "minui": lambda a, b: min(a % 2**64, b % 2**64),
    "divui": lambda a, b: a % 2**64 // (b % 2**64) if b else 0,
}
_NEUTRAL = {"addi": 0, "subi": 0, "muli": 1, "divui": 1, "andi": True, "ori": False}
_ABSORBING = {"muli": 0, "andi": False, "ori": True}


def require_vector_stage(module: ModuleOp, pass_name: str) -> None:
    if signature.TARGET not in module.attributes:
        raise InputError(f"{pass_name} takes IR at the vector stage, which --lower-to vector gives")


def wrapped(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63


def folded(x: Term) -> Term:
    """A constant index as its number."""
    if not isinstance(x, int) and type(op := x.owner) is arith.ConstantOp and x.type == INDEX:
        value: Any = op.value
        return value.value.data
    return x


class Inserter:
    """New ops go just before `anchor`, and have its location. Constants go first of all."""

    def __init__(self, function: FuncOp) -> None:
        self._entry = function.body.block
        self.anchor = next(iter(self._entry.ops))
        self._constants: dict[tuple[type, int], SSAValue] = {}

    def insert(self, op: _Op) -> _Op:
        assert self.anchor.parent is not None
        op.location = self.anchor.location
        self.anchor.parent.insert_op_before(op, self.anchor)
        return op

    def create(
        self, kind: type[Operation], operands: Sequence[Term], *types: Attribute, **properties: Any
    ) -> Sequence[SSAValue]:
        given = [self.value(x) for x in operands]
        op = kind.create(operands=given, result_types=types, properties=properties)
        return self.insert(op).results

    def value(self, x: Term) -> SSAValue:
        if not isinstance(x, int):
            return x
        if (key := (type(x), x)) not in self._constants:
            op = arith.ConstantOp(IntegerAttr(int(x), i1 if isinstance(x, bool) else INDEX))
            self._entry.insert_op_before(op, next(iter(self._entry.ops)))
            self._constants[key] = op.result
        return self._constants[key]

    def apply(self, name: str, *operands: Term, type: Attribute = INDEX) -> SSAValue:
        """An arith op, as it is."""
        kind, properties = definition(f"arith.{name}")
        return self.create(kind, operands, type, **properties)[0]

    def binary(self, name: str, a: Term, b: Term) -> Term:
        a, b = folded(a), folded(b)
        if isinstance(a, int) and isinstance(b, int):
            return x if isinstance(x := _FOLDED[name](a, b), bool) else wrapped(x)
        for x, y in [(a, b)] if name in ("subi", "divui") else [(a, b), (b, a)]:
            if y in (_NEUTRAL.get(name), _ABSORBING.get(name)):
                return x if y == _NEUTRAL[name] else y
        is_truth = name.startswith(("cmpi", "andi", "ori"))
        return self.apply(name, a, b, type=i1 if is_truth else INDEX)

    def add(self, a: Term, b: Term) -> Term:
        return self.binary("addi", a, b)

    def sub(self, a: Term, b: Term) -> Term:
        return self.binary("subi", a, b)

    def mul(self, a: Term, b: Term) -> Term:
        return self.binary("muli", a, b)

    def both(self, a: Term, b: Term) -> Term:
        return self.binary("andi", a, b)

    def compare(self, predicate: str, a: Term, b: Term) -> Term:
        return self.binary(f"cmpi {predicate}", a, b)

    def saturated_mul(self, a: Term, b: Term) -> Term:
        a, b = folded(a), folded(b)
        if isinstance(a, int) and isinstance(b, int):
            return max(-MOST - 1, min(a * b, MOST))
        if a in (0, 1) or b in (0, 1):
            return self.mul(a, b)
        return self.create(instrumentation.MulSatOp, [a, b], INDEX)[0]

    def allocate(self, *shape: int) -> memref.AllocOp:
        return self.insert(memref.AllocOp([], [], memref_type(INDEX, shape)))

    def load(self, buffer: SSAValue, *indices: Term) -> SSAValue:
        return self.create(memref.LoadOp, [buffer, *indices], INDEX)[0]

    def store(self, x: Term, buffer: SSAValue, *indices: Term) -> None:
        self.create(memref.StoreOp, [x, buffer, *indices])
