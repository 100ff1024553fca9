"""The nodes of GraphDefs and of functions, in one form where every tensor is `node:port`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from lowerline.importers import tensorflow_protos as protos
from lowerline.support import limits
from lowerline.support.errors import ModelError

HINTS = frozenset(
    "config config_proto executor_type grad_a grad_b grad_x grad_y output_shapes "
    "parallel_iterations sparse_gradient use_cudnn_on_gpu validate_indices".split()
)
"""Attributes that change no result."""
CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_PARSERS = ("ParseExample", "ParseExampleV2", "ParseSingleExample")
"""Other ops that list the types of their results have them from their inputs or functions."""
_LEAST_INPUTS = {
    **dict.fromkeys("Enter Exit Identity LoopCond NextIteration PlaceholderWithDefault".split(), 1),
    **dict.fromkeys("If StatelessIf ReadVariableOp Squeeze".split(), 1),
    **dict.fromkeys("IsVariableInitialized VarIsInitializedOp".split(), 1),
    **dict.fromkeys("Assign AssignAdd AssignSub Switch".split(), 2),
    **dict.fromkeys("AssignVariableOp AssignAddVariableOp AssignSubVariableOp".split(), 2),
    **dict.fromkeys("InitializeTableFromTextFile InitializeTableFromTextFileV2".split(), 2),
    **dict.fromkeys("InitializeTable InitializeTableV2 RestoreV2".split(), 3),
    **dict.fromkeys("LookupTableImport LookupTableImportV2".split(), 3),
    "ReadFile": 1,
}
"""Of the ops whose inputs the importer itself follows."""

Context = frozenset[tuple[str, int]]
"""In a graph with Switch and Enter nodes: the branches and loops that enclose a node."""


@dataclass
class GraphNode:
    name: str
    op: str
    inputs: list[str]
    after: list[str] = field(default_factory=list)
    """The nodes of its control inputs."""
    attributes: Mapping[str, Any] = field(default_factory=dict)
    """As AttrValues."""
    count: int = 1
    """The number of outputs."""
    context: Context = frozenset()
    bodies: dict[str, "Body"] = field(default_factory=dict)
    origin: str | None = None
    """Cached, for an Identity: the tensor at the start of the chain of copies."""
    effects: Sequence[str] | None = None
    """Cached: the nodes with side effects that a control dependency on this one implies."""
    captures: Sequence[str] | None = None
    """Cached: the outer nodes that its bodies use."""
    read: Callable[[], np.ndarray] | None = None
    """For a Const that has its value elsewhere than in an attribute."""

    @cached_property
    def array(self) -> np.ndarray:
        """The value of a Const. All the calls of a function share it."""
        return self.read() if self.read else protos.array(self.attribute("value").tensor)

    def attribute(self, key: str) -> Any:
        """An attribute, empty if absent. Indexing a protobuf map would insert it."""
        return self.attributes[key] if key in self.attributes else protos.message("AttrValue")()

    @property
    def outputs(self) -> list[str]:
        return [f"{self.name}:{port}" for port in range(self.count)]

    @property
    def sources(self) -> list[str]:
        """The nodes that it reads or waits for."""
        return [*map(producer, self.inputs), *self.after]


@dataclass
class Body:
    """A function, or a part of a graph that a branch or a loop runs."""

    parameters: Sequence[str]
    results: Sequence[str]
    nodes: Mapping[str, GraphNode] | None = None
    """None if it uses the nodes of the enclosing graph."""
    after: Sequence[str] = ()
    """Nodes that must run though no result needs them."""
    context: Context = frozenset()


def producer(tensor: str) -> str:
    return tensor.rpartition(":")[0]


def with_port(name: str) -> str:
    return name if ":" in name else f"{name}:0"


def origin(nodes: Mapping[str, GraphNode], tensor: str) -> str:
    """The tensor that this one is a copy of."""
    copies: dict[str, GraphNode] = {}
    while (node := nodes.get(producer(tensor))) and node.op == "Identity":
        if node.name in copies:
            raise ModelError(f'node "{node.name}" depends on its own result')
        copies[node.name], tensor = node, node.origin or node.inputs[0]
    for node in copies.values():
        node.origin = tensor
    return tensor


def own_attributes(signature: Any) -> list[Any]:
    """The AttrDefs of an OpDef that matter, and that the inputs do not imply."""
    inputs = ((x.type_attr, x.number_attr, x.type_list_attr) for x in signature.input_arg)
    implied = {name for names in inputs for name in names} | HINTS
    own = [a for a in signature.attr if a.name not in implied]
    return [a for a in own if a.type != "list(type)" or signature.name in _PARSERS]


def given_attributes(
    attributes: Mapping[str, Any], signature: Any, with_defaults: bool
) -> dict[str, Any]:
    """A node's AttrValues that matter. Files leave defaults out, and built-in rules know theirs."""
    given = {key: x for key, x in sorted(attributes.items()) if not key.startswith("_")}
    if not signature:
        return given
    own = own_attributes(signature)
    dropped = {a.name for a in signature.attr} - {a.name for a in own}
    defaults = {
        a.name: a.default_value for a in own if with_defaults and a.HasField("default_value")
    }
    return defaults | {key: x for key, x in given.items() if key not in dropped}


def _ports(proto: Any, signature: Any) -> tuple[dict[str, int], int]:
    """The first port of each named output, and the number of ports."""
    starts, count = {}, 0
    for output in signature.output_arg:
        starts[output.name] = count
        if key := output.number_attr or output.type_list_attr:
            given = proto.attr[key]
            count += given.i if output.number_attr else len(given.list.type)
        else:
            count += 1
        if count < starts[output.name]:
            raise ModelError(f'node "{proto.name}" has a negative number of outputs')
    limits.OUTPUTS.check(count, f'node "{proto.name}"')
    return starts, count


def read_body(
    definitions: Sequence[Any],
    signatures: Mapping[str, Any],
    parameters: Sequence[str] = (),
    results: Sequence[str] = (),
) -> Body:
    """From NodeDefs. An op without a signature has the outputs that are read, as first named."""
    nodes: dict[str, GraphNode] = {}
    starts: dict[str, dict[str, int]] = {}
    for proto in definitions:
        if proto.name in nodes:
            raise ModelError(f'two nodes are called "{proto.name}"')
        node = nodes[proto.name] = GraphNode(proto.name, proto.op, [], [], proto.attr)
        known = proto.op in signatures
        starts[node.name], node.count = _ports(proto, signatures[node.op]) if known else ({}, 1)
    limits.NODES.check(sum(node.count for node in nodes.values()), "the model")
    given = set(parameters)

    def tensor(reference: str) -> str:
        name, *path = reference.split(":")
        if name in given:
            return f"{name}:0"
        if name not in nodes or not all(number.isdecimal() for number in path[-1:]):
            raise ModelError(f'nothing produces the tensor "{reference}"')
        node, port = nodes[name], int(path[-1]) if path else 0
        if node.op not in signatures:
            port += starts[name].setdefault(path[0], len(starts[name])) if path[1:] else 0
            node.count = max(node.count, min(port + 1, 1 << 10))
        elif path[1:]:
            port += starts[name].get(path[0], node.count)
        if port >= node.count:
            raise ModelError(f'nothing produces the tensor "{reference}"')
        return f"{name}:{port}"

    for proto, node in zip(definitions, nodes.values()):
        node.inputs = [tensor(x) for x in proto.input if not x.startswith("^")]
        node.after = [x[1:] for x in proto.input if x.startswith("^") and x[1:] in nodes]
        if len(node.inputs) < _LEAST_INPUTS.get(node.op.removeprefix("Ref"), 0):
            raise ModelError(f'node "{node.name}" ({node.op}) has too few inputs')
    return Body([f"{name}:0" for name in parameters], [tensor(x) for x in results], nodes)
