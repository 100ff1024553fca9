"""Prints dialects/onnx.py from ONNX's schemas. An op's class is the union of its versions."""

from collections import defaultdict
from collections.abc import Sequence

from onnx import defs

from lowerline.tools.generate.declarations import Declaration, dialect_source

_KINDS = {"TYPE_PROTO": "TYPE", "SPARSE_TENSOR": "TENSOR"}
_OPTIONS = defs.OpSchema.FormalParameterOption
_REMOVED = [
    Declaration("ImageScaler", ["input"], ["output"], {"bias": "FLOATS", "scale": "FLOAT"}),
]


def _union(versions: Sequence[Sequence[defs.OpSchema.FormalParameter]]) -> list[str]:
    """Positions keep their newest name, and are required only if every version requires them."""
    names = []
    for position in range(max(map(len, versions))):
        there = [version[position] for version in versions if position < len(version)]
        options = {parameter.option for parameter in there}
        if _OPTIONS.Variadic in options:
            return [*names, f"{there[-1].name}*"]
        required = options == {_OPTIONS.Single} and len(there) == len(versions)
        names.append(there[-1].name + ("" if required else "?"))
    return names


def _declare(versions: Sequence[defs.OpSchema]) -> Declaration:
    newest = versions[-1]
    inputs, outputs = _union([v.inputs for v in versions]), _union([v.outputs for v in versions])
    op = Declaration(newest.name, inputs, outputs, domain=newest.domain or None)
    graphs: dict[str, str] = {}
    for version in versions:
        for name, attribute in version.attributes.items():
            kind: str = attribute.type.name  # pyright: ignore[reportAttributeAccessIssue]
            kind = _KINDS.get(kind, kind)
            if kind == "GRAPH":
                graphs[name] = name
            else:
                op.attributes[name] = kind if op.attributes.get(name, kind) == kind else "ANY"
    op.graphs = sorted(graphs, reverse=True)  # then_branch before else_branch
    if any(not newest.attributes[name].required for name in graphs):
        op.graphs = ["graph*"]
        op.attributes["op_graphs"] = "STRINGS"
    if newest.name == "CumSum":  # early exporters left out the axis
        op.inputs = [inputs[0], f"{inputs[1]}?"]
    if newest.name == "Gradient":  # the importer attaches the nodes that it differentiates
        op.graphs = ["graph"]
    return op


def generate() -> str:
    history: dict[tuple[str, str], list[defs.OpSchema]] = defaultdict(list)
    for schema in sorted(defs.get_all_schemas_with_history(), key=lambda s: s.since_version):
        history[schema.domain, schema.name].append(schema)
    ops = [_declare(versions) for versions in history.values()] + _REMOVED
    ops.sort(key=lambda op: (op.domain or "", op.name))
    return dialect_source("onnx", "ai.onnx", "generate.onnx", ops)


if __name__ == "__main__":
    print(generate(), end="")
