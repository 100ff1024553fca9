"""Merges kernels that differ only in their scales and zero points, which become arguments."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.dialects import arith, func, memref
from xdsl.dialects.builtin import (
    IntegerAttr,
    IntegerType,
    MemRefType,
    ModuleOp,
    UnitAttr,
    f32,
    i32,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from lowerline.dialects import ll
from lowerline.dialects.kernels import notes_on
from lowerline.dialects.schedule import CONSTANT
from lowerline.lowering.cpu.kernels.modules import calls_in, kernels_in
from lowerline.lowering.rewriting.dead_code import remove_dead_code
from lowerline.support.arrays import ArrayData
from lowerline.support.attributes import to_attribute
from lowerline.support.types import INDEX, dtype_of, memref_type

_AS_QUICK = "addf subf mulf divf cmpf select addi muli minsi maxsi shrsi".split()
"""The ops that are as quick with a number from memory as with a constant."""


@dataclass(frozen=True)
class _NumberType:
    """How an argument holds a number. A narrow type tells later passes its range."""

    element: Attribute
    extension: type[arith.ExtSIOp | arith.ExtUIOp] | None = None


@dataclass(frozen=True)
class _Number:
    """An operand that may differ between the calls of a merged kernel."""

    op: Operation
    position: int
    value: float
    stored: _NumberType


def _type_of(op: Operation, type: Attribute, value: float) -> _NumberType | None:
    """None for a number that shapes the code: 0, or what makes a formula a quantized number."""
    if not value or type == INDEX or (isinstance(op, arith.SubfOp) and value % 1 == 0):
        return None
    if isinstance(op, arith.SubiOp):
        widening = op.lhs.owner
        if not isinstance(widening, arith.ExtSIOp | arith.ExtUIOp):
            return None
        codes: Any = widening.input.type
        end = 1 << codes.bitwidth
        start = -end // 2 if isinstance(widening, arith.ExtSIOp) else 0
        fits = codes.bitwidth >= 8 and start <= value < start + end
        return _NumberType(codes, widening.__class__) if fits else None
    if op.name.removeprefix("arith.") not in _AS_QUICK or not (type == f32 or _bits(type) >= 8):
        return None
    is_short = type == i64 and abs(value) < 1 << 31
    return _NumberType(i32, arith.ExtSIOp) if is_short else _NumberType(type)


def _bits(type: Attribute) -> int:
    return type.bitwidth if isinstance(type, IntegerType) else 0


def _read(kernel: func.FuncOp) -> tuple[Hashable, list[_Number]]:
    """All that the kernel does but for its numbers, and those."""
    rows: list[Hashable] = []
    serials, numbers = dict[SSAValue, int](), list[_Number]()

    def operand(op: Operation, position: int, x: SSAValue) -> Hashable:
        if not isinstance(x.owner, arith.ConstantOp):
            return serials[x]
        attribute: Any = x.owner.value
        if (stored := _type_of(op, x.type, value := attribute.value.data)) is None:
            return x.type, repr(value)
        numbers.append(_Number(op, position, value, stored))
        return x.type, stored

    for op in (op for op in kernel.walk() if not isinstance(op, arith.ConstantOp)):
        blocks = [region.block for region in op.regions]
        defined = [*op.results, *(x for block in blocks for x in block.args)]
        serials.update({x: k for k, x in enumerate(defined, len(serials))})
        settings = [x for x in (op.properties | op.attributes).items() if x[0] != "sym_name"]
        operands = (operand(op, *each) for each in enumerate(op.operands))
        rows.append((op.name, *settings, *operands, *(x.type for x in defined)))
    return tuple(rows), numbers


def _take_from(table: SSAValue, place: int, number: _Number) -> None:
    index = arith.ConstantOp(IntegerAttr(place, INDEX))
    ops: list[Operation] = [index, memref.LoadOp.get(table, [index])]
    if extension := number.stored.extension:
        wide: Any = number.op.operands[number.position].type
        ops.append(extension(ops[-1], wide))
    for op in ops:
        op.location = number.op.location
    Rewriter.insert_op(ops, InsertPoint.before(number.op))
    number.op.operands[number.position] = ops[-1].results[0]


def _merge(kernels: dict[func.FuncOp, list[_Number]], calls: dict[str, list[func.CallOp]]) -> None:
    """The first kernel gains a table for each type of the numbers that differ, and all calls."""
    first, *others = kernels
    tables: dict[Attribute, dict[tuple[float, ...], list[_Number]]] = defaultdict(dict)
    for numbers in zip(*kernels.values()):
        if len(set(values := tuple(x.value for x in numbers))) > 1:
            tables[numbers[0].stored.element].setdefault(values, []).append(numbers[0])
    end = sum(isinstance(x.type, MemRefType) for x in first.args)
    notes: list[Any] = [notes_on(first, k) for k in range(len(first.args))]
    for type, table in reversed(tables.items()):
        argument = first.body.block.insert_arg(memref_type(type, [len(table)]), end)
        argument.name_hint = "numbers"
        notes.insert(end, {CONSTANT: UnitAttr()})
        for place, numbers in enumerate(table.values()):
            for number in numbers:
                _take_from(argument, place, number)
    first.update_function_type()
    first.properties["arg_attrs"] = to_attribute([*map(dict, notes)])
    remove_dead_code(first.body.block)
    for k, kernel in enumerate(kernels):
        given = {type: [values[k] for values in table] for type, table in tables.items()}
        for call in calls[kernel.sym_name.data]:
            _redirect(call, first, end, given)
    for kernel in others:
        Rewriter.erase_op(kernel)


def _redirect(
    call: func.CallOp, callee: func.FuncOp, at: int, tables: dict[Attribute, list[float]]
) -> None:
    constants = [
        ll.ConstantOp.create(
            result_types=[memref_type(type, [len(values)])],
            properties={"value": ArrayData(np.array(values).astype(dtype_of(type)))},
        )
        for type, values in tables.items()
    ]
    operands = [*call.operands[:at], *constants, *call.operands[at:]]
    made = [*constants, func.CallOp(callee.sym_name.data, operands, [])]
    for op in made:
        op.location = call.location
    Rewriter.replace_op(call, made)


def _may_be_quantized(kernel: func.FuncOp) -> bool:
    """It has narrow integers, or computes only a scale."""
    buffers: list[Any] = [x.type for x in kernel.args if isinstance(x.type, MemRefType)]
    return any(1 < _bits(x.element_type) <= 16 for x in buffers) or not any(
        x.get_shape() for x in buffers
    )


def merge_kernels(module: ModuleOp) -> None:
    """For kernels as they are outlined: each takes its buffers first."""
    by_type: dict[Attribute, list[func.FuncOp]] = defaultdict(list)
    for kernel in filter(_may_be_quantized, kernels_in(module).values()):
        by_type[kernel.function_type].append(kernel)
    alike: dict[Hashable, dict[func.FuncOp, list[_Number]]] = defaultdict(dict)
    for kernel in (x for each in by_type.values() if len(each) > 1 for x in each):
        key, numbers = _read(kernel)
        alike[key][kernel] = numbers
    calls = calls_in(module) if alike else {}
    for kernels in (each for each in alike.values() if len(each) > 1):
        _merge(kernels, calls)
