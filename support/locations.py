"""Where an op came from: its node's name and type, or its place in a text, as a location.

raise op_error(op, "it needs two axes")   # m.mlir:3:8: node "y" (linalg.matmul): it needs ...
with at_op(op): ...                       # the same, for any `Error` that names no op yet
"""

from collections.abc import Generator
from contextlib import contextmanager
from copy import copy
from functools import lru_cache
from typing import Any, NamedTuple, cast

from xdsl.dialects.builtin import (
    ArrayAttr,
    CallSiteLoc,
    FileLineColLoc,
    FusedLoc,
    LocationAttr,
    NameLoc,
    NoneAttr,
    StringAttr,
)
from xdsl.ir import Attribute, Operation
from xdsl.utils.exceptions import VerifyException

from lowerline.support.errors import Error, ModelError
from lowerline.support.unverified import unverified

_NONE = NoneAttr()

Origin = tuple[str, str]
"""A node's name, and its op's."""


class Written(NamedTuple):
    """What the parser knows of an op. It travels with the op's location, and is never printed."""

    op_name: str
    value_name: str
    position: str | None
    """`m.mlir:3:8`, whatever the op's `loc(...)` says."""


def with_written(location: LocationAttr, written: Written) -> LocationAttr:
    vars(location := copy(location))["written"] = written
    return location


def _written(location: LocationAttr) -> Written | None:
    known = (vars(part).get("written") for part in (location, *_parts(location)))
    return next(filter(None, known), None)


def node_location(node: str, op_name: str) -> LocationAttr:
    """`loc("head/reshape"("onnx.Reshape"))`"""
    name = unverified(StringAttr, data=node)
    return unverified(NameLoc, desc=name, location=_op_location(op_name))


@lru_cache(1024)
def _op_location(op_name: str) -> NameLoc:
    return NameLoc(StringAttr(op_name), _NONE)


def _parts(location: LocationAttr) -> tuple[LocationAttr, ...]:
    if isinstance(location, FusedLoc):
        return cast("ArrayAttr[LocationAttr]", location.locations).data
    return (location,)


def fused(first: LocationAttr, *others: LocationAttr) -> LocationAttr:
    """For an op that does the work of several nodes. Profiles attribute it to the first."""
    parts = dict.fromkeys(part for each in (first, *others) for part in _parts(each))
    if len(parts) <= len(_parts(first)):
        return first
    return unverified(FusedLoc, locations=unverified(ArrayAttr, data=(*parts,)), metadata=_NONE)


def with_metadata(location: LocationAttr, metadata: Attribute) -> LocationAttr:
    """`loc(fused<metadata>[...])`, which has the same origins."""
    parts = unverified(ArrayAttr, data=_parts(location))
    return unverified(FusedLoc, locations=parts, metadata=metadata)


def metadata_of(location: LocationAttr) -> Attribute:
    return location.metadata if isinstance(location, FusedLoc) else _NONE


def origins(op: Operation) -> list[Origin]:
    return origins_of(op.location)


def origins_of(location: LocationAttr) -> list[Origin]:
    return [
        (part.desc.data, part.location.desc.data)
        for part in _parts(location)
        if isinstance(part, NameLoc)
        and isinstance(part.location, NameLoc)
        and isinstance(part.location.location, NoneAttr)
    ]


def origin(op: Operation) -> Origin:
    """The first origin. Without any, the name is that of the location or of the first result."""
    if known := origins(op):
        return known[0]
    written = _written(op.location)
    op_name, name = written[:2] if written else (op.name, value_name(op))
    return op.location.desc.data if isinstance(op.location, NameLoc) else name, op_name


def value_name(op: Operation) -> str:
    return next((result.name_hint for result in op.results if result.name_hint), "")


def describe(node: str, op_name: str) -> str:
    return f'node "{node}" ({op_name})' if node else op_name


def _position(location: Attribute) -> str | None:
    """The first file, line and column in a location."""
    inner: Any = ()
    match location:
        case FileLineColLoc():
            return f"{location.filename.data}:{location.line.data}:{location.column.data}"
        case NameLoc():
            inner = [location.location]
        case CallSiteLoc():
            inner = location.callee, location.caller
        case FusedLoc():
            inner = location.locations
    return next(filter(None, map(_position, inner)), None)


def subject_of(op: Operation) -> str:
    """What the message of a check for this op starts with. `located` adds the line."""
    return f"{describe(*origin(op))}: ".replace("{}", "{ }")


def located(op: Operation, message: str) -> str:
    """A run-time message, after the position in the op's location, if there is one."""
    position = _position(op.location)
    if position is None or message.startswith(position.rsplit(":", 2)[0] + ":"):
        return message
    return f"{position.replace('{}', '{ }')}: {message}"


def named(op: Operation) -> str:
    """`m.mlir:3:8: node "y" (onnx.Add)`, or `net.py:12:3: node "y" (onnx.Add) at m.mlir:3:8`."""
    place: Operation | None = op
    while place is not None:  # the ops that a syntax implies are where their parent is
        written, given = _written(place.location), _position(place.location)
        if positions := [*dict.fromkeys(filter(None, [given, written and written.position]))]:
            return " at ".join([f"{positions[0]}: {describe(*origin(op))}", *positions[1:]])
        place = None if origins(place) else place.parent_op()
    return describe(*origin(op))


def blame(op: Operation, error: Error) -> Error:
    """Put the op's name and line before the message, unless it names an op already."""
    if not error.names_op:
        error.args, error.names_op = (f"{named(op)}: {error}",), True
    return error


def blame_text(op: Operation, error: Error) -> Error:
    """As `blame`, if the op was read from a text. Ops that we made mean nothing to a user."""
    return blame(op, error) if _written(op.location) else error


def op_error(op: Operation, problem: str) -> Error:
    return blame(op, ModelError(problem))


@contextmanager
def at_op(op: Operation) -> Generator[None]:
    try:
        yield
    except Error as error:
        blame(op, error)
        raise


@contextmanager
def at_line(op: Operation) -> Generator[None]:
    """For errors that say which function they are about: only its line is put before them."""
    try:
        yield
    except (Error, VerifyException) as error:
        written = _written(op.location)
        if written and written.position and not getattr(error, "names_op", False):
            placed = type(error) if isinstance(error, Error) else ModelError
            (located_error := placed(f"{written.position}: {error}")).names_op = True
            raise located_error from error
        raise
