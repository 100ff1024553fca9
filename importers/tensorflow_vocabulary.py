"""The keys and values of lookup tables, from vocabulary files and from checkpoints."""

import numpy as np

from lowerline.importers.tensorflow_nodes import GraphNode
from lowerline.support.dtypes import I32, I64, NAMES, STRING
from lowerline.support.errors import ModelError
from lowerline.support.strings import from_bytes, parsed_numbers, quoted

Contents = tuple[np.ndarray, np.ndarray]
_WHOLE_LINE, _LINE_NUMBER = -2, -1


def _lines(data: bytes, count: int) -> list[bytes]:
    """TensorFlow drops every carriage return, and keeps a byte-order mark and all blanks."""
    lines = data.replace(b"\r", b"").split(b"\n")
    if not lines[-1]:
        lines.pop()
    if not lines:
        raise ValueError("it is empty")
    if len(lines) < count:
        raise ValueError(
            f"it ends at line {len(lines)}, but the model was saved with {count} lines"
        )
    lines = lines if count < 0 else lines[:count]
    if b"" in lines:
        raise ValueError(f"line {lines.index(b'') + 1} is empty")
    return lines


def _column(lines: list[bytes], node: GraphNode, index: int, dtype: np.dtype) -> np.ndarray:
    offset, fields = node.attribute("offset").i, lines
    if index == _LINE_NUMBER and dtype == I64:
        return np.arange(len(lines), dtype=I64) + offset
    if index >= 0:
        rows = [line.split(node.attribute("delimiter").s or b"\t") for line in lines]
        if short := next((k + 1 for k, row in enumerate(rows) if len(row) <= index), None):
            raise ValueError(f"line {short} has fewer than {index + 1} columns")
        fields = [row[index] for row in rows]
    elif index != _WHOLE_LINE:
        raise ValueError(f"it has no column {index} of {NAMES[dtype]}")
    if dtype == STRING:
        return from_bytes(fields)
    numbers = parsed_numbers(fields, dtype, "line")
    return numbers + offset if dtype == I32 else numbers  # so TensorFlow has it


def read_vocabulary(data: bytes, node: GraphNode, types: list[np.dtype], subject: str) -> Contents:
    """What an InitializeTableFromTextFile node makes of a file."""
    count = node.attribute("vocab_size").i if "vocab_size" in node.attributes else -1
    try:
        lines = _lines(data, count)
        keys, values = (
            _column(lines, node, node.attribute(name).i, dtype)
            for name, dtype in zip(("key_index", "value_index"), types)
        )
    except (ValueError, OverflowError) as error:
        raise ModelError(f"cannot read {subject}: {error}") from error
    return distinct(keys, values, subject)


def distinct(keys: np.ndarray, values: np.ndarray, subject: str) -> Contents:
    """A table that cannot change may repeat a key only with the same value."""
    if keys.ndim != 1 or values.shape != keys.shape:
        raise ModelError(f"{subject} has {keys.size} keys, but {values.size} values")
    last = dict(zip(listed := keys.tolist(), range(keys.size)))
    if len(last) == keys.size:
        return keys, values
    for position in np.flatnonzero(values != values[[last.get(x, 0) for x in listed]])[:1]:
        key = quoted(listed[position]) if keys.dtype == STRING else listed[position]
        places = f"entries {position + 1} and {last.get(listed[position], 0) + 1}"
        raise ModelError(f"{subject} has different values for the key {key}, in {places}")
    return keys[kept := list(last.values())], values[kept]


def occupied(buckets: Contents, markers: list[np.ndarray], shape: list[int]) -> Contents:
    """A dense table saves all of its buckets. The markers are the keys of those without a value."""
    keys, values = buckets
    if keys.ndim != 2 or keys.shape[1] != 1 or values.shape != (len(keys), np.prod(shape)):
        raise ModelError("the saved buckets of a table do not fit its keys and values")
    kept = np.logical_and.reduce([keys[:, 0] != marker for marker in markers])
    return keys[kept, 0], values[kept].reshape(kept.sum(), *shape)
