"""What each `ll` op is in upstream MLIR. `vector_stage.py` reads the forms of that stage back."""

from collections.abc import Iterable, Sequence
from itertools import count, repeat
from typing import Any

import numpy as np
from xdsl.dialects import arith, cf, func, memref, vector
from xdsl.dialects.builtin import (
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    IntegerAttr,
    MemRefType,
    ModuleOp,
    NoneAttr,
    StridedLayoutAttr,
    StringAttr,
    SymbolRefAttr,
    UnitAttr,
    UnrealizedConversionCastOp,
    i32,
    i64,
)
from xdsl.ir import Attribute, OpResult, SSAValue
from xdsl.rewriter import Rewriter

from lowerline.dialects import ll, signature
from lowerline.dialects.upstream.arith import RemfOp
from lowerline.dialects.upstream.memref import PrefetchOp
from lowerline.dialects.upstream.vector import GatherOp
from lowerline.lowering.builder import Dim
from lowerline.lowering.builder.emitter import segments
from lowerline.lowering.expr.nodes import Opaque
from lowerline.lowering.upstream.boundary import write_back
from lowerline.lowering.upstream.site import Rules, Site, by_name, element_of, sweep
from lowerline.lowering.upstream.sub_byte import store_in_bytes
from lowerline.support.attributes import to_attribute
from lowerline.support.dtypes import I64
from lowerline.support.locations import op_error
from lowerline.support.types import (
    dtype_of,
    memref_type,
    static_sizes,
    tensor_type,
    with_dynamic,
)
from lowerline.support.xdsl_fixes import hint
from lowerline.support.xdsl_fixes.resources import resource

_INLINE = 32  # constants up to this size stay in their ops

rule = Rules()


def _elements(array: np.ndarray, element: Attribute, name: str) -> Attribute:
    type: Any = tensor_type(element, array.shape)
    if array.size <= _INLINE or not any(array.strides):
        values = array.ravel() if any(array.strides) else array.flat[:1]
        return DenseIntOrFPElementsAttr.from_list(type, values.tolist())
    return resource(name, array.tobytes(), type)


class _Globals:
    """The weights of a module on memrefs, each once."""

    def __init__(self, module: ModuleOp) -> None:
        self.module = module
        self.taken = {op.properties.get("sym_name") for op in module.ops}
        self.symbols: dict[object, StringAttr] = {}

    def load(self, b: Site, like: SSAValue, key: object, array: np.ndarray, name: str) -> SSAValue:
        type = memref_type(element_of(like), array.shape)
        if key not in self.symbols:
            names = (StringAttr(f"{name}_{k}" if k else name) for k in count())
            symbol = self.symbols[key] = next(x for x in names if x not in self.taken)
            self.taken.add(symbol)
            properties = {
                "sym_name": symbol,
                "sym_visibility": StringAttr("private"),
                "type": type,
                "initial_value": _elements(array, element_of(like), symbol.data),
                "constant": UnitAttr(),
            }
            first = next(op for op in self.module.ops if not isinstance(op, memref.GlobalOp))
            op = memref.GlobalOp.create(properties=properties)
            self.module.body.block.insert_op_before(op, first)
        return b.result(memref.GetGlobalOp, (), type, {"name": SymbolRefAttr(self.symbols[key])})

    def constant(self, b: Site, op: ll.ConstantOp) -> Sequence[Any]:
        name = op.result.name_hint or "weights"
        if isinstance(op.result.type, MemRefType):
            return [self.load(b, op.result, op.value, op.value.data, name)]
        value = _elements(op.value.data, element_of(op.result), name)
        return [b.result(arith.ConstantOp, (), op.result.type, {"value": value})]

    def zeros(self, b: Site, op: ll.ZerosOp) -> Sequence[Any]:
        dtype = dtype_of(op.result.type)
        array = np.broadcast_to(np.zeros((), dtype), ll.ZEROS)
        return [_cast(b, self.load(b, op.result, dtype, array, "zeros"), op.result.type)]


def _cast(b: Site, value: SSAValue, type: Attribute) -> SSAValue:
    return value if value.type == type else b.result(memref.CastOp, [value], type)


@rule("ll.check")
def _check(b: Site, op: ll.CheckOp) -> Sequence[Any]:
    b.add(cf.AssertOp(op.condition, op.message.data.replace("{}", "?")))
    return []


@rule("ll.remf")
def _remf(b: Site, op: ll.RemfOp) -> Sequence[Any]:
    return b.add(RemfOp(op.lhs, op.rhs)).results


def _strides(b: Site, shape: Sequence[Dim]) -> list[Dim]:
    return [b.product(shape[axis + 1 :]) for axis in range(len(shape))]


def _strided(type: Any, strides: Sequence[object], offset: object) -> Attribute:
    *steps, start = (n if isinstance(n, int) else NoneAttr() for n in (*strides, offset))
    return MemRefType(type.element_type, type.shape, StridedLayoutAttr(steps, start))


def _reinterpreted(
    b: Site, source: SSAValue, type: Attribute, offset: Dim, shape: Sequence[Dim]
) -> SSAValue:
    lists = {"offsets": [offset], "sizes": shape, "strides": _strides(b, shape)}
    dynamic = [b.dynamic_sizes(each) for each in lists.values()]
    properties = segments(1, *map(len, dynamic)) | {
        f"static_{key}": DenseArrayBase.from_list(i64, static_sizes(each))
        for key, each in lists.items()
    }
    operands = [source, *(x for each in dynamic for x in each)]
    return b.result(memref.ReinterpretCastOp, operands, type, properties)


@rule("ll.view")
def _view(b: Site, op: ll.ViewOp) -> Sequence[Any]:
    """One with an offset has it in its type, and so has the choice between it and zeros."""
    type, offset = op.result.type, b.resolve(b[op.offset])
    if element_of(op.source) != element_of(op.result):  # words of bytes or of halves
        if dtype_of(op.source.type).itemsize > 1:  # upstream has a view only of bytes
            return [b.result(UnrealizedConversionCastOp, [op.source], type)]
        words = b.index(b[op.source].size // dtype_of(type).itemsize)
        return [b.result(memref.ViewOp, [op.source, op.offset, words], type)]
    shape = with_dynamic(type, (b[x] for x in op.sizes))
    if offset != 0:
        type = _strided(type, _strides(b, shape), None)
    return [_reinterpreted(b, op.source, type, offset, shape)]


@rule("arith.select")
def _select(b: Site, op: arith.SelectOp) -> Sequence[Any] | None:
    if (type := op.lhs.type) == op.rhs.type:
        return None
    return [b.result(arith.SelectOp, [op.cond, op.lhs, _cast(b, op.rhs, type)], type)]


@rule("memref.subview")
def _subview(b: Site, op: memref.SubviewOp) -> None:
    """Upstream wants the very layout that it infers, where we leave all of it open."""

    def unknown(sizes: Iterable[int | None]) -> list[Dim]:
        return [Opaque(I64) if size is None else size for size in sizes]

    source: Any = op.source.type
    start, *outer = unknown([source.get_offset(), *source.get_strides()])
    offsets, steps = (
        unknown(with_dynamic(x, repeat(None))) for x in (op.static_offsets, op.static_strides)
    )
    offset = b.resolve(start + sum(k * n for k, n in zip(offsets, outer)))
    type = _strided(op.result.type, [k * n for k, n in zip(steps, outer)], offset)
    Rewriter.replace_value_with_new_type(op.result, type)


@rule("ll.threads")
def _threads(b: Site, op: ll.ThreadsOp) -> Sequence[Any]:
    return [1]


@rule("ll.launch")
def _launch(b: Site, op: ll.LaunchOp) -> Sequence[Any]:
    """One thread takes all tasks, if there are any."""

    def flat(x: SSAValue) -> SSAValue:
        if not isinstance(x.type, MemRefType):
            return x
        type, shape = memref_type(element_of(x), [None]), b.shape_of(x)
        if len(shape) != 1:
            size = b.product(shape)
            x = _reinterpreted(b, x, memref_type(element_of(x), [size]), 0, [size])
        return _cast(b, x, type)

    def call() -> Sequence[SSAValue]:
        b.add(func.CallOp(op.kernel_name, [b.index(0), op.tasks, b.index(0), *arguments], []))
        return []

    arguments = [*map(flat, op.arguments)]
    b.cond(b[op.tasks] > 0, call, lambda: [])
    return []


@rule("ll.prefetch")
def _prefetch(b: Site, op: ll.PrefetchOp) -> Sequence[Any]:
    locality = IntegerAttr(3 if op.near else 2, i32)
    flags = {"isWrite": False, "localityHint": locality, "isDataCache": True}
    b.create(PrefetchOp, op.operands, (), {key: to_attribute(x) for key, x in flags.items()})
    return []


@rule("ll.gather")
def _gather(b: Site, op: ll.GatherOp) -> Sequence[Any]:
    zeros = b.result(vector.BroadcastOp, [b.ssa(0, element_of(op.source))], op.result.type)
    operands = [op.source, b.index(0), op.positions, op.mask, zeros]
    return [b.result(GatherOp, operands, op.result.type)]


@rule("ll.dot")
def _dot(b: Site, op: ll.DotOp) -> Sequence[Any]:
    """Each factor is shifted to the top of its lane, and back down with or without its sign."""
    type, bits = op.result.type, 16 if op.signs.data == "hh" else 8
    amounts = {n: b.result(vector.BroadcastOp, [b.ssa(n, i32)], type) for n in (8, 16, 24)}

    def shifted(name: str, x: SSAValue, bits: int) -> SSAValue:
        return b.scalar_op(f"arith.{name}", [x, amounts[bits]], type) if bits else x

    def added(total: SSAValue, places: Iterable[int]) -> SSAValue:
        for place in places:
            factors = [
                shifted("shrui" if sign == "u" else "shrsi", shifted("shli", x, place), 32 - bits)
                for sign, x in zip(op.signs.data, (op.lhs, op.rhs))
            ]
            total = b.scalar_op(
                "arith.addi", [total, b.scalar_op("arith.muli", factors, type)], type
            )
        return total

    if not op.paired:
        return [added(op.total, range(0, 32, bits))]
    low = shifted("shrui", shifted("shli", added(op.total, (16, 24)), 16), 16)
    high = shifted("shli", added(shifted("shrui", op.total, 16), (0, 8)), 16)
    return [b.scalar_op("arith.ori", [low, high], type)]


def _name_outputs(function: func.FuncOp) -> None:
    """Their names are all that will be left of the ports."""
    ports, values = signature.outputs_of(function), signature.returned(function)
    if signature.OUTPUTS in function.attributes and len(ports) == len(values):
        for port, value in zip(ports, values):
            if isinstance(value, OpResult):
                hint(value, port.name)


def export(module: ModuleOp) -> None:
    weights = _Globals(module)
    rules = rule | {"ll.constant": weights.constant, "ll.zeros": weights.zeros}
    for op in module.walk():
        if op.dialect_name() == "ll" and op.name not in rules:
            raise op_error(op, f"upstream MLIR has no form for {op.name}")
    if signature.TARGET in module.attributes:
        module.attributes[signature.EXPORTED_FOR] = module.attributes[signature.TARGET]
        store_in_bytes(module)
    for function in signature.public_functions(module):
        if signature.TARGET not in module.attributes:
            write_back(function)
    sweep(module, by_name(rules))
    for function in signature.public_functions(module):
        _name_outputs(function)
    for op in module.walk():
        op.attributes = {key: x for key, x in op.attributes.items() if not key.startswith("ll.")}
