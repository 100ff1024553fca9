"""Where an op came from: the node's name and type, as a location."""

from xdsl.dialects.builtin import LocationAttr, NameLoc, NoneAttr, StringAttr
from xdsl.ir import Operation


def node_location(node: str, op_name: str) -> LocationAttr:
    """`loc("head/reshape"("onnx.Reshape"))`"""
    return NameLoc(StringAttr(node), NameLoc(StringAttr(op_name), NoneAttr()))


def origin(op: Operation) -> tuple[str, str]:
    """The node and op names; for hand-written IR, the first result's name stands in."""
    location = op.location
    if isinstance(location, NameLoc) and isinstance(location.location, NameLoc):
        return location.desc.data, location.location.desc.data
    return next((r.name_hint for r in op.results if r.name_hint), ""), op.name


def describe(node: str, op_name: str) -> str:
    return f'node "{node}" ({op_name})' if node else op_name
