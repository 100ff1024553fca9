"""ONNX models: binary, protobuf text, and ONNX's own text syntax."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Region

from lowerline.dialects import signature
from lowerline.dialects.onnx import OPS, Custom
from lowerline.importers import onnx_tensors, stored
from lowerline.importers.calls import CallLimits
from lowerline.importers.graph import Graph, topological_order
from lowerline.importers.onnx_gradient import with_differentiated_graphs
from lowerline.importers.onnx_protos import RawData, parse_model, protos
from lowerline.support import limits
from lowerline.support.attributes import to_attribute
from lowerline.support.errors import ModelError, shortened
from lowerline.support.stack import recursive
from lowerline.support.strings import as_string

_Body = protos.GraphProto | protos.FunctionProto


class _BoundAttribute(NamedTuple):
    """An attribute, with the attributes of the enclosing call, which a subgraph may refer to."""

    proto: protos.AttributeProto
    bound: "_Attributes"


_Attributes = Mapping[str, _BoundAttribute]


def read(path: Path) -> ModuleOp:
    match path.suffix.lower():
        case ".onnx":
            return read_binary(path)
        case ".onnxtxt":
            model = _from_text(path.read_text("utf-8-sig"))
        case _:
            model = stored.text_message(path, protos.ModelProto(), "an ONNX model")
    return convert(model, path)


def read_binary(path: Path) -> ModuleOp:
    return read_bytes(np.fromfile(path, np.uint8).data, path)


def read_bytes(data: bytes | memoryview, path: Path | None = None) -> ModuleOp:
    model, raw_data = parse_model(data)
    return convert(model, path, raw_data)


def _from_text(text: str) -> protos.ModelProto:
    import onnx.parser

    if "\0" in text:
        raise ModelError("not an ONNX model in text form: it has a NUL character")
    limits.check_brackets(text, "({", ")}", rf"{stored.QUOTED}|#[^\n]*")
    try:
        return onnx.parser.parse_model(text)
    except onnx.parser.ParseError as error:
        (message,) = error.args
        lines = message.decode(errors="replace") if isinstance(message, bytes) else message
        raise ModelError("\n".join(shortened(x, 200) for x in lines.split("\n"))) from None
    except DecodeError as error:
        raise ModelError(stored.TOO_DEEP) from error


def convert(model: protos.ModelProto, path: Path | None = None, raw_data: RawData = ()) -> ModuleOp:
    if not model.HasField("graph"):
        raise ModelError("not an ONNX model: it has no graph")
    importer = _Importer(model, onnx_tensors.TensorReader(path, raw_data))
    with importer.calls.entering(model.graph, "the graph"):
        graph = importer.graph(model.graph, None, {})
    outputs = [onnx_tensors.port(output.name, output.type) for output in model.graph.output]
    metadata = {
        "producer_name": _text(model.producer_name),
        "graph_name": _text(model.graph.name),
        "graph_description": _text(model.graph.doc_string),
        "domain": _text(model.domain),
        "description": _text(model.doc_string),
        "version": model.model_version,
        "custom_metadata_map": {_text(x.key): _text(x.value) for x in model.metadata_props},
    }
    imports = [*(i for f in model.functions for i in f.opset_import), *model.opset_import]
    attributes = {
        signature.OPSETS: to_attribute({_domain(i.domain): i.version for i in imports}),
        signature.METADATA: to_attribute({key: value for key, value in metadata.items() if value}),
    }
    return ModuleOp([graph.function("main", outputs)], attributes)


def _text(field: str | bytes) -> str:
    """Protobuf gives bytes for a string that is not UTF-8."""
    return field if isinstance(field, str) else field.decode(errors="backslashreplace")


def _domain(name: str) -> str:
    return _text(name) or "ai.onnx"


def _sorted_nodes(nodes: Sequence[protos.NodeProto]) -> Iterable[protos.NodeProto]:
    """The nodes in topological order, which not every exporter guarantees."""
    producers: dict[str, int] = {}
    for position, node in enumerate(nodes):
        for name in filter(None, node.output):
            if producers.setdefault(name, position) != position:
                raise ModelError(f'two nodes produce the tensor "{name}"')

    def needs(position: int) -> Iterable[int]:
        return (producers[name] for name in _reads(nodes[position], producers))

    def label(position: int) -> str:
        return nodes[position].name or nodes[position].output[0]

    return (nodes[position] for position in topological_order(range(len(nodes)), needs, label))


def _reads(node: protos.NodeProto, among: Mapping[str, int]) -> Iterable[str]:
    """The names in `among` that a node or its subgraphs read."""
    yield from filter(among.__contains__, node.input)
    for graph in [attribute.g for attribute in node.attribute if attribute.HasField("g")]:
        own = {value.name for value in (*graph.input, *graph.initializer)}
        own.update(name for inner in graph.node for name in inner.output)
        used = [name for inner in graph.node for name in _reads(inner, among)]
        used += [output.name for output in graph.output if output.name in among]
        yield from (name for name in used if name not in own)


class _Importer:
    def __init__(self, model: protos.ModelProto, tensors: onnx_tensors.TensorReader) -> None:
        self.tensors = tensors
        self.has_defaults = model.ir_version >= 4
        self.functions = {(_domain(f.domain), f.name, f.overload): f for f in model.functions}
        self.calls = CallLimits(self.contents)
        self.values: dict[int, tuple[Any, protos.AttributeProto]] = {}

    def function(self, node: protos.NodeProto) -> protos.FunctionProto | None:
        return self.functions.get((_domain(node.domain), node.op_type, node.overload))

    def contents(self, body: _Body) -> tuple[int, list[_Body]]:
        graphs = [a.g for node in body.node for a in node.attribute if a.HasField("g")]
        size = sum(len(node.output) or 1 for node in body.node)
        return size, [*graphs, *filter(None, map(self.function, body.node))]

    def graph(self, proto: protos.GraphProto, outer: Graph | None, bound: _Attributes) -> Graph:
        declared = {value.name: onnx_tensors.port(value.name, value.type) for value in proto.input}
        weights = {
            tensor.name: self.tensors.array(tensor, declared.get(tensor.name))
            for tensor in proto.initializer
        }
        for sparse in proto.sparse_initializer:
            weights[sparse.values.name] = self.tensors.sparse_array(sparse)
        graph = Graph([port for name, port in declared.items() if name not in weights], outer)
        for name, array in weights.items():
            op = graph.constant(name, array)
            if name in declared and self.has_defaults and outer is None:
                op.attributes[signature.DEFAULT_OF] = to_attribute(name)
        for node in _sorted_nodes(with_differentiated_graphs(proto.node)):
            self.node(node, graph, bound)
        return graph

    def node(self, node: protos.NodeProto, graph: Graph, bound: _Attributes) -> None:
        """`bound` has the attributes of the function call that this node is part of."""
        given = {
            _text(a.name): bound.get(a.ref_attr_name)
            if a.ref_attr_name
            else _BoundAttribute(a, bound)
            for a in node.attribute
        }
        attributes = {name: value for name, value in given.items() if value is not None}
        domain = _domain(node.domain)
        self.calls.count_node(node.name or node.op_type, len(node.output))
        if function := self.function(node):
            return self.inline(function, node, graph, attributes)
        op_class = OPS.get((domain, node.op_type), Custom)
        subgraphs = {name: a for name, a in attributes.items() if a.proto.HasField("g")}
        values = {
            n: self.shared_value(a.proto) for n, a in attributes.items() if n not in subgraphs
        }
        if op_class is Custom:
            values |= {"op_type": node.op_type, "op_domain": domain}
        else:  # a leading underscore marks an exporter's private note
            values = {n: v for n, v in values.items() if n[:1] != "_" and n != "consumed_inputs"}
        names = sorted(subgraphs, reverse=True)
        if names and "*" in op_class.GRAPHS:
            values["op_graphs"] = names
        regions = [self.subgraph(subgraphs[name], graph) for name in names]
        graph.node(op_class, node.name, node.input, node.output, values, regions)

    @recursive
    def subgraph(self, given: _BoundAttribute, outer: Graph) -> Region:
        proto = given.proto.g
        with self.calls.entering(proto, f'the subgraph "{proto.name}"'):
            return self.graph(proto, outer, given.bound).subgraph([x.name for x in proto.output])

    @recursive
    def inline(
        self,
        function: protos.FunctionProto,
        call: protos.NodeProto,
        graph: Graph,
        given: _Attributes,
    ) -> None:
        if len(call.input) > len(function.input) or len(call.output) > len(function.output):
            raise ModelError(f'the function "{function.name}" is called with too many values')
        inputs = dict(zip_longest(function.input, call.input, fillvalue=""))
        outputs = dict(zip(call.output, function.output))
        attributes = {a.name: _BoundAttribute(a, {}) for a in function.attribute_proto} | dict(
            given
        )
        with (
            self.calls.entering(function, f'the function "{function.name}"'),
            graph.inlining(call.name or next(filter(None, call.output), ""), inputs, outputs),
        ):
            for node in _sorted_nodes(function.node):
                self.node(node, graph, attributes)

    def shared_value(self, attribute: protos.AttributeProto) -> Any:
        """All the calls of a function share its weights."""
        if not attribute.HasField("t"):
            return self.value(attribute)
        if id(attribute) not in self.values:  # holding it keeps its id unique
            self.values[id(attribute)] = self.value(attribute), attribute
        return self.values[id(attribute)][0]

    def value(self, attribute: protos.AttributeProto) -> Any:
        if attribute.HasField("t"):
            return self.tensors.array(attribute.t)
        if attribute.HasField("sparse_tensor"):
            return self.tensors.sparse_array(attribute.sparse_tensor)
        if attribute.HasField("tp"):
            return signature.port_type(onnx_tensors.port("", attribute.tp))
        if attribute.HasField("s") or attribute.type == attribute.STRING:
            return as_string(attribute.s)
        if attribute.HasField("f") or attribute.type == attribute.FLOAT:
            return attribute.f
        if attribute.HasField("i") or attribute.type == attribute.INT:
            return attribute.i
        tensors = [self.tensors.array(tensor) for tensor in attribute.tensors]
        return [*attribute.ints, *attribute.floats, *map(as_string, attribute.strings), *tensors]
