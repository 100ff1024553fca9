"""The `ll` dialect: what upstream MLIR lacks."""

from collections.abc import Set
from typing import Any, ClassVar, Self

import numpy as np
from xdsl.dialects.builtin import (
    AnyFloat,
    ArrayAttr,
    DictionaryAttr,
    IndexType,
    IntegerType,
    MemRefType,
    NoneType,
    StringAttr,
    SymbolRefAttr,
    TensorType,
    UnitAttr,
    VectorType,
    i1,
    i32,
)
from xdsl.ir import Attribute, Dialect, Operation, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    VarConstraint,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import EffectInstance, IsTerminator, Pure
from xdsl.utils.type import get_element_type_or_self

import lowerline.support.xdsl_fixes  # noqa: F401
from lowerline.dialects import fused, instrumentation
from lowerline.dialects.requirements import require
from lowerline.dialects.schedule import ScheduleAttr
from lowerline.support import dtypes
from lowerline.support.arrays import ArrayData, parse_array, print_array
from lowerline.support.attributes import from_attribute
from lowerline.support.locations import describe, located, origin
from lowerline.support.types import (
    INDEX,
    StringType,
    dtype_of,
    element_type,
    shape_of,
    tensor_type,
    vector_type,
)


@irdl_attr_definition
class UnknownType(ParametrizedAttribute, TypeAttribute):
    """The type of a value that the `infer-types` pass has not reached yet."""

    name = "ll.unknown"


@irdl_attr_definition
class SequenceType(ParametrizedAttribute, TypeAttribute):
    name = "ll.sequence"
    element: Attribute


@irdl_attr_definition
class OptionalType(ParametrizedAttribute, TypeAttribute):
    name = "ll.optional"
    element: Attribute


@irdl_attr_definition
class MapType(ParametrizedAttribute, TypeAttribute):
    name = "ll.map"
    key: Attribute
    element: Attribute


UNKNOWN = UnknownType()
NONE = NoneType()


def _is_scalar(type: Attribute) -> bool:
    return isinstance(type, IndexType | IntegerType | AnyFloat)


def _is_array(type: Attribute) -> bool:
    return isinstance(type, TensorType | MemRefType)


class PureUnderAnyName(Pure):
    """For ops with tensor names. `cse` asks for an op's effects before it compares the op."""

    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance]:
        import lowerline.support.xdsl_fixes.cse  # noqa: F401

        return frozenset()


@irdl_op_definition
class ConstantOp(IRDLOperation):
    """Weights, as a tensor or a read-only memref: `%w = ll.constant tensor<2xf32> = [1.0, 2.0]`"""

    name = "ll.constant"
    value = prop_def(ArrayData)
    result = result_def()
    traits = traits_def(PureUnderAnyName())

    @classmethod
    def of(cls, array: np.ndarray | np.generic) -> Self:
        """A tensor with the array's type and shape, in no block yet. The array is not copied."""
        array = np.asarray(array)
        type = tensor_type(element_type(array.dtype), array.shape)
        return cls.create(result_types=[type], properties={"value": ArrayData(array)})

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes = parser.parse_optional_attr_dict()
        type = parser.parse_type()
        properties = {"value": ArrayData(parse_array(parser, type))}
        return cls.create(result_types=[type], properties=properties, attributes=attributes)

    def print(self, printer: Printer) -> None:
        printer.print_op_attributes(self.attributes)
        printer.print_string(f" {self.result.type}")
        print_array(printer, self.value.data)

    def verify_(self) -> None:
        array, type = self.value.data, self.result.type
        fits = _is_array(type) and (shape_of(type), dtype_of(type)) == (array.shape, array.dtype)
        require(fits, "its value has another type")


@irdl_op_definition
class NoneOp(IRDLOperation):
    """Stands for an absent optional input of a source op."""

    name = "ll.none"
    result = result_def(NONE)
    traits = traits_def(Pure())
    assembly_format = "attr-dict"


@irdl_op_definition
class YieldOp(IRDLOperation):
    """Ends a subgraph of a source op, or a region of a contraction or the like."""

    name = "ll.yield"
    values = var_operand_def()
    traits = traits_def(IsTerminator())
    assembly_format = "attr-dict ($values^ `:` type($values))?"


@irdl_op_definition
class CheckOp(IRDLOperation):
    """Stops the run unless `condition` holds; `values` fill each `{}` of the message.

    With `assumption`, the input is not at fault: the general variant of the model takes over.
    In a kernel it has no values, and fails the launch.
    """

    name = "ll.check"
    condition = operand_def(i1)
    values = var_operand_def()
    message = prop_def(StringAttr)
    assumption = opt_prop_def(UnitAttr)
    assembly_format = (
        "(`assumption` $assumption^)? $condition `,` $message "
        "(`(` $values^ `:` type($values) `)`)? attr-dict"
    )

    def verify_(self) -> None:
        require(all(map(_is_scalar, self.operand_types)), "its values must be scalars")


@irdl_op_definition
class RemfOp(IRDLOperation):
    """C's `fmod`, which xDSL's arith dialect lacks."""

    name = "ll.remf"
    T: ClassVar = VarConstraint("T", AnyAttr())
    lhs = operand_def(T)
    rhs = operand_def(T)
    result = result_def(T)
    traits = traits_def(Pure())
    assembly_format = "$lhs `,` $rhs attr-dict `:` type($result)"


class StructuredOp(IRDLOperation):
    """Writes into its last operand as linalg ops do: in place on memrefs, by value on tensors."""

    arguments = var_operand_def()
    outputs = var_result_def()

    def verify_ranks(self, *ranks: int) -> None:
        given = tuple(len(shape_of(type)) if _is_array(type) else 0 for type in self.operand_types)
        require(given == ranks, f"expected operands of ranks {', '.join(map(str, ranks))}")
        tensors = [type for type in self.operand_types[-1:] if isinstance(type, TensorType)]
        require(list(self.result_types) == tensors, "its result must be like its last operand")


def _verify_kind(kind: StringAttr, *kinds: str) -> None:
    require(kind.data in kinds, f"the kind must be one of {', '.join(kinds)}")


_STRUCTURED = "`(` $arguments `)` attr-dict `:` functional-type($arguments, $outputs)"


@irdl_op_definition
class SortOp(StructuredOp):
    """`(keys, order)`: the first positions that sort each row of signed integers, stably."""

    name = "ll.sort"
    assembly_format = _STRUCTURED

    def verify_(self) -> None:
        self.verify_ranks(2, 2)


@irdl_op_definition
class ScanOp(StructuredOp):
    """`(source, result)`: the running add, mul, max, min or logaddexp along axis 1 of 3."""

    name = "ll.scan"
    kind = prop_def(StringAttr)
    assembly_format = f"$kind {_STRUCTURED}"

    def verify_(self) -> None:
        self.verify_ranks(3, 3)
        _verify_kind(self.kind, "add", "mul", "max", "min", "logaddexp")


@irdl_op_definition
class ScatterOp(StructuredOp):
    """`(rows, updates, target)`: combines `updates[i]` into `target[rows[i]]`, in order.

    The kind is replace, add, mul, max or min. Rows outside the target are skipped.
    """

    name = "ll.scatter"
    kind = prop_def(StringAttr)
    assembly_format = f"$kind {_STRUCTURED}"

    def verify_(self) -> None:
        self.verify_ranks(1, 2, 2)
        _verify_kind(self.kind, "replace", "add", "mul", "max", "min")


@irdl_op_definition
class NonZeroOp(StructuredOp):
    """`(mask, positions)`: the first positions at which the mask is true, and then zeros."""

    name = "ll.nonzero"
    assembly_format = _STRUCTURED

    def verify_(self) -> None:
        self.verify_ranks(1, 1)
        types = [dtype_of(type) for type in self.operand_types]
        require(types == [dtypes.BOOL, dtypes.I64], "expected operands of i1 and i64")


@irdl_op_definition
class HostOp(IRDLOperation):
    """Calls a registered Python function, for values that are not numbers.

    `takes` and `gives` name the exact element types of the operands and results.
    """

    name = "ll.host"
    arguments = var_operand_def()
    outputs = var_result_def()
    function = prop_def(StringAttr)
    keywords = prop_def(DictionaryAttr)
    takes = prop_def(ArrayAttr)
    gives = prop_def(ArrayAttr)
    assembly_format = f"$function $takes `to` $gives $keywords {_STRUCTURED}"

    def verify_(self) -> None:
        for names, types in ((self.takes, self.operand_types), (self.gives, self.result_types)):
            exact = [dtypes.find(str(name)) for name in from_attribute(names)]
            stored = [str(dtypes.raw(dtype_of(x))) if _is_array(x) else "" for x in types]
            fits = [dtype is not None and str(dtypes.raw(dtype)) for dtype in exact] == stored
            require(fits, "it must name the element type of each operand and result")

    def call(self) -> dict[str, Any]:
        """All that is needed to make the call, as plain values."""
        call = {key: from_attribute(value) for key, value in self.properties.items()}
        shapes = [shape_of(type) for type in self.result_types]
        return call | {"shapes": shapes, "node": located(self, describe(*origin(self)))}


@irdl_op_definition
class ViewOp(IRDLOperation):
    """The elements of a contiguous memref from `offset` on, in another shape or type."""

    name = "ll.view"
    source = operand_def(MemRefType)
    offset = operand_def(IndexType)
    sizes = var_operand_def(IndexType)
    result = result_def(MemRefType)
    traits = traits_def(Pure())
    assembly_format = (
        "$source `[` $offset `]` `(` $sizes `)` attr-dict `:` type($source) `to` type($result)"
    )

    def verify_(self) -> None:
        dynamic = shape_of(self.result.type).count(None)
        require(len(self.sizes) == dynamic, "it needs an operand for each dynamic size")


@irdl_op_definition
class GatherOp(IRDLOperation):
    """Loads one element of a flat memref for each lane whose mask is set; the others are 0."""

    name = "ll.gather"
    source = operand_def(MemRefType)
    positions = operand_def(VectorType)
    mask = operand_def(VectorType)
    result = result_def(VectorType)
    assembly_format = "`(` operands `)` attr-dict `:` functional-type(operands, results)"

    def verify_(self) -> None:
        lanes = (shape_of(self.result.type) or (0,))[0] or 0
        wanted = [
            vector_type(x, lanes) for x in (INDEX, i1, get_element_type_or_self(self.source.type))
        ]
        given = [self.positions.type, self.mask.type, self.result.type]
        require(given == wanted, "expected an index, a mask bit and a result for each lane")


SIGNS = ("ss", "su", "us", "uu", "nu", "un", "hh")


@irdl_op_definition
class DotOp(IRDLOperation):
    """Adds to each int32 lane of `total` the products of the integers in `lhs` and `rhs`.

    `signs` has a letter for each of the two: s or u for four signed or unsigned bytes, or h for two
    signed 16-bit halves. The sum is exact: nothing saturates. Beside a u, an n promises signed
    bytes of which the two in each half sum to at most 128 in size, so their products fit 16 bits.

    If it is `paired`, each half of a lane is a total of its own, for the two bytes that lie in it.
    That promises that the two products sum to an int16.
    """

    name = "ll.dot"
    T: ClassVar = VarConstraint("T", AnyAttr())
    lhs = operand_def(T)
    rhs = operand_def(T)
    total = operand_def(T)
    result = result_def(T)
    signs = prop_def(StringAttr)
    paired = opt_prop_def(UnitAttr)
    traits = traits_def(Pure())
    assembly_format = (
        "$signs (`paired` $paired^)? $lhs `,` $rhs `,` $total attr-dict `:` type($result)"
    )

    def verify_(self) -> None:
        type = self.result.type
        require(isinstance(type, VectorType) and type.element_type == i32, "it takes i32 vectors")
        require(self.signs.data in SIGNS, f"the signs must be one of {', '.join(SIGNS)}")
        require(not self.paired or self.signs.data in ("su", "us"), "paired needs an s and a u")


ZEROS = 1 << 14


@irdl_op_definition
class ZerosOp(IRDLOperation):
    """A flat memref of `ZEROS` zeros, which kernels read in place of padding."""

    name = "ll.zeros"
    result = result_def(MemRefType)
    traits = traits_def(Pure())
    assembly_format = "attr-dict `:` type($result)"

    def verify_(self) -> None:
        require(shape_of(self.result.type) in ((None,), (ZEROS,)), "its result must be flat")


@irdl_op_definition
class PrefetchOp(IRDLOperation):
    """Starts to bring an element of a flat memref into the cache. It may be out of range.

    It goes to the second level, unless it is `near`.
    """

    name = "ll.prefetch"
    source = operand_def(MemRefType)
    position = operand_def(IndexType)
    write = opt_prop_def(UnitAttr)
    near = opt_prop_def(UnitAttr)
    assembly_format = (
        "(`write` $write^)? (`near` $near^)? $source `[` $position `]` attr-dict `:` type($source)"
    )


@irdl_op_definition
class ThreadsOp(IRDLOperation):
    """A number above that of every thread which may run a kernel."""

    name = "ll.threads"
    result = result_def(IndexType)
    traits = traits_def(Pure())
    assembly_format = "attr-dict"


@irdl_op_definition
class LaunchOp(IRDLOperation):
    """Runs `kernel(begin, end, thread, arguments...)` on ranges that cover `[0, tasks)`.

    The kernel sees each memref as a flat one.
    `cost`, in rough cycles for all tasks, tells whether other threads are worth waking.
    """

    name = "ll.launch"
    kernel = prop_def(SymbolRefAttr)
    tasks = operand_def(IndexType)
    cost = operand_def(IndexType)
    arguments = var_operand_def()
    assembly_format = (
        "$kernel `(` $arguments `)` `tasks` $tasks `cost` $cost attr-dict `:` "
        "`(` type($arguments) `)`"
    )

    @property
    def kernel_name(self) -> str:
        return self.kernel.root_reference.data

    def verify_(self) -> None:
        fit = (isinstance(type, MemRefType) or _is_scalar(type) for type in self.operand_types)
        require(all(fit), "its arguments must be memrefs and scalars")


LL = Dialect(
    "ll",
    [
        *(ConstantOp, NoneOp, YieldOp, CheckOp, SortOp, ScanOp, ScatterOp, NonZeroOp, HostOp),
        *(fused.ContractionOp, fused.ReductionOp, fused.AttentionOp, fused.IndexOp),
        *(RemfOp, ViewOp, GatherOp, DotOp, ZerosOp, PrefetchOp, ThreadsOp, LaunchOp),
        *instrumentation.OPS,
    ],
    [ArrayData, ScheduleAttr, StringType, UnknownType, SequenceType, OptionalType, MapType],
)
