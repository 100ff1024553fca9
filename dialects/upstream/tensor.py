"""The ops of `tensor` that xDSL lacks."""

from typing import Any, ClassVar

from xdsl.dialects import tensor
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    DenseArrayBase,
    IndexType,
    IntegerType,
    TensorType,
    UnitAttr,
    UnrankedTensorType,
    i64,
)
from xdsl.dialects.utils import DynamicIndexList
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    VarConstraint,
    base,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import Pure, RecursiveMemoryEffect, SingleBlockImplicitTerminator

from lowerline.dialects.requirements import require
from lowerline.dialects.upstream import packing
from lowerline.dialects.upstream.extension import define, extended


@irdl_op_definition
class GenerateOp(IRDLOperation):
    name = "tensor.generate"

    dynamic_extents = var_operand_def(IndexType)
    body = region_def("single_block")
    result = result_def(TensorType)

    traits = traits_def(RecursiveMemoryEffect(), SingleBlockImplicitTerminator(tensor.YieldOp))
    assembly_format = "$dynamic_extents $body attr-dict `:` type($result)"

    def verify_(self) -> None:
        type, block = self.result.type, self.body.block
        dynamic = type.get_shape().count(DYNAMIC_INDEX)
        require(len(self.operands) == dynamic, "it needs an operand for each dynamic size")
        has_indices = block.arg_types == (IndexType(),) * len(type.shape)
        require(has_indices, "its region needs an index for each axis")
        yielded = list(block.last_op.operand_types) if block.last_op else []
        require(yielded == [type.element_type], f"its region must yield a {type.element_type}")


@irdl_op_definition
class RankOp(IRDLOperation):
    name = "tensor.rank"

    tensor = operand_def(base(TensorType) | base(UnrankedTensorType))
    result = result_def(IndexType)

    traits = traits_def(Pure())
    assembly_format = "$tensor attr-dict `:` type($tensor)"


@irdl_op_definition
class BitcastOp(IRDLOperation):
    name = "tensor.bitcast"

    source = operand_def(TensorType)
    dest = result_def(TensorType)

    traits = traits_def(Pure())
    assembly_format = "$source attr-dict `:` type($source) `to` type($dest)"

    def verify_(self) -> None:
        types: Any = self.source.type, self.dest.type
        require(packing.have_equal_sizes(*(x.get_shape() for x in types)), "it keeps the shape")
        widths = {getattr(x.element_type, "bitwidth", None) for x in types}
        require(len(widths) == 1 and None not in widths, "it keeps the width of an element")


def _verify_slices(whole: Any, indices: Any, slices: Any, axes: tuple[int, ...]) -> None:
    """A row of the indices picks a slice, in which the axes that it indexes may be dropped."""
    shape, (*outer, count) = whole.get_shape(), indices.get_shape() or [0]
    is_valid = bool(axes) and list(axes) == sorted(set(axes) & set(range(len(shape))))
    require(is_valid, f"its axes must increase, and be below {len(shape)}")
    require(count == len(axes), "the last size of its indices must be the number of its axes")
    kept = [*outer, *(1 if axis in axes else size for axis, size in enumerate(shape))]
    dropped = [*outer, *(size for axis, size in enumerate(shape) if axis not in axes)]
    fits = list(slices.get_shape()) in (kept, dropped) and slices.element_type == whole.element_type
    require(fits, f"its slices must be a {TensorType(whole.element_type, kept)}, not {slices}")


_INDICES = TensorType.constr(base(IndexType) | base(IntegerType))


@irdl_op_definition
class GatherOp(IRDLOperation):
    name = "tensor.gather"

    source = operand_def(TensorType)
    indices = operand_def(_INDICES)
    gather_dims = prop_def(DenseArrayBase.constr(i64))
    unique = opt_prop_def(UnitAttr)
    result = result_def(TensorType)

    traits = traits_def(Pure())
    assembly_format = (
        "$source `[` $indices `]` `gather_dims` `(` $gather_dims `)` (`unique` $unique^)? "
        "attr-dict `:` functional-type(operands, results)"
    )

    def verify_(self) -> None:
        axes = self.gather_dims.get_values()
        _verify_slices(self.source.type, self.indices.type, self.result.type, axes)


@irdl_op_definition
class ScatterOp(IRDLOperation):
    name = "tensor.scatter"

    T: ClassVar = VarConstraint("T", base(TensorType))
    source = operand_def(TensorType)
    dest = operand_def(T)
    indices = operand_def(_INDICES)
    scatter_dims = prop_def(DenseArrayBase.constr(i64))
    unique = opt_prop_def(UnitAttr)
    result = result_def(T)

    traits = traits_def(Pure())
    assembly_format = (
        "$source `into` $dest `[` $indices `]` `scatter_dims` `(` $scatter_dims `)` "
        "(`unique` $unique^)? attr-dict `:` functional-type(operands, results)"
    )

    def verify_(self) -> None:
        axes = self.scatter_dims.get_values()
        _verify_slices(self.dest.type, self.indices.type, self.source.type, axes)


@irdl_op_definition
class ParallelInsertSliceOp(IRDLOperation):
    name = "tensor.parallel_insert_slice"

    source = operand_def(TensorType)
    dest = operand_def(TensorType)
    offsets = var_operand_def(IndexType)
    sizes = var_operand_def(IndexType)
    strides = var_operand_def(IndexType)
    static_offsets = prop_def(DenseArrayBase.constr(i64))
    static_sizes = prop_def(DenseArrayBase.constr(i64))
    static_strides = prop_def(DenseArrayBase.constr(i64))

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = tensor.InsertSliceOp.assembly_format
    custom_directives = (DynamicIndexList,)

    def verify_(self) -> None:
        parent = self.parent_op()
        is_placed = parent is not None and parent.name == "scf.forall.in_parallel"
        require(is_placed, "it must be in an scf.forall.in_parallel")


_PACKING = [define("tensor.pack", packing.Pack), define("tensor.unpack", packing.Unpack)]
TENSOR = extended(
    tensor.Tensor,
    [GenerateOp, RankOp, BitcastOp, GatherOp, ScatterOp, ParallelInsertSliceOp, *_PACKING],
)
