"""A SavedModel's variables: a table of entries, and files of data that they point into."""

import math
import re
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from lowerline.importers import tensorflow_protos as protos
from lowerline.importers.tensorflow_table import read_table, slice_key, varints
from lowerline.support.dtypes import STRING
from lowerline.support.errors import ModelError
from lowerline.support.files import WeightFiles
from lowerline.support.strings import as_string

_Extents = Sequence[tuple[int, int]]
"""The start and the length along each axis."""
_ALL = (0, -1)
_SPECIFICATION = re.compile(rb"((?:\d+ )+)((?:-|\d+,\d+)(?::(?:-|\d+,\d+))*)")


def _region(extents: _Extents, shape: list[int], subject: str) -> tuple[slice, ...]:
    bounds = [(0, size) if x == _ALL else (x[0], sum(x)) for x, size in zip(extents, shape)]
    if len(extents) != len(shape) or not all(0 <= a <= z <= n for (a, z), n in zip(bounds, shape)):
        raise ModelError(f"a slice of {subject} does not fit its shape {shape}")
    return tuple(slice(*pair) for pair in bounds)


def _requested(specification: bytes, shape: list[int], subject: str) -> _Extents:
    """From text such as "4 3 0,2:-": the whole shape, and then the extents."""
    found = _SPECIFICATION.fullmatch(specification)
    if not found or [int(size) for size in found[1].split()] != shape:
        raise ModelError(f'{subject} of shape {shape} has no slice "{as_string(specification)}"')
    pairs = (extent.partition(b",") for extent in found[2].split(b":"))
    return [(int(start), int(length)) if length else _ALL for start, _, length in pairs]


class Checkpoint:
    """Reads each tensor once, when it is first asked for, as a view of its data file if it can."""

    def __init__(self, saved_model: Path) -> None:
        self._files = WeightFiles(saved_model)
        self._arrays: dict[bytes, np.ndarray] = {}

    def _file(self, ending: str) -> np.ndarray:
        name = f"variables/variables.{ending}"
        return self._files.read(name, f"the file {name}")

    @cached_property
    def _entries(self) -> dict[bytes, bytes]:
        return read_table(self._file("index").tobytes())

    def _entry(self, key: bytes, subject: str) -> Any:
        if key not in self._entries:
            raise ModelError(f"{subject} has no saved value")
        return protos.parse("BundleEntryProto", self._entries[key])

    def _shard(self, number: int) -> np.ndarray:
        header = protos.parse("BundleHeaderProto", self._entries.get(b"", b""))
        if header.endianness != header.LITTLE:
            raise ModelError("the variables were saved on a big-endian machine")
        return self._file(f"data-{number:05}-of-{header.num_shards:05}")

    def read(self, key: bytes, specification: bytes = b"") -> np.ndarray:
        """A tensor, or the slice of it that one part of a partitioned variable holds."""
        subject = f'the variable "{as_string(key)}"'
        if not specification:
            return self._tensor(key, subject)
        shape = protos.sizes_of(self._entry(key, subject).shape, subject)
        region = _region(extents := _requested(specification, shape, subject), shape, subject)
        if slice_key(key, extents) in self._entries:
            return self._slice(key, extents, region, subject)
        return np.ascontiguousarray(self._tensor(key, subject)[region])

    def _tensor(self, key: bytes, subject: str) -> np.ndarray:
        if key not in self._arrays:
            entry = self._entry(key, subject)
            self._arrays[key] = (
                self._joined(key, entry, subject) if entry.slices else self._data(entry, subject)
            )
        return self._arrays[key]

    def _slice(
        self, key: bytes, extents: _Extents, region: tuple[slice, ...], subject: str
    ) -> np.ndarray:
        part = f"a slice of {subject}"
        piece = self._data(self._entry(slice_key(key, extents), part), subject)
        if piece.shape != tuple(axis.stop - axis.start for axis in region):
            raise ModelError(f"{part} has the wrong shape {list(piece.shape)}")
        return piece

    def _joined(self, key: bytes, entry: Any, subject: str) -> np.ndarray:
        dtype, shape = protos.dtype(entry.dtype), protos.sizes_of(entry.shape, subject)
        pieces = []
        for saved in entry.slices:
            extents = [(x.start, x.length) if x.HasField("length") else _ALL for x in saved.extent]
            region = _region(extents, shape, subject)
            pieces.append((region, self._slice(key, extents, region, subject)))
        misfit = ModelError(f"the slices of {subject} do not make up the whole of it")
        if sum(piece.size for _, piece in pieces if piece.dtype == dtype) != math.prod(shape):
            raise misfit  # before a damaged shape allocates anything
        whole, covered = np.empty(shape, dtype), np.zeros(shape, bool)
        for region, piece in pieces:
            if piece.dtype != dtype or covered[region].any():
                raise misfit
            whole[*region, ...], covered[region] = piece, True
        return whole

    def _data(self, entry: Any, subject: str) -> np.ndarray:
        dtype, shape = protos.dtype(entry.dtype), protos.sizes_of(entry.shape, subject)
        data = self._shard(entry.shard_id)[entry.offset : entry.offset + entry.size].data
        short = f"the data of {subject} is cut short"
        if entry.offset < 0 or len(data) != entry.size:
            raise ModelError(short)
        if dtype != STRING:
            return protos.from_bytes(data, dtype, shape)
        lengths, at = varints(data, 0, math.prod(shape), short)
        ends = list(accumulate(lengths, initial=at + 4))  # a checksum follows the lengths
        if ends[-1] > len(data):
            raise ModelError(short)
        texts = [as_string(bytes(data[start:end])) for start, end in pairwise(ends)]
        return np.array(texts, object).reshape(shape)
