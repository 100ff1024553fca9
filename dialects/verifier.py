"""Verifies the invariants that passes and backends rely on, and that xDSL does not check."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from xdsl.dialects import arith, func, linalg, memref, scf, tensor, vector
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    IntegerAttr,
    MemRefType,
    ModuleOp,
    TensorType,
    f8E8M0FNU,
    i1,
)
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from lowerline.dialects import kernels, ll, signature
from lowerline.dialects.requirements import require
from lowerline.dialects.scalar import NARROW_CASTS, mnemonic
from lowerline.dialects.source import SourceOp
from lowerline.support import dtypes, limits
from lowerline.support.attributes import from_attribute
from lowerline.support.errors import ModelError
from lowerline.support.locations import op_error
from lowerline.support.stack import recursive
from lowerline.support.types import (
    INDEX,
    StringType,
    dtype_of,
    is_narrow_type,
    memref_type,
    shape_of,
    storage_type,
)

_AXES = limits.Limit(64, "dimensions")  # numpy's; rules add axes to those of a model
_ALLOWED_ON_I1 = {
    *(f"arith.{x}" for x in "andi ori xori muli maxui minui select extui uitofp trunci".split()),
    *(f"arith.cmpi {x}" for x in "eq ne ult ule ugt uge".split()),
}
_COMPUTING = (
    *(ll.CheckOp, ll.DotOp, ll.RemfOp, ll.ScanOp, ll.SortOp),
    *(vector.FMAOp, vector.ReductionOp),
)
_TERMINATORS: dict[type[Operation], Sequence[type[Operation]]] = {
    func.FuncOp: [func.ReturnOp],
    linalg.ops.GenericOp: [linalg.ops.YieldOp],
    scf.WhileOp: [scf.ConditionOp, scf.YieldOp],
}


def verify(module: ModuleOp, is_core: bool) -> None:
    """For a module that has passed xDSL's own `verify`. The core is what `normalize` leaves."""
    verifier = _Verifier(module, is_core)
    for function in verifier.functions.values():
        verifier.op(function)
    if is_core:
        kernels.verify(module)
        for function in signature.public_functions(module):
            for x in (*function.args, *signature.returned(function)):
                if signature.is_scalar(x.type) or _element(x).name == "complex":
                    raise op_error(function, f"it cannot take or give a {x.type} at this stage")


def takes_types(op: Operation) -> bool:
    """Whether the core has this op of `arith` or `math` on its types."""
    try:
        _check_arithmetic(op)
        _check_narrow(op)
    except VerifyException:
        return False
    return True


def _kind(type: Attribute) -> object:
    """A type without its sizes, which are tested as the code runs."""
    is_shaped = isinstance(type, TensorType | MemRefType)
    return (type.name, type.element_type, len(type.shape)) if is_shaped else type


def _require_types(what: str, given: Iterable[Attribute], wanted: Iterable[Attribute]) -> None:
    given, wanted = list(given), list(wanted)
    if list(map(_kind, given)) != list(map(_kind, wanted)):
        listed = (", ".join(map(str, types)) for types in (wanted, given))
        raise ModelError("{} must be ({}), not ({})".format(what, *listed))


def _element(value: SSAValue) -> Attribute:
    return getattr(value.type, "element_type", value.type)


def _rank(value: SSAValue) -> int:
    require(isinstance(value.type, TensorType | MemRefType), f"{value.type} has no rank")
    return len(shape_of(value.type))


def _yielded(block: Block) -> Sequence[Attribute]:
    return block.last_op.operand_types if block.last_op else ()


def _check_arithmetic(op: Operation) -> None:
    """Later stages have signless integers, and hold an `i1` as a truth value."""
    types = [_element(x) for x in (*op.operands, *op.results)]
    for type in types:
        is_storage = type == INDEX or storage_type(dtype_of(type)) == type
        require(is_storage, f"arithmetic on {type} is not supported")
    if i1 in (*op.operand_types, *op.result_types) and (name := mnemonic(op)) not in _ALLOWED_ON_I1:
        is_comparison = isinstance(op, arith.CmpiOp | arith.CmpfOp) and types[0] != i1
        require(is_comparison, f"{name} is not supported on i1")


def _check_narrow(op: Operation) -> None:
    """Narrow numbers are only moved, chosen, and converted to and from the type of arithmetic."""
    types = [_element(x) for x in (*op.operands, *op.results)]
    for type in (type for type in types if is_narrow_type(type)):
        wide = storage_type(dtypes.widened(dtype_of(type)))
        is_cast = isinstance(op, NARROW_CASTS) and set(types) == {type, wide}
        is_allowed = is_cast or isinstance(op, arith.SelectOp | arith.BitcastOp)
        require(is_allowed, f"arithmetic on {type} is not supported; convert it to {wide} first")
    if isinstance(op, arith.TruncFOp):  # the ways to round to it differ
        require(types[1] != f8E8M0FNU, f"rounding to {types[1]} is not supported")
    if isinstance(op, arith.ExtFOp | arith.TruncFOp) and any(map(is_narrow_type, types)):
        require(is_narrow_type(types[0]) == isinstance(op, arith.ExtFOp), "its types are swapped")


def _computes(op: Operation) -> bool:
    if isinstance(op, ll.ScatterOp):
        return op.kind.data != "replace"
    return isinstance(op, _COMPUTING) or (
        op.dialect_name() in ("arith", "math") and bool(op.operands)
    )


def _check_core(op: Operation) -> None:
    if op.dialect_name() in ("arith", "math") and op.operands:
        _check_arithmetic(op)
    if _computes(op):
        _check_narrow(op)
    match op:
        case linalg.ops.FillOp():
            _require_types("its value", [x.type for x in op.inputs], map(_element, op.outputs))
        case tensor.InsertSliceOp() | memref.SubviewOp():
            _require_types("its result", op.result_types, [op.source.type])
        case _:
            pass


class _Verifier:
    def __init__(self, module: ModuleOp, is_core: bool) -> None:
        self.is_core = is_core
        functions = (op for op in module.ops if isinstance(op, func.FuncOp))
        self.functions = {function.sym_name.data: function for function in functions}
        self.defined: set[SSAValue] = set()

    def op(self, op: Operation) -> None:
        try:
            require(self.defined.issuperset(op.operands), "an operand is used before it is defined")
            self._check_regions(op)
            if not isinstance(op, SourceOp):
                self._check_types(op)
                self._check_op(op)
                if self.is_core:
                    _check_core(op)
        except (ModelError, VerifyException) as error:
            raise op_error(op, str(error)) from None
        for region in op.regions:
            if len(region.blocks) == 1:
                self._block(region.block)
        self.defined.update(op.results)

    @recursive
    def _block(self, block: Block) -> None:
        self.defined.update(block.args)
        for op in block.ops:
            self.op(op)
        self.defined.difference_update(block.args, *(op.results for op in block.ops))

    def _check_regions(self, op: Operation) -> None:
        if any(len(x.blocks) > 1 for x in op.regions):
            is_free = not self.is_core and not isinstance(op, SourceOp)
            return require(is_free, "a region must have a single block")
        ends = (
            [ll.YieldOp] * len(op.regions)
            if isinstance(op, SourceOp)
            else _TERMINATORS.get(type(op))
        )
        for region, end in zip(op.regions, ends or ()):
            if region.blocks or not isinstance(op, func.FuncOp):
                last = region.block.last_op if region.blocks else None
                require(isinstance(last, end), f"a region must end in {end.name}")

    def _check_types(self, op: Operation) -> None:
        arguments = op.function_type.inputs if isinstance(op, func.FuncOp) else ()
        for type in (*op.result_types, *arguments):
            if isinstance(type, TensorType | MemRefType):
                _AXES.check(len(shape := shape_of(type)), "a type")
                limits.ELEMENTS.check(math.prod(size or 1 for size in shape), "a type")
        if op.dialect_name() in ("arith", "linalg", "memref", "tensor"):
            elements = map(_element, (*op.operands, *op.results))
            require(StringType() not in elements, "it takes the handles of strings, not strings")
        if isinstance(op, scf.ForOp):
            require(not is_narrow_type(op.lb.type), f"it cannot count in {op.lb.type}")

    def _check_op(self, op: Operation) -> None:
        match op:
            case arith.ConstantOp():
                value: Any = op.value
                require(value.get_type() == op.result.type, "its value has another type")
                if isinstance(value, IntegerAttr):
                    require(-(2**63) <= value.value.data < 2**63, "its value needs over 64 bits")
            case scf.IfOp():
                for region in op.regions:
                    given = _yielded(region.block) if region.blocks else ()
                    _require_types("what a branch yields", given, op.result_types)
            case scf.WhileOp():
                before, after = (region.block for region in op.regions)
                for types in (before.arg_types, _yielded(after)):
                    _require_types("what it carries", types, op.operand_types)
                for types in (after.arg_types, _yielded(before)[1:]):
                    _require_types("what its condition passes on", types, op.result_types)
            case linalg.ops.GenericOp() | linalg.ops.FillOp():
                tensors = [x.type for x in op.outputs if isinstance(x.type, TensorType)]
                _require_types("its results", op.result_types, tensors)
                if isinstance(op, linalg.ops.GenericOp):
                    elements = map(_element, op.outputs)
                    _require_types("what it yields", _yielded(op.body.block), elements)
            case linalg.ops.IndexOp():
                parent: Any = op.parent_op()
                loops = parent.get_iterator_types()
                require(0 <= op.dim.value.data < len(loops), "there is no such loop")
            case tensor.ExtractOp():
                require(len(op.indices) == _rank(op.tensor), "it needs an index for each axis")
                _require_types("its result", op.result_types, [_element(op.tensor)])
            case tensor.DimOp() | memref.DimOp() if isinstance(op.index.owner, arith.ConstantOp):
                axis = from_attribute(op.index.owner.value)
                require(0 <= axis < _rank(op.source), f"there is no axis {axis}")
            case tensor.EmptyOp():
                dynamic = shape_of(op.tensor.type).count(None)
                require(len(op.operands) == dynamic, "it needs an operand for each dynamic size")
            case tensor.CastOp() | memref.CastOp():
                for value in (*op.operands, *op.results):
                    _rank(value)
                _require_types("its result", op.result_types, op.operand_types)
            case tensor.ReshapeOp():
                require(_element(op.source) == _element(op.result), "it keeps the element type")
                require(shape_of(op.shape.type) == (_rank(op.result),), "it needs each size")
            case tensor.InsertSliceOp() | memref.SubviewOp():
                whole = op.dest if isinstance(op, tensor.InsertSliceOp) else op.source
                require(_element(op.source) == _element(op.result), "it keeps the element type")
                lists = (op.static_offsets, op.static_sizes, op.static_strides)
                for static, dynamic in zip(lists, (op.offsets, op.sizes, op.strides)):
                    numbers = static.get_values()
                    fits = (len(numbers), numbers.count(DYNAMIC_INDEX)) == (
                        _rank(whole),
                        len(dynamic),
                    )
                    require(fits, "it needs an offset, a size and a stride for each axis")
            case vector.MaskedLoadOp() | vector.MaskedStoreOp():
                shapes = {shape_of(x.type) for x in (*op.operands[-2:], *op.results)}
                require(len(shapes) == 1, "its mask must have a bit for each lane")
            case ll.LaunchOp():
                flat = [
                    memref_type(_element(x), [None]) if isinstance(x.type, MemRefType) else x.type
                    for x in op.arguments
                ]
                self._check_call(op.kernel_name, [INDEX, INDEX, INDEX, *flat], ())
            case func.CallOp():
                self._check_call(op.callee.root_reference.data, op.operand_types, op.result_types)
            case _:
                pass

    def _check_call(
        self, name: str, arguments: Sequence[Attribute], results: Sequence[Attribute]
    ) -> None:
        if (callee := self.functions.get(name)) is None:
            raise ModelError(f"there is no function @{name}")
        require(callee.body.blocks, f"@{name} has no body")
        _require_types(f"the arguments of @{name}", callee.function_type.inputs, arguments)
        _require_types(f"the results of @{name}", callee.function_type.outputs, results)
