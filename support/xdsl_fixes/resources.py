"""A `dense_resource` that holds its own blob.

xDSL keeps blobs as text in one store for the process, which never frees one, and gives the second
blob that is parsed under a name the first one's data.

    arith.ConstantOp(resource("fc.weight", array.tobytes(), type))
"""

from collections.abc import Iterable
from typing import Any, Self

from xdsl.dialect_interfaces.op_asm import OpAsmDialectInterface
from xdsl.dialects.builtin import Builtin, DenseResourceAttr
from xdsl.ir import Dialect
from xdsl.printer import Printer

import lowerline.support.xdsl_fixes.memref  # noqa: F401  (a global may hold a resource)
from lowerline.support.errors import ModelError

Blob = bytes | memoryview
_ALIGNMENT = (64).to_bytes(4, "little")  # a blob's text starts with it


class Handle(str):
    """The name of a blob. Two handles are two blobs, whatever their names."""

    blob: Blob | None

    def __new__(cls, name: str, blob: Blob | None = None) -> Self:
        handle = super().__new__(cls, name)
        handle.blob = blob
        return handle

    def __eq__(self, other: object) -> bool:
        return self is other if isinstance(other, Handle) else super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


def resource(name: str, blob: Blob, type: Any) -> DenseResourceAttr:
    """The blob is not copied. If another has this name, the printer numbers them."""
    return DenseResourceAttr.from_params(Handle(name, blob), type)


def without_alignment(data: bytes) -> Blob:
    return memoryview(data)[len(_ALIGNMENT) :]


def blob_of(attribute: DenseResourceAttr) -> Blob:
    if (blob := _find(name := attribute.resource_handle.data)) is None:
        raise ModelError(f"the file has no data for dense_resource<{name}>")
    return blob


def _find(name: str) -> Blob | None:
    if isinstance(name, Handle):
        return name.blob
    store: Any = Builtin.get_interface(OpAsmDialectInterface)  # for IR from xDSL's own parser
    return without_alignment(bytes.fromhex(text[2:])) if (text := store.lookup(name)) else None


_print_stored_handle, _print_stored = Printer.print_resource_handle, Printer.print_metadata


def _print_handle(self: Printer, dialect: str, handle: str) -> None:
    if dialect != "builtin":
        return _print_stored_handle(self, dialect, handle)
    handles: dict[str, str] = vars(self).setdefault("handles", {})
    name, number = str(handle), 0
    while handles.setdefault(name, handle) != handle:
        name = f"{handle}_{(number := number + 1)}"
    self.print_identifier_or_string_literal(name)


def _print_metadata(self: Printer, dialects: Iterable[Dialect]) -> None:
    _print_stored(self, dialects)
    found = ((name, _find(handle)) for name, handle in vars(self).get("handles", {}).items())
    if not (blobs := [(name, blob) for name, blob in found if blob is not None]):
        return
    self.print_string("\n\n{-#\n  dialect_resources: {\n    builtin: {")
    for position, (name, blob) in enumerate(blobs):
        self.print_string(",\n      " if position else "\n      ")
        self.print_identifier_or_string_literal(name)
        self.print_string(f': "0x{_ALIGNMENT.hex()}{blob.hex().upper()}"')
    self.print_string("\n    }\n  }\n#-}")


Printer.print_resource_handle, Printer.print_metadata = _print_handle, _print_metadata
