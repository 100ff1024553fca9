"""The sorted table, in LevelDB's layout, that is the index of a checkpoint."""

from collections.abc import Iterator, Sequence
from typing import Any

import cramjam

from lowerline.support.errors import ModelError

_FOOTER, _MAGIC = 48, (0xDB4775248B80FB57).to_bytes(8, "little")
_DAMAGED = "the index of the variables is damaged"
_KEYS_PER_BYTE = 64  # every 16th key is stored whole, so all are at most 16 times their block
_PLAIN, _SNAPPY = 0, 1
_SNAPPY_RATIO = 22  # at best, 3 bytes stand for 64


def varints(data: Any, at: int, count: int, problem: str = _DAMAGED) -> tuple[list[int], int]:
    """Some varints, and the position after them."""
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


def _block(table: bytes, offset: int, size: int) -> bytes:
    """The byte after a block says how it is compressed."""
    if offset + size >= len(table):
        raise ModelError(_DAMAGED)
    block, compression = table[offset : offset + size], table[offset + size]
    if compression == _PLAIN:
        return block
    if compression != _SNAPPY or varints(block, 0, 1)[0][0] > _SNAPPY_RATIO * size:
        raise ModelError(_DAMAGED)
    try:
        return bytes(cramjam.snappy.decompress_raw(block))
    except cramjam.DecompressionError as error:
        raise ModelError(_DAMAGED) from error


def _pairs(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Keys and values. Each key is prefix-compressed against the one before."""
    at, key, room = 0, b"", _KEYS_PER_BYTE * len(block)
    end = len(block) - 4 - 4 * int.from_bytes(block[-4:], "little")
    while at < end:
        (shared, own, length), at = varints(block, at, 3)
        key, at = key[:shared] + block[at : at + own], at + own + length
        if at > end or (room := room - len(key)) < 0:
            raise ModelError(_DAMAGED)
        yield key, block[at - length : at]


def read_table(table: bytes) -> dict[bytes, bytes]:
    if not table.endswith(_MAGIC):
        raise ModelError(_DAMAGED)
    (*_, offset, size), _ = varints(table[-_FOOTER:], 0, 4)
    handles = [varints(handle, 0, 2)[0] for _, handle in _pairs(_block(table, offset, size))]
    if sum(size for _, size in handles) > len(table):
        raise ModelError(_DAMAGED)
    return dict(pair for handle in handles for pair in _pairs(_block(table, *handle)))


def slice_key(name: bytes, extents: Sequence[tuple[int, int]]) -> bytes:
    """The key of a slice with these starts and lengths, in TensorFlow's OrderedCode."""

    def signed(number: int) -> bytes:
        size = max(number, ~number).bit_length() // 7 + 1
        length_in_unary = (1 << size) - 1 << 7 * size
        return (number % (1 << 8 * size) ^ length_in_unary).to_bytes(size, "big")

    escaped = b"\0\xff".join(part.replace(b"\xff", b"\xff\0") for part in name.split(b"\0"))
    rank = bytes([1, len(extents)] if extents else [0])
    return b"".join([b"\0", escaped, b"\0\1", rank, *(signed(n) for x in extents for n in x)])
