"""The named ops of linalg: by their maps and bodies, but for those that have none."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects.linalg.abstract_ops import LinalgStructuredOperation
from xdsl.interpreter import Interpreter
from xdsl.ir import Operation

from lowerline.interp import buffers
from lowerline.interp.ops.linalg import structured
from lowerline.interp.registry import Run, implements, prepares
from lowerline.support import dtypes
from lowerline.support.attributes import from_attribute
from lowerline.support.errors import RunError
from lowerline.support.types import with_dynamic


@prepares("linalg.*")
def _named(op: Operation) -> Run:
    if not isinstance(op, LinalgStructuredOperation):
        raise RunError("xDSL's own class of it has no maps; read it with lowerline.import_model")
    return structured(op)


@implements("linalg.softmax")
def _softmax(interpreter: Interpreter, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    x = args[0].astype(dtypes.widened(args[0].dtype))
    axis = from_attribute(op.properties["dimension"])
    powers = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    shares = powers / powers.sum(axis, keepdims=True)
    return buffers.filled(op, args[1], shares.astype(args[1].dtype))


def _packed_positions(op: Any, shape: Sequence[int], args: Sequence[Any]) -> tuple[np.ndarray, ...]:
    """Where each element of the plain shape lies in the packed one. The last `args` are tiles."""
    static = op.static_inner_tiles
    count = with_dynamic(static, [None] * len(static)).count(None)
    sizes = with_dynamic(static, map(int, args[len(args) - count :]))
    tiles = dict(zip(op.inner_dims_pos.get_values(), sizes))
    indices = np.indices(shape).reshape(len(shape), math.prod(shape))
    outer = (indices[axis] // tiles.get(axis, 1) for axis in op.outer_order(len(shape)))
    return (*outer, *(indices[axis] % size for axis, size in tiles.items()))


@implements("linalg.pack", "tensor.pack")
def _pack(interpreter: Interpreter, op: Any, args: Sequence[Any]) -> Sequence[Any]:
    source, target = args[:2]
    packed = np.full_like(target, args[2] if op.padding_value else 0, order="C")
    packed[_packed_positions(op, source.shape, args)] = source.ravel()
    return buffers.filled(op, target, packed)


@implements("linalg.unpack", "tensor.unpack")
def _unpack(interpreter: Interpreter, op: Any, args: Sequence[Any]) -> Sequence[Any]:
    source, target = args[:2]
    elements = source[_packed_positions(op, target.shape, args)]
    return buffers.filled(op, target, elements.reshape(target.shape))
