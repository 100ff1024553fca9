"""The inputs and results of `opt-tool --run`."""

import json
import re
import sys
import zipfile
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np

from lowerline.dialects.signature import port_type
from lowerline.support import dtypes, limits
from lowerline.support.errors import InputError, printable, shortened
from lowerline.support.files import refuse_placeholder
from lowerline.support.ports import Port, format_shape

_DYNAMIC_SIZE = 2
_STRING = r'"(?:[^"\\]|\\.)*+"?'
_KINDS = {'"': "a string", "{": "an object", "n": "null", "t": "a boolean", "f": "a boolean"}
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


@contextmanager
def _reading(subject: str, json_file: str | None = None) -> Generator[None]:
    """numpy, zipfile and json have many kinds of exception for a damaged file."""
    try:
        yield
    except Exception as error:
        reason = error.strerror if isinstance(error, OSError) else None
        if isinstance(error, json.JSONDecodeError) and json_file:
            problem = f"it is not JSON: {error.msg[0].lower()}{error.msg[1:]}"
            raise InputError(f"{json_file}:{error.lineno}:{error.colno}: {problem}") from error
        if isinstance(error, json.JSONDecodeError):
            reason = f"expected a .npy, .pb or .json file, or JSON such as [1, 2] ({error})"
        elif isinstance(error, RecursionError):
            reason = "it is nested too deeply"
        reason = reason or str(error) or "it is cut short"
        raise InputError(f"cannot read {subject}: {reason}") from error


def _is_json_file(text: str) -> bool:
    return Path(text).suffix.lower() == ".json"


def read_input(text: str) -> Any:
    """A .npy file, a TensorProto in a .pb file, or JSON in a .json file or in place."""
    with _reading(f"the input {shortened(text, 300)}", text if _is_json_file(text) else None):
        if (suffix := (path := Path(text)).suffix.lower()) not in (".npy", ".pb", ".json"):
            return _parse_json(text)
        refuse_placeholder(path)
        if suffix == ".npy":
            with path.open("rb") as file:
                return _read_array(file)
        if suffix == ".pb":
            from lowerline.importers.onnx_tensors import read_tensor

            return read_tensor(path)
        return _parse_json(path.read_text("utf-8-sig"))


def _read_array(file: IO[bytes]) -> np.ndarray:
    try:
        array = np.lib.format.read_array(file, allow_pickle=False)
    except (SyntaxError, TokenError, TypeError) as error:
        raise InputError("its header is damaged") from error
    if not array.itemsize:  # then a shape of any size needs no data
        raise InputError("its elements have no size")
    return array


def _parse_json(text: str) -> Any:
    """Also takes `inf` and `nan`, as results are printed."""

    def respelled(spellings: dict[str, str]) -> str:
        return re.sub(rf"{_STRING}|\b(?:inf|nan)\b", lambda m: spellings.get(m[0], m[0]), text)

    try:
        return json.loads(respelled({"inf": "Infinity", "nan": "NaN"}))
    except json.JSONDecodeError:
        json.loads(respelled({"inf": "1e0", "nan": "NaN"}))  # of equal lengths, for the column
        raise


def require_tensor(text: str) -> None:
    """If an input is a JSON file that is no tensor, say where. It has been read before."""
    content = Path(text).read_text("utf-8-sig") if _is_json_file(text) else ""
    open_lists: list[list[int]] = []  # where each starts, and its length so far
    first: dict[int, str] = {}  # what the first item at each depth is
    for found in re.finditer(rf'{_STRING}|[\[\]]|[^\s\[\],"]+', content):
        token, start = found[0], found.start()
        if token == "[":
            open_lists.append([start, 0])
            continue
        kind = _KINDS.get(token[0], "a number") if token != "nan" else "a number"
        if token == "]":
            start, length = open_lists.pop()
            kind = f"a list of {length}"
        if open_lists:
            open_lists[-1][1] += 1
        if (expected := first.setdefault(len(open_lists), kind)) != kind or token[0] == "{":
            line, column = content.count("\n", 0, start) + 1, start - content.rfind("\n", 0, start)
            problem = f"{kind} follows {expected}" if kind != expected else f"it holds {kind}"
            raise InputError(f"{text}:{line}:{column}: it is no tensor: {problem}")


def _member(name: str) -> str:
    """A tensor's file in an archive, which cannot be unpacked outside the folder.

    `%2E%2E` stands for a `..` between slashes, and the like for characters that zip files lose.
    """
    unsafe = r"(?<![^/\\])\.\.(?=[/\\])|[\0-\x1f]"
    return re.sub(unsafe, lambda found: "".join(f"%{ord(c):02X}" for c in found[0]), name) + ".npy"


def read_archive(path: str, names: Sequence[str]) -> dict[str, np.ndarray]:
    """`names` are the expected ones, which `_member` may have escaped in the archive."""
    known, arrays = {_member(name): name for name in names}, {}
    with _reading(f"the inputs {path}"):
        refuse_placeholder(Path(path))
        with zipfile.ZipFile(path) as archive:
            for member in archive.namelist():
                with archive.open(member) as file:
                    arrays[known.get(member, member.removesuffix(".npy"))] = _read_array(file)
    return arrays


def save_archive(file: IO[bytes], names: Sequence[str], results: Sequence[Any]) -> None:
    """As `np.savez` does, which cannot take every name. Types that numpy lacks are widened."""
    taken: set[str] = set()
    with zipfile.ZipFile(file, "w") as archive:
        for name, result in dict(zip(names, results)).items():
            if not isinstance(result, np.ndarray):
                raise InputError(f'--save takes tensors, and the output "{name}" is none')
            if (member := _member(name)) in taken or len(member.encode()) > 0xFFFF:
                raise InputError(f'an archive cannot hold the name "{name}"')
            taken.add(member)
            dtype = result.dtype if result.dtype.isbuiltin == 1 else dtypes.widened(result.dtype)
            with archive.open(member, "w", force_zip64=True) as entry:
                array = result.astype(str if dtype == dtypes.STRING else dtype, copy=False)
                np.save(entry, array, allow_pickle=False)


def random_inputs(ports: Sequence[Port]) -> dict[str, np.ndarray]:
    """Seeded. Integers are 0 or 1, so that they serve as indices and masks."""
    generator, feeds = np.random.default_rng(0), {}
    for port in ports:
        if port.dtype is None or port.shape is None or port.containers:
            raise InputError(f'cannot make up the input "{port.name}"; use --shape or --input')
        shape = [size if isinstance(size, int) else _DYNAMIC_SIZE for size in port.shape]
        limits.check_shape(shape, f'the input "{port.name}"')
        if shape != port.shape:
            told = f"{format_shape(port.shape)} is {format_shape(shape)}"
            print(_one_line(f'note: for the input "{port.name}", {told}'), file=sys.stderr)
        if dtypes.is_complex(port.dtype):
            data = generator.standard_normal([*shape, 2]) @ np.array([1, 1j])
        elif dtypes.is_float(port.dtype):
            data = generator.standard_normal(shape)
        else:
            data = generator.integers(0, 2, shape)
        feeds[port.name] = np.asarray(data).astype(
            str if port.dtype == dtypes.STRING else port.dtype
        )
    return feeds


def _one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def format_result(name: str, value: Any) -> str:
    """`y: tensor<2xf32> = [-0.02, 3.0]`"""
    name = _one_line(name)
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
    if isinstance(value, complex):
        return f"({_format(value.real)}, {_format(value.imag)})"
    return repr(value) if isinstance(value, bytes) else json.dumps(value, ensure_ascii=False)
