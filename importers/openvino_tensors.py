"""OpenVINO's element types, shapes and weights, as numpy's."""

import math
from pathlib import Path

import numpy as np

from lowerline.importers import stored
from lowerline.support import dtypes, limits
from lowerline.support.elements import NF4
from lowerline.support.errors import ModelError
from lowerline.support.files import WeightFiles
from lowerline.support.ports import Shape, format_shape

_TYPES = {
    **{f"{kind[0]}{n}": f"{kind}{n}" for kind in ("int", "uint") for n in (2, 4, 8, 16, 32, 64)},
    **dict.fromkeys(("f16", "fp16"), "float16"),
    **dict.fromkeys(("f32", "fp32"), "float"),
    **dict.fromkeys(("f64", "fp64"), "double"),
    **dict.fromkeys(("boolean", "bool"), "bool"),
    "bf16": "bfloat16",
    "f4e2m1": "float4e2m1",
    "f8e4m3": "float8e4m3fn",
    "f8e5m2": "float8e5m2",
    "f8e8m0": "float8e8m0",
}


def element_type(name: str) -> np.dtype:
    """From an `element_type` or a `precision`."""
    if name.lower() not in _TYPES:
        raise ModelError(f'the element type "{name}" is not supported')
    return dtypes.named(_TYPES[name.lower()])


def shape(text: str) -> Shape | None:
    """`?`, `-1` and a range such as `1..8` are dynamic sizes; `...` is an unknown rank."""
    if text.strip() == "...":
        return None
    sizes = [size.strip() for size in text.split(",")] if text.strip() else []
    return [None if size in ("?", "-1") or ".." in size else _size(size) for size in sizes]


def _size(text: str) -> int:
    if not text.isdecimal():
        raise ModelError(f'"{text}" is not a size')
    return int(text)


class WeightsFile:
    """The .bin file beside a model, which is read when the first constant needs it."""

    def __init__(self, model: Path) -> None:
        paths = [model.with_suffix(suffix) for suffix in (".bin", ".BIN")]
        self._name, self._files = (
            next(filter(Path.exists, paths), paths[0]).name,
            WeightFiles(model),
        )

    def array(self, type: str, dims: str, offset: int, size: int) -> np.ndarray:
        if type.lower() == "nf4":
            return np.array(NF4, np.float32)[
                self.array("u4", dims, offset, size).view(np.uint8), ...
            ]
        dtype = element_type(type)
        sizes = [_size(size.strip()) for size in dims.split(",") if dims.strip()]
        limits.check_shape(sizes, "the constant")
        if not (count := math.prod(sizes)):
            return np.empty(sizes, dtype)
        if size < (needed := (count * dtypes.bits(dtype) + 7) // 8):
            raise ModelError(f"{size} bytes are too few for {format_shape(sizes)} of {type}")
        data = self._files.read(self._name, f"the weights file {self._name}")
        if not 0 <= offset <= len(data) - needed:
            raise ModelError(f"{needed} bytes at offset {offset} lie outside {self._name}")
        return stored.numbers(data[offset : offset + needed], dtype)[:count].reshape(sizes)
