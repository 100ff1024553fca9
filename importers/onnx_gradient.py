"""A Gradient node only names what it differentiates. Here it gets those nodes as a subgraph."""

from collections.abc import Sequence

import onnx
from onnx import helper


def with_differentiated_graphs(nodes: Sequence[onnx.NodeProto]) -> list[onnx.NodeProto]:
    return [
        _with_graph(node, nodes)
        if (node.domain, node.op_type) == ("ai.onnx.preview.training", "Gradient")
        else node
        for node in nodes
    ]


def _with_graph(gradient: onnx.NodeProto, nodes: Sequence[onnx.NodeProto]) -> onnx.NodeProto:
    names = {
        attribute.name: [
            text.decode(errors="replace") for text in attribute.strings or [attribute.s]
        ]
        for attribute in gradient.attribute
    }
    inputs = [name for name in (*names.get("xs", ()), *names.get("zs", ())) if name]
    outputs = names.get("y", [])
    producers = {name: position for position, node in enumerate(nodes) for name in node.output}
    used: set[int] = set()
    pending = list(outputs)
    while pending:
        name = pending.pop()
        if name and name not in inputs and name in producers and producers[name] not in used:
            used.add(producers[name])
            pending += nodes[producers[name]].input
    takes, gives = ([onnx.ValueInfoProto(name=name) for name in side] for side in (inputs, outputs))
    graph = helper.make_graph([nodes[position] for position in sorted(used)], "graph", takes, gives)
    result = onnx.NodeProto()
    result.CopyFrom(gradient)
    result.attribute.append(helper.make_attribute("graph", graph))
    return result
