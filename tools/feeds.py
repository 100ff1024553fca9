"""The inputs and results of `opt-tool --run`."""

import json
import re
import sys
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.npyio import NpzFile

from lowerline.dialects.signature import port_type
from lowerline.support import dtypes
from lowerline.support.errors import InputError
from lowerline.support.files import replacing
from lowerline.support.ports import Port, format_shape

_DYNAMIC_SIZE = 2
_LARGE = 64  # results with more elements are summarized


def assignment(text: str, flag: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError(f'{flag} takes NAME=VALUE, not "{text}"')
    return name, value


def parse_shape(text: str) -> list[int | str | None]:
    """`1x3x224x224` or `1,3,224,224`; `?` or a name is a dynamic size."""
    bare = text.strip("[]() ")
    sizes = [size.strip() for size in bare.split("," if "," in bare else "x")] if bare else []
    if not all(size in ("?", "-1") or size.isdecimal() or size.isidentifier() for size in sizes):
        raise InputError(f'"{text}" is not a shape such as 1x3x224x224 or ?x128')
    return [int(s) if s.isdecimal() else s if s.isidentifier() else None for s in sizes]


def read_input(text: str) -> Any:
    """A .npy file, a TensorProto in a .pb file, or JSON in a .json file or in place."""
    suffix = Path(text).suffix.lower()
    try:
        if suffix == ".npy":
            with open(text, "rb") as file:
                return np.lib.format.read_array(file)
        if suffix == ".pb":
            import onnx

            return onnx.numpy_helper.to_array(onnx.load_tensor(text))
        return _parse_json(Path(text).read_text("utf-8-sig") if suffix == ".json" else text)
    except json.JSONDecodeError as error:
        expected = "a .npy, .pb or .json file, or JSON such as [1, 2]"
        raise InputError(f"cannot read the input {text}: expected {expected} ({error})") from error
    except Exception as error:
        raise InputError(f"cannot read the input {text}: {_reason(error)}") from error


def _parse_json(text: str) -> Any:
    """Also takes `inf` and `nan`, as results are printed."""
    spellings = {"inf": "Infinity", "nan": "NaN"}
    strings_or_words = r'"(?:[^"\\]|\\.)*"|\b(?:inf|nan)\b'
    return json.loads(re.sub(strings_or_words, lambda m: spellings.get(m[0], m[0]), text))


def _reason(error: Exception) -> object:
    return error.strerror if isinstance(error, OSError) and error.strerror else error


def read_archive(path: str) -> dict[str, np.ndarray]:
    try:
        with open(path, "rb") as file, NpzFile(file) as archive:
            return dict(archive)
    except Exception as error:
        raise InputError(f"cannot read the inputs {path}: {_reason(error)}") from error


def save_archive(path: str, names: Sequence[str], results: Sequence[Any]) -> None:
    """As `np.savez` does, which cannot take every name. Types that numpy lacks are widened."""
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, result in dict(zip(names, results)).items():
            if not isinstance(result, np.ndarray):
                raise InputError(f'--save takes tensors, and the output "{name}" is none')
            dtype = result.dtype if result.dtype.isbuiltin == 1 else dtypes.widened(result.dtype)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.save(entry, result.astype(str if dtype == dtypes.STRING else dtype))


def random_inputs(ports: Sequence[Port]) -> dict[str, np.ndarray]:
    """Seeded. Integers are 0 or 1, so that they serve as indices and masks."""
    generator, feeds = np.random.default_rng(0), {}
    for port in ports:
        if port.dtype is None or port.shape is None or port.containers:
            raise InputError(f'cannot make up the input "{port.name}"; use --shape or --input')
        shape = [size if isinstance(size, int) else _DYNAMIC_SIZE for size in port.shape]
        if shape != port.shape:
            told = f"{format_shape(port.shape)} is {format_shape(shape)}"
            print(f'note: for the input "{port.name}", {told}', file=sys.stderr)
        floats = dtypes.is_float(port.dtype)
        data = generator.standard_normal(shape) if floats else generator.integers(0, 2, shape)
        feeds[port.name] = np.asarray(data).astype(
            str if port.dtype == dtypes.STRING else port.dtype
        )
    return feeds


def format_result(name: str, value: Any) -> str:
    """`y: tensor<2xf32> = [-0.02, 3.0]`"""
    if not isinstance(value, np.ndarray):
        return f"{name} = {_format(value)}"
    return f"{name}: {port_type(Port(name, value.dtype, list(value.shape)))} = {_format(value)}"


def _format(value: Any) -> str:
    if isinstance(value, np.ndarray):
        if value.size > _LARGE and value.dtype != dtypes.STRING:
            flat = value.astype(dtypes.widened(value.dtype)).ravel()
            ends = ", ".join([*map(_format, flat[:3].tolist()), "...", _format(flat[-1].item())])
            with np.errstate(all="ignore"):
                low, high, mean = (_format(x.item()) for x in (flat.min(), flat.max(), flat.mean()))
            return f"[{ends}] (min {low}, max {high} at {flat.argmax()}, mean {mean})"
        return _format(value.astype(dtypes.widened(value.dtype)).tolist())
    if isinstance(value, list):
        return f"[{', '.join(map(_format, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_format(key)}: {_format(x)}" for key, x in value.items()) + "}"
    if isinstance(value, float):
        return repr(float(f"{value:.6g}"))
    return json.dumps(value, ensure_ascii=False)
