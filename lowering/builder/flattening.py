"""The calling convention of sequences, optionals and maps: they are passed as plain tensors.

An optional is a flag and then its value. A sequence is the `data` and `table` of a packed list,
with no spare capacity. Maps are handles. `api/values.py` is the caller's side of this.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.builder.containers import Maps, Maybe, Value
from lowerline.lowering.builder.lists import RANK, Packed, TensorList, merged, table_width
from lowerline.support.dtypes import BOOL, I64, NAMES, STRING, named
from lowerline.support.errors import ModelError
from lowerline.support.ports import Port

_MOST_AXES = 64  # numpy's limit


def parts_of(port: Port) -> list[Port]:
    """The tensors that stand for an input."""
    match port.containers:
        case ():
            return [port.parts if port.is_complex else port]
        case ("optional", *_):  # an absent value's sizes say nothing about same-named ones
            unnamed = port.shape and list(merged([port.shape])[0])
            return [Port(port.name, BOOL, []), *parts_of(replace(port.element, shape=unnamed))]
        case ("seq",):
            width = None if port.shape is None else table_width(merged([port.shape]))
            (data,) = parts_of(Port(port.name, port.dtype, [None]))
            return [data, Port(port.name, I64, [None, width])]
        case (last,) | ("seq", last) if last.startswith("map:"):
            return [Port(port.name, STRING, [None for _ in port.containers[1:]])]
    raise ModelError(f'the input "{port.name}" is a {port.type}, which no op takes')


def assemble(b: Builder, port: Port, parts: Iterator[Tensor]) -> Value:
    """An input's value, from the tensors of `parts_of`."""

    def numbers() -> Tensor:
        return b.deinterleaved(next(parts)) if port.is_complex else next(parts)

    if not port.containers:
        return numbers()
    if port.containers[0] == "optional":
        return Maybe(next(parts).item(), assemble(b, port.element, parts))
    if port.containers[-1].startswith("map:"):
        return Maps(next(parts), named(port.containers[-1][4:]), port.dtype or STRING)
    data, table = numbers(), next(parts)
    count = table.shape[0]
    if port.shape is not None:
        shapes = merged([port.shape])
    else:
        occurs = b.compute(
            [_MOST_AXES + 1], lambda rank: b.fold("max", [count], lambda k: table[k, RANK] == rank)
        )
        shapes = merged([None] * rank for rank in np.flatnonzero(b.value(occurs)))
        if not shapes:
            return TensorList(b, data.dtype, [])
        table = b.reshape(table, [count, table_width(shapes)])
    return TensorList(b, data.dtype, Packed(data, table, count, data.size), shapes)


def flatten(b: Builder, x: Value) -> list[Tensor]:
    """The tensors that stand for an output."""
    match x:
        case Tensor():
            return [x]
        case Maybe():
            return [b.constant(x.present), *flatten(b, x.value)]
        case Maps():
            return [x.handles]
        case TensorList():
            packed = x.packed
            return [b.slice(packed.data, 0, 0, packed.used), b.slice(packed.table, 0, 0, x.length)]


def port_of(name: str, x: Value) -> Port:
    match x:
        case Tensor():
            return Port(name, x.dtype, list(merged([x.shape])[0]))
        case Maybe():
            inner = port_of(name, x.value)
            return replace(inner, containers=("optional", *inner.containers))
        case Maps():
            return Port(name, x.dtype, [], (*["seq"] * x.handles.rank, f"map:{NAMES[x.key]}"))
        case TensorList():
            return Port(name, x.dtype, list(x.shapes[0]) if len(x.shapes) == 1 else None, ("seq",))
