"""Between numpy dtypes and xDSL types."""

from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import Any, TypeVar

import numpy as np
from xdsl.dialects import builtin
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    IndexType,
    IntegerType,
    MemRefType,
    Signedness,
    TensorType,
    VectorType,
)
from xdsl.ir import Attribute, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import irdl_attr_definition

from lowerline.support import dtypes
from lowerline.support.errors import ModelError

INDEX = IndexType()
_WIDTHS = 2, 4, 8, 16, 32, 64
_Size = TypeVar("_Size")


@irdl_attr_definition
class StringType(ParametrizedAttribute, TypeAttribute):
    name = "ll.string"


_ELEMENTS: dict[str, Attribute] = {
    "bool": builtin.i1,
    "string": StringType(),
    "float16": builtin.f16,
    "float": builtin.f32,
    "double": builtin.f64,
    "complex64": builtin.ComplexType(builtin.f32),
    "complex128": builtin.ComplexType(builtin.f64),
    "bfloat16": builtin.bf16,
    "float8e4m3fn": builtin.f8E4M3FN,
    "float8e4m3fnuz": builtin.f8E4M3FNUZ,
    "float8e5m2": builtin.f8E5M2,
    "float8e5m2fnuz": builtin.f8E5M2FNUZ,
    "float8e8m0": builtin.f8E8M0FNU,
    "float6e2m3": builtin.f6E2M3FN,
    "float6e3m2": builtin.f6E3M2FN,
    "float4e2m1": builtin.f4E2M1FN,
    **{f"int{bits}": IntegerType(bits) for bits in _WIDTHS},
    **{f"uint{bits}": IntegerType(bits, Signedness.UNSIGNED) for bits in _WIDTHS},
}
_NAMES = {element: name for name, element in _ELEMENTS.items()} | {INDEX: "int64"}


def element_type(dtype: np.dtype) -> Attribute:
    """The exact type, as the source dialects have it."""
    return _ELEMENTS[dtypes.NAMES[dtype]]


@cache
def storage_type(dtype: np.dtype) -> Attribute:
    return element_type(dtypes.storage(dtype))


def is_narrow_type(element: Attribute) -> bool:
    return element in _NAMES and dtypes.is_narrow(dtypes.named(_NAMES[element]))


def dtype_of(type: Attribute) -> np.dtype:
    """The dtype of a scalar type, or of a container's elements."""
    if isinstance(type, TensorType | MemRefType | VectorType | builtin.UnrankedTensorType):
        type = type.element_type
    if (name := _NAMES.get(type)) is None:
        raise ModelError(f"element type {type} is not supported")
    return dtypes.named(name)


def shape_of(type: Attribute) -> tuple[int | None, ...]:
    """The sizes of a ranked type, with None for the dynamic ones."""
    assert isinstance(type, TensorType | MemRefType | VectorType)
    return tuple(None if size.data == DYNAMIC_INDEX else size.data for size in type.shape.data)


def static_sizes(shape: Sequence[object]) -> tuple[int, ...]:
    """The shape as xDSL spells it: whatever is not an int is dynamic."""
    return tuple(size if isinstance(size, int) else DYNAMIC_INDEX for size in shape)


def with_dynamic(sizes: Attribute, dynamic: Iterable[_Size]) -> list[int | _Size]:
    """The sizes of a shaped type or a dense array, with `dynamic` in the places that are open."""
    numbers: Any = sizes
    static = (
        numbers.get_values() if isinstance(sizes, builtin.DenseArrayBase) else numbers.get_shape()
    )
    given = iter(dynamic)
    return [next(given) if size == DYNAMIC_INDEX else size for size in static]


@lru_cache(4096)
def _shaped(kind: type, element: Attribute, sizes: tuple[int, ...]) -> Attribute:
    return kind(element, sizes)


def tensor_type(element: Attribute, shape: Sequence[object]) -> Attribute:
    return _shaped(TensorType, element, static_sizes(shape))


def memref_type(element: Attribute, shape: Sequence[object]) -> Attribute:
    return _shaped(MemRefType, element, static_sizes(shape))


def window_type(element: Attribute, shape: Sequence[object]) -> Attribute:
    """The type of a subview: a box within a larger memref."""
    layout = builtin.StridedLayoutAttr([builtin.NoneAttr()] * len(shape), builtin.NoneAttr())
    return MemRefType(element, static_sizes(shape), layout)


def vector_type(element: Attribute, lanes: int) -> Attribute:
    return _shaped(VectorType, element, (lanes,))
