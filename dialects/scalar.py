"""The arith and math ops by mnemonic: an op's name, with the predicate if it is a comparison."""

from functools import cache

from xdsl.dialects import arith, math
from xdsl.dialects.builtin import IntegerAttr, i64
from xdsl.ir import Attribute, Operation, SSAValue

from lowerline.dialects import ll
from lowerline.support.errors import ModelError

_CLASSES = {op.name: op for op in (*arith.Arith.operations, *math.Math.operations, ll.RemfOp)}
_PREDICATES = {
    "arith.cmpi": arith.CMPI_COMPARISON_OPERATIONS,
    "arith.cmpf": arith.CMPF_COMPARISON_OPERATIONS,
}


def mnemonic(op: Operation) -> str:
    """For example `arith.addf` or `arith.cmpi slt`."""
    if isinstance(op, arith.CmpiOp | arith.CmpfOp):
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


COMBINERS = {
    **dict.fromkeys(("arith.addf", "arith.addi"), "add"),
    **dict.fromkeys(("arith.mulf", "arith.muli"), "mul"),
    **dict.fromkeys(("arith.maximumf", "arith.maxsi"), "max"),
    **dict.fromkeys(("arith.minimumf", "arith.minsi"), "min"),
    "arith.andi": "and",
    "arith.ori": "or",
}
"""The ops that may end a reduction, and the kind of each."""


def reduction_step(total: SSAValue, result: SSAValue) -> tuple[str, SSAValue]:
    """The kind and the term of `result = combine(total, term)`."""
    op = result.owner
    if not (isinstance(op, Operation) and op.name in COMBINERS and total.get_unique_use()):
        raise ModelError(f"a reduction must end in one of {', '.join(COMBINERS)}")
    left, right = op.operands
    return COMBINERS[op.name], right if left is total else left
