"""The `ll` dialect, but for the ops on vectors."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.interpreter import Interpreter
from xdsl.ir import Operation

from lowerline.dialects import ll, signature
from lowerline.dialects.signature import STAGE, TARGET
from lowerline.interp import buffers
from lowerline.interp.analysis import parents
from lowerline.interp.buffers import filled
from lowerline.interp.host import call_host
from lowerline.interp.registry import Run, implements, prepares, state_of
from lowerline.interp.scalar import COMBINERS
from lowerline.support.errors import failed_check
from lowerline.support.locations import located
from lowerline.support.types import dtype_of, shape_of


@implements("ll.constant")
def _weights(interpreter: Interpreter, op: ll.ConstantOp, args: Sequence[Any]) -> Sequence[Any]:
    return (buffers.read_only_memref(op.value.data, op.result),)


@implements("ll.none")
def _none(interpreter: Interpreter, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    return (None,)


@implements("ll.check")
def _check(interpreter: Interpreter, op: ll.CheckOp, args: Sequence[Any]) -> Sequence[Any]:
    if not args[0]:
        raise failed_check(located(op, op.message.data), args[1:], op.assumption is not None)
    return ()


@implements("ll.host")
def _host(interpreter: Interpreter, op: ll.HostOp, args: Sequence[Any]) -> Sequence[Any]:
    results = zip(call_host(op.call(), state_of(interpreter).objects, args), op.result_types)
    return [result.view(dtype_of(type)).copy() for result, type in results]


@prepares("ll.view")
def _view(op: ll.ViewOp) -> Run:
    static, dtype = shape_of(op.result.type), dtype_of(op.result.type)
    if len(static) == 1 and _is_in_vector_code(op):
        return lambda _, args: (Pointer.into(args[0], int(args[1]), dtype),)

    def run(interpreter: Interpreter, args: Sequence[Any]) -> Sequence[Any]:
        shape, flat = buffers.sizes(static, args[2:]), args[0].reshape(-1)
        count = math.prod(shape) * dtype.itemsize // flat.itemsize
        return (flat[buffers.span(int(args[1]), count, 1, flat.size)].view(dtype).reshape(shape),)

    return run


def _is_in_vector_code(op: Operation) -> bool:
    *_, function, module = (op, op, *parents(op))
    is_private = isinstance(function, FuncOp) and not signature.is_public(function)
    return is_private and module.attributes.keys() & {TARGET, STAGE} == {TARGET}


class Pointer:
    """A flat view in vector code. It may start anywhere, and reaches its allocation's end."""

    def __init__(self, elements: np.ndarray, offset: int) -> None:
        self.elements, self.offset = elements, offset
        self.shape = (len(elements) - offset,)
        self.dtype, self.flags = elements.dtype, elements.flags

    @staticmethod
    def into(source: "np.ndarray | Pointer", offset: int, dtype: np.dtype) -> "Pointer":
        is_pointer = isinstance(source, Pointer)
        flat, base = (source.elements, source.offset) if is_pointer else buffers.allocation(source)
        start, skipped = divmod((base + offset) * flat.itemsize, dtype.itemsize)
        data = flat.view(np.uint8)[skipped:]
        return Pointer(data[: len(data) - len(data) % dtype.itemsize].view(dtype), start)

    def _position(self, index: tuple[Any], verb: str) -> Any:
        if np.size(position := index[0] + self.offset):
            buffers.require_range(np.min(position), np.max(position), len(self.elements), verb)
        return position

    def __getitem__(self, index: tuple[Any]) -> Any:
        return self.elements[self._position(index, "reads")]

    def __setitem__(self, index: tuple[Any], value: Any) -> None:
        self.elements[self._position(index, "writes")] = value


@implements("ll.sort")
def _sort(interpreter: Interpreter, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    return filled(op, args[1], np.argsort(args[0], axis=1, kind="stable")[:, : args[1].shape[1]])


@implements("ll.scan")
def _scan(interpreter: Interpreter, op: ll.ScanOp, args: Sequence[Any]) -> Sequence[Any]:
    source, target = args
    dtype = np.float64 if source.dtype.kind == "f" else source.dtype
    running = COMBINERS[op.kind.data].accumulate(source, 1, dtype)
    return filled(op, target, running.astype(source.dtype))


@implements("ll.scatter")
def _scatter(interpreter: Interpreter, op: ll.ScatterOp, args: Sequence[Any]) -> Sequence[Any]:
    rows, updates, target = args
    target = target.copy() if op.results else buffers.writable(target)
    if not (inside := (rows >= 0) & (rows < len(target))).all():
        rows, updates = rows[inside], updates[inside]
    if op.kind.data == "replace":
        target[rows] = updates
    elif target.shape[1] == 1:  # ufunc.at is fast in one dimension only
        COMBINERS[op.kind.data].at(target[:, 0], rows, updates[:, 0])
    else:
        COMBINERS[op.kind.data].at(target, rows, updates)
    return (target,) if op.results else ()


@implements("ll.nonzero")
def _nonzero(interpreter: Interpreter, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    mask, target = args
    found = np.flatnonzero(mask)[: target.size]
    missing = target.size - found.size
    return filled(op, target, np.pad(found, (0, missing)) if missing else found)
