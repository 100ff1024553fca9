"""A SavedModel's variables: a sorted table of entries, and files of data that they point into."""

import math
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from lowerline.importers import tensorflow_protos as protos
from lowerline.support.dtypes import STRING
from lowerline.support.errors import ModelError
from lowerline.support.files import refuse_stand_in

_FOOTER, _MAGIC = 48, (0xDB4775248B80FB57).to_bytes(8, "little")


def _varints(data: Any, at: int, count: int) -> tuple[list[int], int]:
    """The numbers, and where they end."""
    numbers = []
    for _ in range(count):
        number, shift, more = 0, 0, True
        while more:
            number, more = number | (data[at] & 0x7F) << shift, data[at] > 0x7F
            at, shift = at + 1, shift + 7
        numbers.append(number)
    return numbers, at


def _block(table: bytes, offset: int, size: int) -> Iterator[tuple[bytes, bytes]]:
    """Keys and values. A key is stored as what it does not share with the one before."""
    if table[offset + size]:
        raise ModelError("the index of the variables is compressed")
    block, at, key = table[offset : offset + size], 0, b""
    end = size - 4 - 4 * int.from_bytes(block[-4:], "little")
    while at < end:
        (shared, own, length), at = _varints(block, at, 3)
        key, at = key[:shared] + block[at : at + own], at + own + length
        yield key, block[at - length : at]


class Checkpoint:
    """Reads each tensor once, when it is first asked for, and maps the data files in place."""

    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix
        self._shards: dict[int, memoryview] = {}
        self._arrays: dict[str, np.ndarray] = {}

    def _file(self, ending: str) -> Path:
        if not (path := self.prefix.with_suffix(ending)).is_file():
            raise ModelError(f"the file {self.prefix.parent.name}/{path.name} is missing")
        refuse_stand_in(path, f"the file {self.prefix.parent.name}/{path.name}")
        return path

    @cached_property
    def _entries(self) -> dict[bytes, bytes]:
        table = self._file(".index").read_bytes()
        try:
            if table.endswith(_MAGIC):
                (*_, offset, size), _ = _varints(table[-_FOOTER:], 0, 4)
                handles = (_varints(handle, 0, 2)[0] for _, handle in _block(table, offset, size))
                return dict(entry for handle in handles for entry in _block(table, *handle))
        except IndexError:
            pass
        raise ModelError("the index of the variables is damaged")

    def _shard(self, number: int) -> memoryview:
        if number not in self._shards:
            header = protos.message("BundleHeaderProto").FromString(self._entries[b""])
            if header.endianness != header.LITTLE:
                raise ModelError("the variables were saved on a big-endian machine")
            path = self._file(f".data-{number:05}-of-{header.num_shards:05}")
            self._shards[number] = (
                np.memmap(path, mode="r").data if path.stat().st_size else memoryview(b"")
            )
        return self._shards[number]

    def __getitem__(self, key: str) -> np.ndarray:
        if key not in self._arrays:
            self._arrays[key] = self._read(key)
        return self._arrays[key]

    def _read(self, key: str) -> np.ndarray:
        if key.encode() not in self._entries:
            raise ModelError(f'the variable "{key}" has no saved value')
        entry = protos.message("BundleEntryProto").FromString(self._entries[key.encode()])
        if entry.slices:
            raise ModelError(f'the variable "{key}" is saved in slices, which is not supported')
        dtype, shape = protos.dtype(entry.dtype), protos.shape(entry.shape) or []
        data = self._shard(entry.shard_id)[entry.offset : entry.offset + entry.size]
        if entry.offset < 0 or len(data) != entry.size:
            raise ModelError(f'the data of the variable "{key}" is cut short')
        if dtype != STRING:
            return protos.from_bytes(data, dtype, shape)
        lengths, at = _varints(data, 0, math.prod(shape))
        ends = np.cumsum([at + 4, *lengths])  # a checksum follows the lengths
        texts = [protos.text(bytes(data[start:end])) for start, end in zip(ends, ends[1:])]
        return np.array(texts, object).reshape(shape)
