"""A Gradient node only names what it differentiates. Here it gets those nodes as a subgraph."""

from collections.abc import Sequence

from lowerline.importers.onnx_protos import protos


def with_differentiated_graphs(nodes: Sequence[protos.NodeProto]) -> list[protos.NodeProto]:
    return [
        _with_graph(node, nodes)
        if (node.domain, node.op_type) == ("ai.onnx.preview.training", "Gradient")
        else node
        for node in nodes
    ]


def _with_graph(gradient: protos.NodeProto, nodes: Sequence[protos.NodeProto]) -> protos.NodeProto:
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
    takes, gives = (
        [protos.ValueInfoProto(name=name) for name in side] for side in (inputs, outputs)
    )
    body = [nodes[position] for position in sorted(used)]
    graph = protos.GraphProto(name="graph", node=body, input=takes, output=gives)
    result = protos.NodeProto()
    result.CopyFrom(gradient)
    result.attribute.add(name="graph", type=protos.AttributeProto.GRAPH, g=graph)
    return result
