"""The arith and math ops by mnemonic: an op's name, with the predicate if it is a comparison."""

from functools import cache

from xdsl.dialects import arith, math
from xdsl.dialects.builtin import IntegerAttr, i64
from xdsl.ir import Attribute, Operation

from lowerline.dialects import ll

_CLASSES = {op.name: op for op in (*arith.Arith.operations, *math.Math.operations, ll.RemfOp)}
_PREDICATES = {
    "arith.cmpi": arith.CMPI_COMPARISON_OPERATIONS,
    "arith.cmpf": arith.CMPF_COMPARISON_OPERATIONS,
}
NARROW_CASTS = (
    *(arith.ExtFOp, arith.TruncFOp, arith.ExtSIOp, arith.ExtUIOp, arith.TruncIOp),
    arith.BitcastOp,
)
"""All that computes on bfloat16, the floats of up to 8 bits and the integers of 2 or 4."""


def mnemonic(op: Operation) -> str:
    """For example `arith.addf` or `arith.cmpi slt`."""
    if op.name in _PREDICATES and isinstance(op, arith.CmpiOp | arith.CmpfOp):
        return f"{op.name} {_PREDICATES[op.name][op.predicate.value.data]}"
    return op.name


@cache
def definition(mnemonic: str) -> tuple[type[Operation], dict[str, Attribute]]:
    """The class and properties of the op that has this mnemonic."""
    name, _, predicate = mnemonic.partition(" ")
    op_class = _CLASSES[name]
    declared = op_class.get_irdl_definition().properties  # pyright: ignore
    properties = {key: p.default_value for key, p in declared.items() if p.default_value}
    if predicate:
        properties["predicate"] = IntegerAttr(_PREDICATES[name].index(predicate), i64)
    return op_class, properties
