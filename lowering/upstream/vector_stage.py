"""Reads an export of the vector stage back: the inverse of `export.py`."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects import arith, func, memref
from xdsl.dialects.builtin import MemRefType, ModuleOp, NoneAttr, i16, i32
from xdsl.ir import Attribute, SSAValue
from xdsl.traits import SymbolTable

from lowerline.dialects import ll, signature
from lowerline.dialects.requirements import require
from lowerline.lowering.rewriting.dead_code import remove_dead_code
from lowerline.lowering.upstream import control
from lowerline.lowering.upstream.site import Rules, Site, by_name, element_of, sweep
from lowerline.support.arrays import ArrayData, to_array
from lowerline.support.types import memref_type, shape_of, with_dynamic

rule = Rules({"cf.assert": control.RULES["cf.assert"]})


def _plain(value: SSAValue) -> Attribute:
    """Here an offset is part of a memref's address, not of its type."""
    return memref_type(element_of(value), shape_of(value.type))


def _is_in_main(op: Any) -> bool:
    while not isinstance(op, func.FuncOp):
        op = op.parent_op()
    return signature.is_public(op)


def _is_zero(b: Site, value: SSAValue) -> bool:
    return bool(b[value] == 0)


@rule("memref.get_global")
def _global(b: Site, op: Any) -> Sequence[Any]:
    found = SymbolTable.lookup_symbol(op, op.properties["name"])
    is_constant = isinstance(found, memref.GlobalOp) and "constant" in found.properties
    require(found is not None and is_constant, "vector code takes only constant globals")
    assert found is not None
    array = to_array(found.properties["initial_value"])
    if _is_in_main(op):
        return [b.result(ll.ConstantOp, (), op.memref.type, {"value": ArrayData(array)})]
    require(not any(array.tobytes()), "the only global that a kernel takes is a row of zeros")
    return [b.result(ll.ZerosOp, (), op.memref.type)]


@rule("memref.reinterpret_cast")
def _reinterpret(b: Site, op: Any) -> Sequence[Any]:
    (offset,), sizes, strides = (
        with_dynamic(op.properties[f"static_{name}"], (b[x] for x in getattr(op, name)))
        for name in ("offsets", "sizes", "strides")
    )
    is_whole = not isinstance(op.source.owner, ll.ViewOp) or _is_zero(b, op.source.owner.offset)
    require(is_whole, "its source must start where its buffer does")
    for axis, stride in enumerate(strides):
        b.check(stride == b.product(sizes[axis + 1 :]), "vector code takes only dense memrefs")
    given = [b.index(size) for size, n in zip(sizes, shape_of(op.result.type)) if n is None]
    return [b.result(ll.ViewOp, [op.source, b.index(offset), *given], _plain(op.result))]


@rule("memref.view")
def _view(b: Site, op: memref.ViewOp) -> Sequence[Any]:
    """A kernel knows no sizes of memrefs, and needs none."""
    require(not _is_in_main(op), "only a kernel takes it")
    sizes = [b.index(0)] * len(op.sizes)
    return [b.result(ll.ViewOp, [op.source, op.byte_shift, *sizes], op.result.type)]


@rule("builtin.unrealized_conversion_cast")
def _words_of_halves(b: Site, op: Any) -> Sequence[Any]:
    types = [memref_type(dtype, [None]) for dtype in (i16, i32)]
    is_known = [*op.operand_types, *op.result_types] == types and not _is_in_main(op)
    require(is_known, "vector code takes it only in a kernel, from a flat memref of i16 to i32")
    return [b.result(ll.ViewOp, [*op.operands, b.index(0), b.index(0)], types[1])]


@rule("memref.cast")
@rule("arith.select")
def _without_layout(b: Site, op: Any) -> Sequence[Any] | None:
    (result,) = op.results
    if not isinstance(result.type, MemRefType) or isinstance(result.type.layout, NoneAttr):
        return None
    return [b.result(type(op), op.operands, _plain(result))]


@rule("func.call")
def _call(b: Site, op: func.CallOp) -> Sequence[Any]:
    """With no cost, a launch stays on its own thread."""
    is_launch = len(op.operands) >= 3 and all(_is_zero(b, x) for x in op.operands[0:3:2])
    require(is_launch and not op.results, "it must run a kernel from task 0, as thread 0")
    b.create(ll.LaunchOp, [op.operands[1], b.index(0), *op.operands[3:]], (), {"kernel": op.callee})
    return []


@rule("memref.prefetch")
def _prefetch(b: Site, op: Any) -> Sequence[Any]:
    require(len(op.indices) == 1, "its memref must be flat")
    return b.create(ll.PrefetchOp, op.operands).results


@rule("arith.remf")
def _remf(b: Site, op: Any) -> Sequence[Any]:
    return [b.result(ll.RemfOp, op.operands, op.result.type)]


@rule("vector.gather")
def _gather(b: Site, op: Any) -> Sequence[Any]:
    require([_is_zero(b, x) for x in op.offsets] == [True], "it must start from element 0")
    gathered = b.result(ll.GatherOp, [op.base, op.indices, op.mask], op.result.type)
    return [b.result(arith.SelectOp, [op.mask, gathered, op.pass_thru], op.result.type)]


def restore(module: ModuleOp) -> None:
    module.attributes[signature.TARGET] = module.attributes.pop(signature.EXPORTED_FOR)
    sweep(module, by_name(rule))
    for op in list(module.ops):
        if isinstance(op, memref.GlobalOp):
            module.body.block.erase_op(op)
        elif isinstance(op, func.FuncOp) and op.body.blocks:
            remove_dead_code(op.body.block)
