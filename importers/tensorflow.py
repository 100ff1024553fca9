"""TensorFlow models: frozen GraphDefs, binary or text, and SavedModel folders."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.dialects.func import FuncOp

from lowerline.dialects import signature
from lowerline.dialects.tf import Custom
from lowerline.importers import SAVED_MODELS
from lowerline.importers import tensorflow_protos as protos
from lowerline.importers.graph import Graph
from lowerline.importers.state import Threader
from lowerline.importers.tensorflow_graph import GraphImporter, Library, is_write
from lowerline.importers.tensorflow_loading import handles, initialized, loaded
from lowerline.importers.tensorflow_nodes import GraphNode, producer, with_port
from lowerline.importers.tensorflow_tables import pass_contents
from lowerline.support.attributes import to_attribute
from lowerline.support.errors import ModelError
from lowerline.support.ports import Port

_SCALAR_SHAPES = 22
"""The first version of GraphDef where a placeholder's empty shape is not an unknown one."""


def read(path: Path) -> ModuleOp:
    if path.is_dir():
        for file in (path / name for name in SAVED_MODELS):
            if file.exists():
                return _saved_model(file)
        raise ModelError(f"a folder must be a SavedModel, but this one has no {SAVED_MODELS[0]}")
    if path.name in SAVED_MODELS and _is_saved_model(path):
        return _saved_model(path)
    return _graph_def(path)


def _is_saved_model(path: Path) -> bool:
    """Some frozen graphs have a SavedModel's name."""
    try:
        return any(meta.graph_def.node for meta in protos.load("SavedModel", path).meta_graphs)
    except ModelError:
        return False


def _placeholders(nodes: Mapping[str, GraphNode], version: int) -> Iterator[Port]:
    for node in (x for x in nodes.values() if x.op in ("Placeholder", "PlaceholderV2")):
        shape = protos.shape(node.attributes["shape"].shape) if "shape" in node.attributes else None
        try:
            yield protos.port(
                node.name,
                node.attributes["dtype"].type,
                shape if shape or version >= _SCALAR_SHAPES else None,
            )
        except protos.UnsupportedType:
            continue  # it becomes an unsupported op, which matters only if an output needs it


def _sinks(nodes: Mapping[str, GraphNode]) -> list[GraphNode]:
    """The nodes whose results have no consumer."""
    read = {name for node in nodes.values() for name in node.sources}
    bodies = (body for node in nodes.values() for body in node.bodies.values())
    read.update(producer(tensor) for body in bodies for tensor in body.results)
    last = [x for x in nodes.values() if x.name not in read and x.count and not x.context]
    return [node for node in last if node.inputs] or last


def _graph_def(path: Path) -> ModuleOp:
    """Import the whole graph, so that any tensor can be chosen as an output."""
    if not (proto := protos.load("GraphDef", path)).node:
        raise ModelError("not a TensorFlow GraphDef: it has no nodes")
    library = Library(proto)
    nodes, outputs = library.nodes, [x for node in _sinks(library.nodes) for x in node.outputs]
    graph = Graph(list(_placeholders(nodes, proto.versions.producer)))
    scope = GraphImporter(library, graph, initialized(library, path))
    for port in graph.inputs:
        scope.bind(with_port(port.name), port.name)
    for node in (x for x in nodes.values() if x.op == "PlaceholderWithDefault" and not x.context):
        if (default := nodes[producer(node.inputs[0])]).op == "Const":
            op = graph.constant(node.outputs[0], default.array)
            op.attributes[signature.DEFAULT_OF] = to_attribute(node.name)
            scope.bind(node.outputs[0], node.outputs[0])
    scope.add(name for name, node in nodes.items() if node.count and not node.context)
    pass_contents(nodes, graph)
    function = graph.function("main", [Port(name, None, None) for name in outputs])
    function.attributes[signature.OPEN] = UnitAttr()
    return ModuleOp([function])


def _ports(infos: Mapping[str, Any]) -> list[Port]:
    return [
        protos.port(key, x.dtype, protos.shape(x.tensor_shape)) for key, x in sorted(infos.items())
    ]


def _failing_stub(name: str, key: str, kind: str) -> FuncOp:
    """A stub for a signature that fails only when chosen, so that the others stay usable."""
    graph = Graph([])
    graph.node(Custom, key, [], [key], {"op_type": f"Signature<{kind}>"})
    return graph.function(name, [Port(key, None, None)])


def _signature(library: Library, nodes: Mapping[str, GraphNode], name: str, proto: Any) -> FuncOp:
    for key, info in (*sorted(proto.inputs.items()), *sorted(proto.outputs.items())):
        if not info.name:
            return _failing_stub(name, key, "sparse or ragged tensor")
        try:
            protos.dtype(info.dtype)
        except protos.UnsupportedType as error:
            return _failing_stub(name, key, error.name)
    scope = GraphImporter(library, Graph(_ports(proto.inputs)), nodes)
    for key, info in proto.inputs.items():
        scope.bind(with_port(info.name), key)
    results = [with_port(info.name) for _, info in sorted(proto.outputs.items())]
    scope.is_stateful = scope.writes(results)
    tensors = scope.tensors(results)
    pass_contents(library.nodes, scope.graph)
    variables = handles(library.nodes, scope.graph) if scope.is_stateful else {}
    function = scope.graph.function(name, _ports(proto.outputs), tensors)
    if scope.is_stateful:
        try:
            Threader(function, variables, is_write).run()
        except ModelError as error:
            return _failing_stub(name, name, str(error))
    return function


def _serving_graph(graphs: Sequence[Any]) -> Any:
    """TensorFlow Hub leaves a graph for inference untagged."""
    if not graphs:
        raise ModelError("not a TensorFlow SavedModel: it has no graph")
    tags = [set(graph.meta_info_def.tags) for graph in graphs]
    serving = [x for x in tags if "serve" in x] or [x for x in tags if not x] or tags
    if {"serve"} in serving or len(serving) == 1:
        return graphs[tags.index(min(serving, key=len))]
    listed = " and ".join(f"{{{', '.join(sorted(x))}}}" for x in serving)
    raise ModelError(
        f"cannot choose among the graphs tagged {listed}; save the one to run with the tag "
        '"serve" alone'
    )


def _saved_model(path: Path) -> ModuleOp:
    """Each signature is a function of its own. The variables that it only reads are constants."""
    meta = _serving_graph(protos.load("SavedModel", path).meta_graphs)
    library = Library(meta.graph_def, meta.meta_info_def.stripped_op_list.op)
    nodes = loaded(library, meta, path)
    functions = [
        _signature(library, nodes, name, proto)
        for name, proto in sorted(meta.signature_def.items())
        if not name.startswith("__saved_model_")
    ]
    if not functions:
        raise ModelError("the SavedModel has no signatures; give tf.saved_model.save some")
    metadata = {"producer_name": f"TensorFlow {meta.meta_info_def.tensorflow_version}".strip()}
    return ModuleOp(functions, {signature.METADATA: to_attribute(metadata)})
