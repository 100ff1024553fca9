"""Merges object files into one, as `ld -r` does.

LLVM's linker would take a tenth of a millisecond and two mappings for each, on every load.
"""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

_FILE = struct.Struct("<40sQ10s3H")  # of its fields, we need those that locate the sections
_SECTION = struct.Struct("<2I4Q2I2Q")
_SYMBOL = struct.Struct("<I2BH2Q")
_RELOCATION = np.dtype([("offset", "<u8"), ("type", "<u4"), ("symbol", "<u4"), ("addend", "<i8")])
_SYMTAB, _STRTAB, _RELA, _NOBITS = 2, 3, 4, 8  # types of sections
_ALLOC = 2  # the flag of a section that is loaded
_GLOBAL = 0x10  # the `info` of a symbol that is not local is at least this


class _Header(NamedTuple):
    name: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


@dataclass
class _Section:
    number: int
    type: int
    flags: int
    alignment: int = 1
    data: bytearray = field(default_factory=bytearray)
    relocations: list[tuple[np.ndarray, int, list[int | bytes]]] = field(default_factory=list)
    """For each input file: its section header, its offset here, and its remapped symbols."""


class _Merger:
    def __init__(self) -> None:
        self.sections: dict[bytes, _Section] = {}
        self.strings = bytearray(1)
        self.locals = [bytes(_SYMBOL.size)]
        self.globals: dict[bytes, bytes] = {}

    def string(self, text: bytes) -> int:
        self.strings += text + b"\0"
        return len(self.strings) - len(text) - 1

    def add(self, file: bytes) -> None:
        _, table, _, _, count, names = _FILE.unpack_from(file)
        rows = _SECTION.iter_unpack(file[table : table + count * _SECTION.size])
        headers = [_Header(*row) for row in rows]

        def content(header: _Header) -> bytes:
            start, size = header.offset, header.size
            return bytes(size) if header.type == _NOBITS else file[start : start + size]

        def name_at(strings: int, offset: int) -> bytes:
            start = headers[strings].offset + offset
            return file[start : file.index(0, start)]

        places = {
            number: self._place(name_at(names, header.name), header, content(header))
            for number, header in enumerate(headers)
            if header.flags & _ALLOC
        }
        (symbols,) = (header for header in headers if header.type == _SYMTAB)
        renamed: list[int | bytes] = []
        for name, info, other, home, value, size in _SYMBOL.iter_unpack(content(symbols)):
            section, start = places.get(home, (None, 0))
            rest = other, section.number if section else 0, start + value, size
            if info >= _GLOBAL:
                renamed.append(name := name_at(symbols.link, name))
                if section or name not in self.globals:
                    self.globals[name] = _SYMBOL.pack(self.string(name), info, *rest)
            elif section:  # it needs no name, and one that stood for a section is a plain label
                renamed.append(len(self.locals))
                self.locals.append(_SYMBOL.pack(0, 0, *rest))
            else:
                renamed.append(0)
        for header in headers:
            if header.type == _RELA and header.info in places:
                section, start = places[header.info]
                entries = np.frombuffer(content(header), _RELOCATION)
                section.relocations.append((entries, start, renamed))

    def _place(self, name: bytes, header: _Header, data: bytes) -> tuple[_Section, int]:
        new = _Section(1 + len(self.sections), header.type, header.flags)
        section = self.sections.setdefault(name, new)
        section.alignment = max(section.alignment, header.alignment)
        return section, _append(section.data, data, header.alignment)

    def write(self, like: bytes) -> bytes:
        file, headers = bytearray(_FILE.size), [bytes(_SECTION.size)]

        def put(name: bytes, type: int, data: bytes | bytearray, **fields: int) -> None:
            """`data` may be the strings, which then get the name too."""
            header = _Header(self.string(name), type, 0, 0, 0, len(data), 0, 0, 8, 0)
            header = header._replace(**fields)
            offset = _append(file, b"" if type == _NOBITS else data, header.alignment)
            headers.append(_SECTION.pack(*header._replace(offset=offset)))

        for name, x in self.sections.items():
            put(name, x.type, x.data, flags=x.flags, alignment=x.alignment)
        numbers = {name: k for k, name in enumerate(self.globals, len(self.locals))}
        relocated = {name: x for name, x in self.sections.items() if x.relocations}
        symbols = len(headers) + len(relocated)
        for name, x in relocated.items():
            data = b"".join(_moved(*piece, numbers) for piece in x.relocations)
            size = _RELOCATION.itemsize
            put(b".rela" + name, _RELA, data, link=symbols, info=x.number, entry_size=size)
        data, size = b"".join([*self.locals, *self.globals.values()]), _SYMBOL.size
        put(b".symtab", _SYMTAB, data, link=symbols + 1, info=len(self.locals), entry_size=size)
        put(b".strtab", _STRTAB, self.strings)
        start, _, middle, size, *_ = _FILE.unpack_from(like)
        table = _append(file, b"".join(headers), 8)
        _FILE.pack_into(file, 0, start, table, middle, size, len(headers), symbols + 1)
        return bytes(file)


def _append(whole: bytearray, data: bytes | bytearray, alignment: int) -> int:
    """Append aligned bytes, and return their offset."""
    whole += bytes(-len(whole) % max(1, alignment)) + data
    return len(whole) - len(data)


def _moved(
    entries: np.ndarray, start: int, renamed: list[int | bytes], numbers: dict[bytes, int]
) -> bytes:
    moved = entries.copy()
    moved["offset"] += start
    symbols = np.array([x if isinstance(x, int) else numbers[x] for x in renamed])
    moved["symbol"] = symbols[entries["symbol"]]
    return moved.tobytes()


def merge(files: Sequence[bytes]) -> bytes:
    """Merge 64-bit little-endian ELF files from LLVM, no two of which define the same symbol."""
    merger = _Merger()
    for file in files:
        merger.add(file)
    return merger.write(files[0])
