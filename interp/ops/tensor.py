"""The tensor dialect, and the ops that the memref dialect has in common with it."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from xdsl.dialects import tensor
from xdsl.dialects.builtin import ShapedType
from xdsl.interpreter import Interpreter
from xdsl.ir import Attribute, Operation

from lowerline.interp import buffers
from lowerline.interp.buffers import require_fit, reshaped, sizes, slicer, span
from lowerline.interp.ops.func import forward
from lowerline.interp.registry import Run, implements, prepares
from lowerline.support.attributes import from_attribute
from lowerline.support.errors import RunError
from lowerline.support.types import dtype_of, shape_of, with_dynamic

prepares("tensor.yield")(forward)


@prepares("tensor.empty")
def _empty(op: Operation) -> Run:
    shape, zero = shape_of(op.result_types[0]), np.zeros((), dtype_of(op.result_types[0]))
    tensor_of = lru_cache(1)(lambda *given: (buffers.broadcast_to(zero, sizes(shape, given)),))
    return lambda _, args: tensor_of(*map(int, args))


@implements("tensor.splat")
def _splat(interpreter: Interpreter, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    return (buffers.broadcast_to(args[0], sizes(shape_of(op.result_types[0]), args[1:])),)


@prepares("tensor.from_elements")
def _from_elements(op: Operation) -> Run:
    shape, dtype = sizes(shape_of(op.result_types[0]), ()), dtype_of(op.result_types[0])
    return lambda _, args: (reshaped(np.array(args, dtype), shape),)


@implements("tensor.generate")
def _generate(interpreter: Interpreter, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    type = op.result_types[0]
    result = np.empty(sizes(shape_of(type), args), dtype_of(type))
    for indices in buffers.iterations([*map(range, result.shape)]):
        (result[indices],) = interpreter.run_ssacfg_region(op.regions[0], indices)
    return (result,)


@implements("tensor.pad")
def _pad(interpreter: Interpreter, op: tensor.PadOp, args: Sequence[Any]) -> Sequence[Any]:
    source, dynamic = args[0], map(int, args[1:])
    low, high = with_dynamic(op.static_low, dynamic), with_dynamic(op.static_high, dynamic)
    result = np.empty(sizes([*map(sum, zip(low, source.shape, high))], ()), source.dtype)
    for indices in buffers.iterations([*map(range, result.shape)]):
        inner = tuple(index - start for index, start in zip(indices, low))
        if all(0 <= index < size for index, size in zip(inner, source.shape)):
            result[indices] = source[inner]
        else:
            (result[indices],) = interpreter.run_ssacfg_region(op.region, indices)
    return (result,)


@implements("tensor.concat")
def _concat(interpreter: Interpreter, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    return (np.concatenate(args, from_attribute(op.properties["dim"])),)


@prepares("tensor.cast", "memref.cast")
def _cast(op: Operation) -> Run:
    if not isinstance(type := op.result_types[0], ShapedType):
        return forward(op)
    shape = shape_of(type)
    return lambda _, args: (require_fit(args[0], shape),)


@implements("tensor.bitcast")
def _bitcast(interpreter: Interpreter, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    return (args[0].view(dtype_of(op.result_types[0])),)


@implements("tensor.dim", "memref.dim")
def _dim(interpreter: Interpreter, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    if not 0 <= (axis := int(args[1])) < args[0].ndim:
        raise RunError(f"the IR asks for axis {axis} of {args[0].ndim}")
    return (np.int64(args[0].shape[axis]),)


@implements("tensor.rank", "memref.rank")
def _rank(interpreter: Interpreter, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    return (np.int64(args[0].ndim),)


@prepares("tensor.extract", "memref.load")
def _extract(op: Operation) -> Run:
    """An element out of range that only selects use is 0, as torch-mlir's grid samples expect."""
    uses = {(use.operation.name, use.index > 0) for use in op.results[0].uses}
    is_speculative = op.name == "tensor.extract" and uses == {("arith.select", True)}

    def run(interpreter: Interpreter, args: Sequence[Any]) -> Sequence[Any]:
        array, *indices = args
        if is_speculative and not all(0 <= k < size for k, size in zip(indices, array.shape)):
            return (array.dtype.type(0),)
        return (buffers.read(array, indices),)

    return run


@implements("tensor.insert")
def _insert(interpreter: Interpreter, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    buffers.write(result := args[1].copy(), args[2:], args[0])
    return (result,)


@prepares("tensor.extract_slice", "memref.subview")
def _extract_slice(op: Operation) -> Run:
    view = slicer(op, op.result_types[0])
    return lambda _, args: (view(args[0], args[1:]),)


@prepares("tensor.insert_slice")
def _insert_slice(op: Operation) -> Run:
    insert = buffers.inserter(op)
    return lambda _, args: (insert(args[0], args[1].copy(), args[2:]),)


@prepares("tensor.parallel_insert_slice")
def _parallel_insert_slice(op: Operation) -> Run:
    insert = buffers.inserter(op)

    def run(interpreter: Interpreter, args: Sequence[Any]) -> Sequence[Any]:
        insert(args[0], args[1], args[2:])
        return ()

    return run


def _slices(whole: np.ndarray, coordinates: np.ndarray, axes: Attribute) -> Iterator[np.ndarray]:
    """A view for each row of the coordinates of a gather or a scatter."""
    for row in coordinates.reshape(-1, coordinates.shape[-1]).tolist():
        at = dict(zip(from_attribute(axes), row))
        cuts = (span(at[k], 1, 1, n) if k in at else slice(n) for k, n in enumerate(whole.shape))
        yield whole[tuple(cuts)]


@implements("tensor.gather")
def _gather(interpreter: Interpreter, op: Any, args: Sequence[Any]) -> Sequence[Any]:
    (source, coordinates), axes = args, from_attribute(op.gather_dims)
    keeps_units = len(shape_of(op.result.type)) == coordinates.ndim - 1 + source.ndim
    inner = [
        1 if k in axes else n for k, n in enumerate(source.shape) if keeps_units or k not in axes
    ]
    slices = np.array([*_slices(source, coordinates, op.gather_dims)], source.dtype)
    return (slices.reshape([*coordinates.shape[:-1], *inner]),)


@implements("tensor.scatter")
def _scatter(interpreter: Interpreter, op: Any, args: Sequence[Any]) -> Sequence[Any]:
    source, result, coordinates = args[0], args[1].copy(), args[2]
    targets = _slices(result, coordinates, op.scatter_dims)
    for at, target in zip(np.ndindex(coordinates.shape[:-1]), targets):
        target[...] = source[at].reshape(target.shape)
    return (result,)


def _in_shape(op: Operation, array: np.ndarray, shape: Sequence[int]) -> Sequence[Any]:
    result = reshaped(array, shape)
    if op.dialect_name() == "memref" and array.size and not np.may_share_memory(result, array):
        raise RunError("the IR merges axes of a memref that are not contiguous")
    return (result,)


@implements("tensor.reshape", "memref.reshape")
def _reshape(interpreter: Interpreter, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    return _in_shape(op, args[0], args[1].tolist())


@implements("tensor.collapse_shape", "memref.collapse_shape")
def _collapse(interpreter: Interpreter, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    groups = from_attribute(op.properties["reassociation"])
    return _in_shape(op, args[0], [math.prod(args[0].shape[k] for k in axes) for axes in groups])


@implements("tensor.expand_shape", "memref.expand_shape")
def _expand(interpreter: Interpreter, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    shape = with_dynamic(op.properties["static_output_shape"], map(int, args[1:]))
    return _in_shape(op, args[0], shape)
