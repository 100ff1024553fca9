"""TensorFlow models: frozen GraphDefs, binary or text, and SavedModel folders."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.dialects.func import FuncOp

from lowerline.dialects import signature
from lowerline.importers import tensorflow_protos as protos
from lowerline.importers.graph import Graph
from lowerline.importers.tensorflow_checkpoint import Checkpoint
from lowerline.importers.tensorflow_graph import Library, Scope
from lowerline.importers.tensorflow_nodes import Node, origin, producer, with_port
from lowerline.support import limits
from lowerline.support.attributes import to_attribute
from lowerline.support.errors import ModelError
from lowerline.support.ports import Port, Shape

_SAVED_MODELS = ("saved_model.pb", "saved_model.pbtxt")
_SCALAR_SHAPES = 22
"""The first version of GraphDef where a placeholder's empty shape is not an unknown one."""


def read(path: Path) -> ModuleOp:
    if path.is_dir():
        for file in (path / name for name in _SAVED_MODELS):
            if file.exists():
                return _saved_model(file)
        raise ModelError(f"a folder must be a SavedModel, but this one has no {_SAVED_MODELS[0]}")
    if path.name in _SAVED_MODELS and _is_saved_model(path):
        return _saved_model(path)
    return _graph_def(protos.load("GraphDef", path))


def _is_saved_model(path: Path) -> bool:
    """Some frozen graphs have a SavedModel's name."""
    try:
        return any(meta.graph_def.node for meta in protos.load("SavedModel", path).meta_graphs)
    except ModelError:
        return False


def _port(name: str, type: int, shape: list[int] | None) -> Port:
    sizes: Shape = [None if size < 0 else size for size in shape or ()]
    return Port(name, protos.dtype(type), None if shape is None else sizes)


def _placeholders(nodes: Mapping[str, Node], version: int) -> Iterator[Port]:
    for node in (x for x in nodes.values() if x.op in ("Placeholder", "PlaceholderV2")):
        shape = protos.shape(node.attributes["shape"].shape) if "shape" in node.attributes else None
        try:
            yield _port(
                node.name,
                node.attributes["dtype"].type,
                shape if shape or version >= _SCALAR_SHAPES else None,
            )
        except protos.UnsupportedType:
            continue  # it becomes an unsupported op, which matters only if an output needs it


def _unread(nodes: Mapping[str, Node]) -> list[Node]:
    """The nodes that compute something which nothing reads."""
    read = {name for node in nodes.values() for name in node.sources}
    bodies = (body for node in nodes.values() for body in node.bodies.values())
    read.update(producer(tensor) for body in bodies for tensor in body.results)
    last = [x for x in nodes.values() if x.name not in read and x.count and not x.context]
    return [node for node in last if node.inputs] or last


def _graph_def(proto: Any) -> ModuleOp:
    """All of it is imported, so that any tensor can be chosen as an output."""
    if not proto.node:
        raise ModelError("not a TensorFlow GraphDef: it has no nodes")
    library = Library(proto)
    nodes, outputs = library.nodes, [x for node in _unread(library.nodes) for x in node.outputs]
    graph = Graph(list(_placeholders(nodes, proto.versions.producer)))
    scope = Scope(library, graph, nodes)
    for port in graph.inputs:
        scope.bind(with_port(port.name), port.name)
    for node in (x for x in nodes.values() if x.op == "PlaceholderWithDefault" and not x.context):
        if (default := nodes[producer(node.inputs[0])]).op == "Const":
            op = graph.constant(node.outputs[0], default.array)
            op.attributes[signature.DEFAULT_OF] = to_attribute(node.name)
            scope.bind(node.outputs[0], node.outputs[0])
    scope.add(name for name, node in nodes.items() if node.count and not node.context)
    function = graph.function("main", [Port(name, None, None) for name in outputs])
    function.attributes[signature.OPEN] = UnitAttr()
    return ModuleOp([function])


def _restored(library: Library) -> dict[str, bytes]:
    """The key in the checkpoint of each variable, as the ops that would restore them have it."""
    functions: dict[str, dict[str, bytes]] = {}

    def keys_in(nodes: Mapping[str, Node], depth: int) -> dict[str, bytes]:
        limits.NESTING.check(depth, "the model")
        keys: dict[str, bytes] = {}
        for node in nodes.values():
            if node.op in ("Assign", "AssignVariableOp"):
                name, _, port = origin(nodes, node.inputs[1]).rpartition(":")
                if name in nodes and nodes[name].op == "RestoreV2":
                    listed = nodes.get(producer(origin(nodes, nodes[name].inputs[1])))
                    names = listed and listed.attributes["value"].tensor.string_val
                    if not names or int(port) >= len(names):
                        raise ModelError(f'node "{name}" does not name all that it restores')
                    keys[node.inputs[0]] = names[int(port)]
            elif callee := library.callee(node):
                body = library.body(callee)
                if callee not in functions:
                    functions[callee] = {}  # for the calls in its own body
                    functions[callee] = keys_in(body.nodes or {}, depth + 1)
                inner, given = functions[callee], zip(body.parameters, node.inputs)
                keys |= {x: inner[name] for name, x in given if name in inner}
        return keys

    return keys_in(library.nodes, 0)


def _signature(scope: Scope, name: str, proto: Any) -> FuncOp:
    for key, info in proto.inputs.items():
        scope.bind(with_port(info.name), key)
    outputs = sorted(proto.outputs.items())
    tensors = scope.tensors([with_port(info.name) for _, info in outputs])
    return scope.graph.function(name, _ports(proto.outputs), tensors)


def _ports(infos: Mapping[str, Any]) -> list[Port]:
    for key, info in infos.items():
        if not info.name:
            raise ModelError(f'"{key}" is a sparse or ragged tensor, which is not supported')
    return [_port(key, x.dtype, protos.shape(x.tensor_shape)) for key, x in sorted(infos.items())]


def _saved_model(path: Path) -> ModuleOp:
    """Each signature is a function of its own, in which the variables are constants."""
    graphs = protos.load("SavedModel", path).meta_graphs
    if not graphs:
        raise ModelError("not a TensorFlow SavedModel: it has no graph")
    meta = min(graphs, key=lambda graph: list(graph.meta_info_def.tags) != ["serve"])
    library = Library(meta.graph_def, meta.meta_info_def.stripped_op_list.op)
    checkpoint, keys = Checkpoint(path), _restored(library)

    def variable(node: Node) -> np.ndarray | None:
        return checkpoint[key] if (key := keys.get(f"{node.name}:0")) else None

    functions, problems = [], []
    for name, proto in sorted(meta.signature_def.items()):
        if not name.startswith("__saved_model_"):
            try:
                graph = Graph(_ports(proto.inputs))
                _ports(proto.outputs)
            except ModelError as error:  # the other signatures are of use without it
                problems.append(f'signature "{name}": {error}')
                continue
            functions.append(
                _signature(Scope(library, graph, library.nodes, variable), name, proto)
            )
    if not functions:
        hint = "the SavedModel has no signatures; give tf.saved_model.save some"
        raise ModelError("; ".join(problems) or hint)
    metadata = {"producer_name": f"TensorFlow {meta.meta_info_def.tensorflow_version}".strip()}
    return ModuleOp(functions, {signature.METADATA: to_attribute(metadata)})
