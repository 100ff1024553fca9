"""Prints dialects/ov.py.

OpenVINO publishes no schemas that a program can read, so each op is declared by the signature of
its rule: positional parameters are inputs, and keywords are attributes.
"""

import inspect
from collections.abc import Callable, Sequence
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

from xdsl.ir import Attribute

from lowerline.lowering.builder.subgraphs import Subgraph
from lowerline.lowering.rules import registry
from lowerline.tools.generate.declarations import Declaration, dialect_source

_KINDS: dict[Any, str] = {
    bool: "INT",
    int: "INT",
    float: "FLOAT",
    str: "STRING",
    Attribute: "TYPE",
    Sequence[int]: "INTS",
    Sequence[float]: "FLOATS",
    Sequence[str]: "STRINGS",
}


def _kind(hint: Any) -> str:
    if isinstance(hint, UnionType):
        (hint,) = set(get_args(hint)) - {NoneType}
    return _KINDS[hint]


def _outputs(hint: Any) -> list[str]:
    if get_origin(hint) is tuple:  # older versions of an op have fewer outputs
        return ["y", *(f"y{i}?" for i in range(1, len(get_args(hint))))]
    return ["y*" if get_origin(hint) is list else "y"]


def _declare(name: str, function: Callable[..., Any]) -> Declaration:
    hints = get_type_hints(function)
    inputs: list[str] = []
    graphs: list[str] = []
    attributes: dict[str, str] = {}
    for p in list(inspect.signature(function).parameters.values())[1:]:
        if p.kind == p.VAR_KEYWORD:  # Unpack of a TypedDict
            fields = get_type_hints(get_args(hints[p.name])[0])
            attributes |= {key: _kind(hint) for key, hint in fields.items()}
        elif hints[p.name] is Subgraph:
            graphs.append(p.name)
        elif p.kind == p.KEYWORD_ONLY:
            attributes[p.name] = _kind(hints[p.name])
        elif p.kind == p.VAR_POSITIONAL:
            inputs.append(f"{p.name}*")
        else:
            inputs.append(p.name if p.default is p.empty else f"{p.name}?")
    return Declaration(name, inputs, _outputs(hints["return"]), attributes, graphs)


def generate() -> str:
    ops = [
        _declare(name, rule.function)
        for domain, name, rules in registry.registered()
        for rule in rules
        if domain == "ov" and rule.built_in
    ]
    return dialect_source("ov", "ov", "generate.ov", ops)


if __name__ == "__main__":
    print(generate(), end="")
