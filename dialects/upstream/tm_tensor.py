"""torch-mlir's ops for what linalg cannot say. It leaves them among its linalg ops."""

from xdsl.dialects.builtin import BoolAttr, DenseArrayBase, IntegerAttr, TensorType, i64
from xdsl.ir import Dialect
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.irdl.operations import ParsePropInAttrDict
from xdsl.traits import IsTerminator

from lowerline.dialects.requirements import require
from lowerline.support.types import shape_of


@irdl_op_definition
class ScanOp(IRDLOperation):
    """The body takes the running total and the next element. It also gives the last total."""

    name = "tm_tensor.scan"

    source = operand_def(TensorType)
    output = operand_def(TensorType)
    accumulator = operand_def(TensorType)
    dimension = prop_def(IntegerAttr.constr(i64))
    inclusive = prop_def(BoolAttr)
    body = region_def("single_block")
    totals = result_def(TensorType)
    last = result_def(TensorType)

    assembly_format = (
        "`dimension` `(` $dimension `)` `inclusive` `(` $inclusive `)` attr-dict "
        "`ins` `(` $source `:` type($source) `)` "
        "`outs` `(` $output `,` $accumulator `:` type($output) `,` type($accumulator) `)` "
        "$body `->` type($totals) `,` type($last)"
    )

    def verify_(self) -> None:
        require(self.result_types == self.operand_types[1:], "its results must be like its outs")
        require(0 <= self.dimension.value.data < len(shape_of(self.source.type)), "no such axis")


@irdl_op_definition
class ScatterOp(IRDLOperation):
    """Each row of `indices` places one slice of `updates`. The body takes new and old elements."""

    name = "tm_tensor.scatter"

    updates = operand_def(TensorType)
    indices = operand_def(TensorType)
    original = operand_def(TensorType)
    dimension_map = prop_def(DenseArrayBase.constr(i64))
    unique_indices = prop_def(BoolAttr)
    body = region_def("single_block")
    result = result_def(TensorType)

    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = (
        "attr-dict `unique_indices` `(` $unique_indices `)` "
        "`ins` `(` $updates `,` $indices `:` type($updates) `,` type($indices) `)` "
        "`outs` `(` $original `:` type($original) `)` $body `->` type($result)"
    )

    def verify_(self) -> None:
        axes, rank = self.dimension_map.get_values(), len(shape_of(self.original.type))
        require(self.result.type == self.original.type, "its result must be like its outs")
        require(list(shape_of(self.indices.type)[1:]) == [len(axes)], "each axis needs an index")
        is_covered = {*axes, *range(rank + 1 - len(shape_of(self.updates.type)), rank)}
        require(is_covered == {*range(rank)}, "its indices and updates do not fit its outs")


@irdl_op_definition
class SortOp(IRDLOperation):
    """The body takes two elements of each operand, and tells whether they are in order."""

    name = "tm_tensor.sort"

    outputs = var_operand_def(TensorType)
    dimension = prop_def(IntegerAttr.constr(i64))
    body = region_def("single_block")
    sorted = var_result_def(TensorType)

    assembly_format = (
        "attr-dict `dimension` `(` $dimension `)` "
        "`outs` `(` $outputs `:` type($outputs) `)` $body `->` type($sorted)"
    )

    def verify_(self) -> None:
        is_alike = bool(self.results) and self.result_types == self.operand_types
        require(is_alike, "its results must be like its outs")
        require(
            0 <= self.dimension.value.data < len(shape_of(self.result_types[0])), "no such axis"
        )


@irdl_op_definition
class YieldOp(IRDLOperation):
    name = "tm_tensor.yield"

    value = operand_def()

    traits = traits_def(IsTerminator())
    assembly_format = "attr-dict $value `:` type($value)"


TM_TENSOR = Dialect("tm_tensor", [ScanOp, ScatterOp, SortOp, YieldOp])
