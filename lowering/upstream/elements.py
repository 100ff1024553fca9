"""Gives tensors and memrefs their storage types: `i64` for `index`, and signless integers."""

from xdsl.dialects import arith, func, linalg, memref, tensor
from xdsl.dialects.builtin import IntegerAttr, IntegerType, UnrealizedConversionCastOp, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from lowerline.dialects import ll, signature
from lowerline.lowering.upstream.site import Shaped, element_of, replace, values_of, with_element
from lowerline.support.arrays import ArrayData
from lowerline.support.types import INDEX, dtype_of


def _cast(value: SSAValue, type: Attribute, point: InsertPoint) -> SSAValue:
    op_class = UnrealizedConversionCastOp if isinstance(type, Shaped) else arith.IndexCastOp
    op = op_class.create(operands=[value], result_types=[type])
    Rewriter.insert_op(op, point)
    return op.results[0]


def _retype(value: SSAValue, type: Attribute, seen_as: Attribute) -> None:
    """Its users see it through a cast."""
    owner, value._type = value.owner, type
    point = (
        InsertPoint.after(owner) if isinstance(owner, Operation) else InsertPoint.at_start(owner)
    )
    if value.first_use:
        cast = _cast(value, seen_as, point)
        value.replace_uses_with_if(cast, lambda use: use.operation is not cast.owner)


def store_indices(function: func.FuncOp) -> None:
    arrays = [
        x for x in values_of(function) if isinstance(x.type, Shaped) and element_of(x) == INDEX
    ]
    for op in dict.fromkeys(
        [*(x.owner for x in arrays), *(use.operation for x in arrays for use in x.uses)]
    ):
        written, read = [], []
        match op:
            case linalg.ops.GenericOp():
                pairs = zip(op.operands, op.body.block.args)
                read = [argument for x, argument in pairs if isinstance(x.type, Shaped)]
                last = list(op.body.ops)[-1]
                written = [(last, k) for k in range(len(last.operands))]
            case tensor.ExtractOp() | memref.LoadOp():
                read = op.results
            case tensor.FromElementsOp():
                written = [(op, k) for k in range(len(op.operands))]
            case tensor.InsertOp() | memref.StoreOp() | linalg.ops.FillOp():
                written = [(op, 0)]
            case _:
                pass
        for user, k in written:
            if user.operands[k].type == INDEX:
                user.operands[k] = _cast(user.operands[k], i64, InsertPoint.before(user))
        for value in read:
            if value.type == INDEX:
                _retype(value, i64, INDEX)
    for value in arrays:
        value._type = with_element(value.type, i64)


def drop_signs(function: func.FuncOp, on_memrefs: bool) -> None:
    """Ops give integers their signs. On tensors, the signature keeps its own, behind casts."""
    signed = {
        x: x.type
        for x in values_of(function)
        if isinstance(element := element_of(x), IntegerType) and element != _signless(element)
    }
    for value in signed:
        value._type = with_element(value.type, _signless(element_of(value)))
        match op := value.owner:
            case ll.ConstantOp():
                op.value = ArrayData(op.value.data.view(dtype_of(value.type)))
            case arith.ConstantOp(value=IntegerAttr() as number):
                op.value = IntegerAttr(number.value.data, value.type)  # pyright: ignore
            case _:
                pass
    last = list(function.body.ops)[-1]
    returned = [signed.get(x) for x in last.operands]
    for op in function.walk():
        if isinstance(op, UnrealizedConversionCastOp) and op.operand_types == op.result_types:
            replace(op, op.operands)
    if on_memrefs:
        return
    for value in function.args:
        if value in signed:
            _retype(value, signed[value], value.type)
    for k, (value, type) in enumerate(zip(signature.returned(function), returned)):
        if type is not None:
            last.operands[k] = _cast(value, type, InsertPoint.before(last))


def _signless(type: Attribute) -> Attribute:
    assert isinstance(type, IntegerType)
    return IntegerType(type.bitwidth)
