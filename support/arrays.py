"""The attribute that holds weights: a numpy array, never copied; large ones hash by identity."""

import base64
import math
from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    IntegerType,
    MemRefType,
    TensorType,
)
from xdsl.ir import Attribute, Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from lowerline.support import dtypes
from lowerline.support.errors import ModelError
from lowerline.support.strings import as_string, encoded
from lowerline.support.types import dtype_of, element_type, shape_of, tensor_type

_MOST_INLINE = 32  # arrays up to this size print as numbers
_abbreviate: ContextVar[Callable[[np.ndarray], str] | None] = ContextVar("abbreviate", default=None)
_supplied: ContextVar[Sequence[np.ndarray] | None] = ContextVar("supplied", default=None)


@contextmanager
def _setting(variable: ContextVar[Any], value: object) -> Generator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def abbreviated_weights(
    stand_in: Callable[[np.ndarray], str] = lambda _: "elided",
) -> AbstractContextManager[None]:
    """Print large arrays as `elided`, for people to read, or as some other stand-in."""
    return _setting(_abbreviate, stand_in)


def supplied_weights(arrays: Sequence[np.ndarray]) -> AbstractContextManager[None]:
    """Parse `elided 3` as the array at that position, which may come as its bytes."""
    return _setting(_supplied, arrays)


@irdl_attr_definition
class ArrayData(Data[np.ndarray]):  # pyright: ignore[reportInvalidTypeArguments]
    """`#ll.array<tensor<2xf32> = [1.0, inf]>`, with the bytes in base64 for large arrays."""

    name = "ll.array"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ArrayData) and other._key() == self._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> object:
        """Exporters repeat each list of axes, and `cse` must see through that."""
        array = self.data
        if array.size > _MOST_INLINE or array.dtype == dtypes.STRING:
            return id(array)
        return array.dtype, array.shape, array.tobytes()

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> np.ndarray:
        with parser.in_angle_brackets():
            return parse_array(parser, parser.parse_type())

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            printer.print_attribute(tensor_type(element_type(self.data.dtype), self.data.shape))
            print_array(printer, self.data)


def to_array(attribute: Attribute) -> np.ndarray:
    """The contents of one of our arrays, a `dense<...>` or a `dense_resource<...>`; read-only."""
    if isinstance(attribute, ArrayData):
        return attribute.data
    assert isinstance(attribute, DenseIntOrFPElementsAttr | DenseResourceAttr)
    type: Any = attribute.type
    element, shape = type.element_type, type.get_shape()
    if isinstance(attribute, DenseIntOrFPElementsAttr):
        data = attribute.data.data
    else:
        from lowerline.support.xdsl_fixes.resources import blob_of

        data = blob_of(attribute)
    dtype = dtype_of(element)
    if len(data) != (size := math.prod(shape) * dtype.itemsize):
        raise ModelError(f"{type} needs {size} bytes, not {len(data)}")
    if dtype == dtypes.BOOL:
        return np.frombuffer(data, np.uint8).astype(bool).reshape(shape)
    if isinstance(element, IntegerType) and element.bitwidth < 8:  # the other bits may be set
        return (
            (np.frombuffer(data, np.uint8) & (1 << element.bitwidth) - 1).view(dtype).reshape(shape)
        )
    return np.frombuffer(data, dtype).reshape(shape)


def print_array(printer: Printer, array: np.ndarray) -> None:
    """Print ` = ` and the elements, in row-major order."""
    printer.print_string(" = ")
    if array.size > _MOST_INLINE and (stand_in := _abbreviate.get()):
        printer.print_string(stand_in(array))
    elif array.dtype == dtypes.STRING:
        with printer.in_square_brackets():
            printer.print_list(encoded(array), printer.print_bytes_literal)
    elif array.size > _MOST_INLINE:
        printer.print_string(f'base64 "{base64.b64encode(array.tobytes()).decode()}"')
    else:
        wide = array.astype(dtypes.widened(array.dtype))
        printer.print_string(f"[{', '.join(map(_spell, wide.flat))}]")


def _spell(number: np.generic) -> str:
    if isinstance(number, np.complexfloating):
        return f"({_spell(number.real)}, {_spell(number.imag)})"
    text = str(number).lower()
    return text.replace("e", ".0e") if text[-1].isdigit() and "." not in text else text


def parse_array(parser: AttrParser, type: Attribute) -> np.ndarray:
    if not isinstance(type, TensorType | MemRefType) or None in shape_of(type):
        parser.raise_error(f"a constant needs a static shape, not {type}")
    dtype, shape = dtype_of(type), type.get_shape()
    start = parser.pos
    parser.parse_punctuation("=")
    if parser.parse_optional_keyword("elided"):
        if (arrays := _supplied.get()) is not None:
            return arrays[parser.parse_integer()].view(dtype).reshape(shape)
        parser.raise_error(
            "the weights were left out of this IR; save it with -o to keep them", start
        )
    if parser.parse_optional_keyword("base64"):
        array = np.frombuffer(base64.b64decode(parser.parse_str_literal()), dtype)
    else:
        items = parser.parse_comma_separated_list(
            parser.Delimiter.SQUARE, lambda: _parse_element(parser, dtype)
        )
        if dtypes.is_integer(dtype):
            low, high = dtypes.integer_range(dtype)
            if not all(isinstance(item, int) and low <= item <= high for item in items):
                parser.raise_error(f"the elements do not fit the type {element_type(dtype)}", start)
        array = np.array(items, dtypes.widened(dtype)).astype(dtype)
    if array.size != math.prod(shape):
        parser.raise_error(f"{type} needs {math.prod(shape)} elements, not {array.size}", start)
    return array.reshape(shape)


def _parse_element(parser: AttrParser, dtype: np.dtype) -> Any:
    if dtype == dtypes.STRING:
        data = parser.parse_optional_bytes_literal()
        return parser.parse_str_literal() if data is None else as_string(data)
    if dtype == dtypes.BOOL:
        return parser.parse_boolean()
    if dtypes.is_complex(dtype):
        with parser.in_parens():
            re = _parse_element(parser, dtypes.F64)
            parser.parse_punctuation(",")
            return complex(re, _parse_element(parser, dtypes.F64))
    negative = parser.parse_optional_punctuation("-")
    word = parser.parse_optional_keyword("inf") or parser.parse_optional_keyword("nan")
    number = float(word) if word else parser.parse_number()
    return -number if negative else number
