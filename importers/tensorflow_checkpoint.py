"""A SavedModel's variables: a sorted table of entries, and files of data that they point into."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from lowerline.importers import stored
from lowerline.importers import tensorflow_protos as protos
from lowerline.support.dtypes import STRING
from lowerline.support.errors import ModelError
from lowerline.support.files import WeightFiles

_FOOTER, _MAGIC = 48, (0xDB4775248B80FB57).to_bytes(8, "little")
_DAMAGED = "the index of the variables is damaged"
_KEYS_PER_BYTE = 64  # every 16th key is stored whole, so all are at most 16 times their block


def _varints(data: Any, at: int, count: int, problem: str = _DAMAGED) -> tuple[list[int], int]:
    """The numbers, and where they end."""
    numbers = []
    for _ in range(count):
        number, shift, more = 0, 0, True
        while more:
            if at >= len(data) or shift > 63:
                raise ModelError(problem)
            number, more = number | (data[at] & 0x7F) << shift, data[at] > 0x7F
            at, shift = at + 1, shift + 7
        numbers.append(number)
    return numbers, at


def _block(table: bytes, offset: int, size: int) -> Iterator[tuple[bytes, bytes]]:
    """Keys and values. A key is stored as what it does not share with the one before."""
    if offset + size >= len(table):
        raise ModelError(_DAMAGED)
    if table[offset + size]:
        raise ModelError("the index of the variables is compressed")
    block, at, key, room = table[offset : offset + size], 0, b"", _KEYS_PER_BYTE * size
    end = size - 4 - 4 * int.from_bytes(block[-4:], "little")
    while at < end:
        (shared, own, length), at = _varints(block, at, 3)
        key, at = key[:shared] + block[at : at + own], at + own + length
        if at > end or (room := room - len(key)) < 0:
            raise ModelError(_DAMAGED)
        yield key, block[at - length : at]


class Checkpoint:
    """Reads each tensor once, when it is first asked for, as a view of its data file."""

    def __init__(self, saved_model: Path) -> None:
        self._files = WeightFiles(saved_model)
        self._arrays: dict[bytes, np.ndarray] = {}

    def _file(self, ending: str) -> np.ndarray:
        name = f"variables/variables.{ending}"
        return self._files.read(name, f"the file {name}")

    @cached_property
    def _entries(self) -> dict[bytes, bytes]:
        if not (table := self._file("index").tobytes()).endswith(_MAGIC):
            raise ModelError(_DAMAGED)
        (*_, offset, size), _ = _varints(table[-_FOOTER:], 0, 4)
        handles = [_varints(handle, 0, 2)[0] for _, handle in _block(table, offset, size)]
        if sum(size for _, size in handles) > len(table):
            raise ModelError(_DAMAGED)
        return dict(entry for handle in handles for entry in _block(table, *handle))

    def _shard(self, number: int) -> np.ndarray:
        header = protos.parse("BundleHeaderProto", self._entries.get(b"", b""))
        if header.endianness != header.LITTLE:
            raise ModelError("the variables were saved on a big-endian machine")
        return self._file(f"data-{number:05}-of-{header.num_shards:05}")

    def __getitem__(self, key: bytes) -> np.ndarray:
        if key not in self._arrays:
            self._arrays[key] = self._read(key, f'the variable "{stored.text(key)}"')
        return self._arrays[key]

    def _read(self, key: bytes, subject: str) -> np.ndarray:
        if key not in self._entries:
            raise ModelError(f"{subject} has no saved value")
        entry = protos.parse("BundleEntryProto", self._entries[key])
        if entry.slices:
            raise ModelError(f"{subject} is saved in slices, which is not supported")
        dtype, shape = protos.dtype(entry.dtype), protos.sizes_of(entry.shape, subject)
        data = self._shard(entry.shard_id)[entry.offset : entry.offset + entry.size].data
        short = f"the data of {subject} is cut short"
        if entry.offset < 0 or len(data) != entry.size:
            raise ModelError(short)
        if dtype != STRING:
            return protos.from_bytes(data, dtype, shape)
        lengths, at = _varints(data, 0, math.prod(shape), short)
        ends = list(accumulate(lengths, initial=at + 4))  # a checksum follows the lengths
        if ends[-1] > len(data):
            raise ModelError(short)
        texts = [stored.text(bytes(data[start:end])) for start, end in pairwise(ends)]
        return np.array(texts, object).reshape(shape)
