"""A model's inputs, nodes and outputs, each with what its details show."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, repeat

import numpy as np
from xdsl.dialects import memref
from xdsl.dialects.builtin import MemRefType, NoneType
from xdsl.ir import Attribute, Operation, OpResult, SSAValue

from lowerline.compiler import Compiler
from lowerline.dialects import ll, signature
from lowerline.dialects.aliases import base
from lowerline.dialects.source import NAMES, SourceOp
from lowerline.support.attributes import from_attribute
from lowerline.support.errors import shortened
from lowerline.support.locations import Origin, origin, origins
from lowerline.tools.nodes import nodes_in
from lowerline.tools.profile import Profile
from lowerline.tools.report.values import known_values

INPUT, OUTPUT = "input", "output"
_MOST_ELEMENTS, _LONGEST_ATTRIBUTE = 8, 300


@dataclass(frozen=True)
class Connection:
    role: str
    """What the op's declaration calls it."""
    name: str
    type: str
    contents: str
    """Of a small constant."""
    source: int | None
    """The position of the node that makes it."""


@dataclass
class ReportNode:
    name: str
    op: str
    inputs: Sequence[Connection] = ()
    outputs: Sequence[Connection] = ()
    attributes: dict[str, str] = field(default_factory=dict)


@dataclass
class ModelGraph:
    nodes: list[ReportNode]
    """Each comes after those that it reads."""
    positions: dict[Origin, int]
    """The nodes of a subgraph have that of the node that holds it."""


def read_graph(compiler: Compiler, timed: Profile | None) -> ModelGraph:
    function, ops = signature.entry_point(compiler.module), nodes_in(compiler.module)
    arguments, returned = function.body.blocks[0].args, signature.returned(function)
    used = (x for op in ops for x in (*_reads(op), *op.results))
    known = known_values(compiler, [*dict.fromkeys([*arguments, *used, *returned])], timed)
    names: dict[SSAValue, str] = {
        x: port.name for x, port in zip(arguments, signature.inputs_of(function))
    }
    graph, sources = ModelGraph([], {}), dict[SSAValue, int]()

    def described(values: Sequence[SSAValue], declared: str = "") -> list[Connection]:
        return [
            Connection(
                role,
                names.get(x) or _name(x),
                _spelled(known[x].type),
                _contents(known[x].constant),
                sources.get(_buffer(x)),
            )
            for x, role in zip(values, _roles(declared))
            if not isinstance(x.type, NoneType)
        ]

    for x in arguments:
        sources[x] = len(graph.nodes)
        graph.nodes.append(ReportNode(names[x], INPUT, outputs=described([x])))
    for op in ops:
        position = len(graph.nodes)
        results = [*op.results, *(x for x in op.operands if _is_blank(x, sources))]
        reads = [x for x in _reads(op) if x not in results]
        sources.update(dict.fromkeys(map(_buffer, results), position))
        graph.positions.update((node, position) for inner in op.walk() for node in origins(inner))
        roles = (op.INPUTS, op.OUTPUTS) if isinstance(op, SourceOp) else ("", "")
        inputs, outputs = map(described, (reads, results), roles)
        graph.nodes.append(ReportNode(*origin(op), inputs, outputs, _attributes(op)))
    for x, port in zip(returned, signature.outputs_of(function)):
        graph.nodes.append(ReportNode(port.name, OUTPUT, described([x])))
    return graph


def _reads(op: Operation) -> list[SSAValue]:
    """Its operands, and the values that its regions capture."""
    inner = (x for region in op.regions for each in region.walk() for x in each.operands)
    return [*op.operands, *dict.fromkeys(x for x in inner if not op.is_ancestor(x.owner))]


def _buffer(x: SSAValue) -> SSAValue:
    return base(x) if isinstance(x.type, MemRefType) else x


def _is_blank(x: SSAValue, sources: Container[SSAValue]) -> bool:
    """The first kernel to get a buffer fills it."""
    return isinstance(_buffer(x).owner, memref.AllocOp) and _buffer(x) not in sources


def _roles(declared: str) -> Iterator[str]:
    return chain((name.rstrip("?*") for name in declared.split()), repeat(""))


def _name(x: SSAValue) -> str:
    if isinstance(x, OpResult) and NAMES in x.op.attributes:
        return "".join(from_attribute(x.op.attributes[NAMES])[x.index :][:1])
    return x.name_hint or ""


def _spelled(type: Attribute) -> str:
    """`1x3xf32`"""
    if isinstance(type, ll.UnknownType):
        return "?"
    return text[len("tensor<") : -1] if (text := str(type)).startswith("tensor<") else text


def _contents(array: np.ndarray | None) -> str:
    if array is None or array.size > _MOST_ELEMENTS:
        return ""
    text = np.array2string(array, separator=", ", formatter={"all": str})
    return shortened(" ".join(text.split()), _LONGEST_ATTRIBUTE)


def _attributes(op: Operation) -> dict[str, str]:
    own = {key: x for key, x in op.attributes.items() if not key.startswith("ll.")}
    return {
        key: shortened(_plain(from_attribute(x)), _LONGEST_ATTRIBUTE)
        for key, x in (op.properties | own).items()
    }


def _plain(value: object) -> str:
    match value:
        case np.ndarray():
            return _contents(value) or f"{'x'.join(map(str, value.shape))} {value.dtype}"
        case list():
            return f"[{', '.join(map(_plain, value[:_LONGEST_ATTRIBUTE]))}]"
        case dict():
            return f"{{{', '.join(f'{key} = {_plain(x)}' for key, x in value.items())}}}"
        case float():
            return f"{value:.7g}"
        case _:
            return str(value)
