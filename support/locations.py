"""Where an op came from: the node's name and type, as a location."""

from functools import lru_cache
from typing import cast

from xdsl.dialects.builtin import ArrayAttr, FusedLoc, LocationAttr, NameLoc, NoneAttr, StringAttr
from xdsl.ir import Operation

Origin = tuple[str, str]
"""A node's name, and its op's."""


def node_location(node: str, op_name: str) -> LocationAttr:
    """`loc("head/reshape"("onnx.Reshape"))`"""
    location = object.__new__(NameLoc)  # its constructor would verify it, which is slow
    vars(location).update(desc=StringAttr(node), location=_op_location(op_name))
    return location


@lru_cache(1024)
def _op_location(op_name: str) -> NameLoc:
    return NameLoc(StringAttr(op_name), NoneAttr())


def _parts(location: LocationAttr) -> tuple[LocationAttr, ...]:
    if isinstance(location, FusedLoc):
        return cast("ArrayAttr[LocationAttr]", location.locations).data
    return (location,)


def fused(first: LocationAttr, *others: LocationAttr) -> LocationAttr:
    """For an op that does the work of several nodes. Profiles attribute it to the first."""
    parts = dict.fromkeys(part for each in (first, *others) for part in _parts(each))
    return FusedLoc(ArrayAttr(parts), NoneAttr()) if len(parts) > len(_parts(first)) else first


def origins(op: Operation) -> list[Origin]:
    return origins_of(op.location)


def origins_of(location: LocationAttr) -> list[Origin]:
    return [
        (part.desc.data, part.location.desc.data)
        for part in _parts(location)
        if isinstance(part, NameLoc) and isinstance(part.location, NameLoc)
    ]


def origin(op: Operation) -> Origin:
    """The first origin. Hand-written IR has none, so its first result's name is used."""
    if known := origins(op):
        return known[0]
    return next((r.name_hint for r in op.results if r.name_hint), ""), op.name


def describe(node: str, op_name: str) -> str:
    return f'node "{node}" ({op_name})' if node else op_name
