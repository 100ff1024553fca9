"""`OrtValue`: a tensor in this process's memory, or a sequence of them."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from lowerline.support.elements import STRING, TYPES, name_of, named
from lowerline.support.errors import InputError
from lowerline.support.ports import format_shape

CODES = {name: code for code, (name, _) in TYPES.items()}
"""ONNX's code of each element type, by its name."""
_PACKED = (21, 22, 23, 25, 26, 27, 28)


def require_cpu(device_type: object) -> None:
    if str(device_type).lower() != "cpu":
        raise InputError(f'the only device is "cpu", not "{device_type}"')


def element_dtype(element_type: Any) -> np.dtype:
    """From a numpy type or one of ONNX's codes, for memory that others read or write."""
    try:
        is_code = isinstance(element_type, int)
        dtype = named(TYPES[element_type][0]) if is_code else np.dtype(element_type)
        code = CODES[name_of(dtype) or ""]
    except (KeyError, TypeError) as error:
        raise InputError(f"{element_type!r} is not an element type") from error
    if dtype == STRING or code in _PACKED or not dtype.isnative:
        raise InputError(f"a buffer cannot hold {dtype}; pass such a tensor as a numpy array")
    return dtype


def _sizes(shape: Any) -> tuple[int, ...]:
    if not np.iterable(shape) or not all(hasattr(x, "__index__") and x >= 0 for x in shape):
        raise InputError(f"the shape of a buffer is a list of sizes, not {shape!r}")
    return tuple(map(int, shape))


def array_at(address: int, element_type: Any, shape: Any) -> np.ndarray:
    """A view of memory that the caller vouches for."""
    dtype, sizes = element_dtype(element_type), _sizes(shape)
    if not (size := math.prod(sizes) * dtype.itemsize):
        return np.empty(sizes, dtype)
    if not isinstance(address, int | np.integer) or address <= 0:
        raise InputError(f"{address!r} is not the address of a buffer")
    return np.ndarray(sizes, dtype, memoryview((ctypes.c_char * size).from_address(int(address))))


class OrtValue:
    """It shares the memory of the array that it is made from."""

    def __init__(self, content: Any) -> None:
        self.content = content
        """An array, a list or a dict as `run` takes and gives them; or None."""

    @classmethod
    def ortvalue_from_numpy(
        cls, array: np.ndarray, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> Self:
        require_cpu(device_type)
        if not isinstance(array, np.ndarray) or name_of(array.dtype) not in CODES:
            given = getattr(array, "dtype", type(array).__name__)
            raise InputError(f"an OrtValue needs a numpy array of an ONNX type, not {given}")
        return cls(np.asarray(array, order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: np.ndarray, /, onnx_element_type: int
    ) -> Self:
        """The same bytes as another type."""
        array, dtype = cls.ortvalue_from_numpy(data).numpy(), element_dtype(onnx_element_type)
        if array.itemsize != dtype.itemsize or array.dtype == STRING:
            raise InputError(f"an array of {array.dtype} cannot be read as {dtype}")
        return cls(array.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: object = None,
    ) -> Self:
        require_cpu(device_type)
        try:
            return cls(np.zeros(_sizes(shape), element_dtype(element_type)))
        except (MemoryError, ValueError) as error:
            raise InputError(f"cannot allocate {format_shape(list(shape))} elements") from error

    @classmethod
    def from_dlpack(cls, data: Any, /) -> Self:
        try:
            return cls.ortvalue_from_numpy(np.from_dlpack(data))
        except (AttributeError, BufferError, RuntimeError) as error:
            raise InputError(f"this is no tensor on the CPU with __dlpack__: {error}") from error

    def numpy(self) -> np.ndarray:
        if not self.is_tensor():
            raise InputError("this OrtValue holds no tensor")
        return self.content

    def update_inplace(self, data: "np.ndarray | OrtValue") -> None:
        target, source = self.numpy(), np.asarray(data)
        if (source.dtype, source.size) != (target.dtype, target.size):
            raise InputError(
                f"an OrtValue of {target.size} {target.dtype} cannot take "
                f"{source.size} {source.dtype}"
            )
        target[...] = source.reshape(target.shape)

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def data_ptr(self) -> int:
        return self.numpy().ctypes.data

    def data_type(self) -> str:
        if self.is_tensor_sequence() and self.content:
            return f"seq({OrtValue(self.content[0]).data_type()})"
        return f"tensor({name_of(self.numpy().dtype)})"

    def element_type(self) -> int:
        return CODES[name_of(self.numpy().dtype) or ""]

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return self.content is not None

    def is_tensor(self) -> bool:
        return isinstance(self.content, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        is_list = isinstance(self.content, list)
        return is_list and all(isinstance(x, np.ndarray) for x in self.content)

    def is_sparse_tensor(self) -> bool:
        return False

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: None = None) -> None:
    if len(src) != len(dst):
        raise InputError(f"cannot copy {len(src)} tensors to {len(dst)}")
    for source, target in zip(src, dst):
        target.update_inplace(source)
