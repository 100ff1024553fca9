"""The op of `vector` that an export of the vector stage needs, and xDSL lacks."""

from xdsl.dialects import vector
from xdsl.dialects.builtin import IndexType, MemRefType, VectorType
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, result_def, var_operand_def

from lowerline.dialects.upstream.extension import extended


@irdl_op_definition
class GatherOp(IRDLOperation):
    name = "vector.gather"

    base = operand_def(MemRefType)
    offsets = var_operand_def(IndexType)
    indices = operand_def(VectorType)
    mask = operand_def(VectorType)
    pass_thru = operand_def(VectorType)
    result = result_def(VectorType)

    assembly_format = (
        "$base `[` $offsets `]` `[` $indices `]` `,` $mask `,` $pass_thru attr-dict `:` "
        "type($base) `,` type($indices) `,` type($mask) `,` type($pass_thru) `into` type($result)"
    )


VECTOR = extended(vector.Vector, [GatherOp])
