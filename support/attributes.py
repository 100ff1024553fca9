"""Between Python values and attributes."""

from functools import lru_cache
from typing import Any

import numpy as np
from xdsl.dialects.builtin import (
    ArrayAttr,
    BytesAttr,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    DictionaryAttr,
    FloatAttr,
    IntegerAttr,
    StringAttr,
    SymbolRefAttr,
    UnitAttr,
    f32,
    f64,
    i1,
    i64,
)
from xdsl.ir import Attribute

from lowerline.support.arrays import ArrayData, to_array
from lowerline.support.types import element_type
from lowerline.support.unverified import unverified

_LONG = 64  # longer lists of numbers are kept as arrays


@lru_cache(1024)
def dense_integers(*numbers: int) -> Attribute:
    return DenseArrayBase.from_list(i64, numbers)


@lru_cache(1024)
def _integer(value: int) -> Attribute:
    """Making an attribute verifies it, which is slow, and a model repeats a few numbers."""
    return IntegerAttr(value, i64)


def to_attribute(value: Any) -> Attribute:
    match value:
        case str():
            return unverified(StringAttr, data=value)
        case np.ndarray():
            return unverified(ArrayData, data=value)
        case Attribute():
            return value
        case None:
            return UnitAttr()
        case bool() | np.bool_():
            return IntegerAttr(int(value), i1)
        case int() | np.integer():
            return _integer(int(value))
        case float() | np.floating():
            with np.errstate(over="ignore"):
                single = float(np.float32(value)) == float(value) or value != value
            return FloatAttr(float(value), f32 if single else f64)
        case bytes():
            return BytesAttr(value)
        case np.dtype():
            return element_type(value)
        case dict():
            return DictionaryAttr({key: to_attribute(item) for key, item in value.items()})
    types = set(map(type, value)) if len(value) > _LONG else set()
    if types == {int}:
        return DenseArrayBase(i64, BytesAttr(np.array(value, "<i8").tobytes()))
    if types == {float}:
        with np.errstate(over="ignore"):
            singles = np.array(value, "<f4")
        if np.array_equal(singles, value, equal_nan=True):
            return DenseArrayBase(f32, BytesAttr(singles.tobytes()))
    if types == {str}:  # a tree ensemble names a few modes very many times
        texts = {text: StringAttr(text) for text in set(value)}
        return ArrayAttr([texts[text] for text in value])
    return unverified(ArrayAttr, data=tuple(map(to_attribute, value)))


def from_attribute(attribute: Attribute) -> Any:
    """Numbers, strings, lists, dicts and arrays. Types stay as they are."""
    match attribute:
        case StringAttr() | BytesAttr():
            return attribute.data
        case ArrayAttr():
            return [from_attribute(item) for item in attribute.data]
        case IntegerAttr():
            return bool(attribute.value.data) if attribute.type == i1 else attribute.value.data
        case FloatAttr():
            return attribute.value.data
        case SymbolRefAttr():
            return attribute.root_reference.data
        case DenseArrayBase():
            return list(attribute.elt_type.iter_unpack(attribute.data.data))
        case DictionaryAttr():
            return {key: from_attribute(item) for key, item in attribute.data.items()}
        case ArrayData() | DenseIntOrFPElementsAttr():
            return to_array(attribute)
        case UnitAttr():
            return None
    return attribute
