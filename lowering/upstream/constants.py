"""Rules for constants."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, DenseResourceAttr, UnitAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.traits import SymbolTable

from lowerline.dialects import ll
from lowerline.lowering.builder.core import SMALL
from lowerline.lowering.upstream.site import Rules, Shaped, Site
from lowerline.support.arrays import ArrayData, to_array
from lowerline.support.errors import ModelError
from lowerline.support.types import dtype_of

RULES = rule = Rules()
GLOBALS = ("memref.global", "ml_program.global")


def array_of(value: Attribute | None, type: Any) -> np.ndarray:
    """A global that is `uninitialized` holds zeros."""
    if isinstance(value, UnitAttr):
        return np.broadcast_to(np.zeros((), dtype_of(type.element_type)), type.get_shape())
    if not isinstance(value, DenseIntOrFPElementsAttr | DenseResourceAttr):
        raise ModelError("its elements must be given, as `dense` or `dense_resource`")
    given: Any = value.type
    if (given.shape, given.element_type) != (type.shape, type.element_type):
        raise ModelError(f"its value is a {given}")
    return to_array(value)


def constant(b: Site, array: np.ndarray, type: Attribute) -> SSAValue:
    """Equal elements are stored once, which lets the builder treat them as a number."""
    if array.size > SMALL and any(array.strides):
        rows = array.reshape(-1, 1).view(np.uint8)
        if (rows[:SMALL] == rows[0]).all() and (rows == rows[0]).all():
            array = np.broadcast_to(array.flat[0], array.shape)
    return b.result(ll.ConstantOp, (), type, {"value": ArrayData(array)})


@rule("arith.constant")
def _constant(b: Site, op: arith.ConstantOp) -> Sequence[Any] | None:
    type = op.result.type
    return [constant(b, array_of(op.value, type), type)] if isinstance(type, Shaped) else None


def global_of(op: Operation, name: Any) -> Any:
    found: Any = SymbolTable.lookup_symbol(op, name)
    type: Any = op.result_types[0]
    if found is None or found.name not in GLOBALS:
        raise ModelError(f"there is no global {name}")
    if (found.type.shape, found.type.element_type) != (type.shape, type.element_type):
        raise ModelError(f"{name} is a {found.type}")
    return found


@rule("ml_program.global_load_const")
def _load_constant(b: Site, op: Any) -> Sequence[Any]:
    found = global_of(op, op.global_attr)
    return [constant(b, array_of(found.value, found.type), found.type)]


def is_mutable_global(op: Any) -> bool:
    if op.name not in GLOBALS:
        return False
    return not op.constant if op.name == "memref.global" else bool(op.is_mutable)
