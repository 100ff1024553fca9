"""Prints docs/ops.md from the registry of rules."""

from collections.abc import Sequence
from itertools import groupby
from textwrap import fill

from lowerline.lowering.rules import registry

_FORMATS = {"ov": "OpenVINO IR", "tf": "TensorFlow", "tfl": "TFLite and Circle"}
_INTRODUCTION = """\
# Supported ops

Generated from the rules by `make generate`. Every op listed here runs on all three backends, and
[`register_op`](extending.md) adds others.

- Numbers in brackets are the opsets at which another rule takes over. An op's first rule also
  serves all older opsets, and one rule may cover several versions of an op.
- A **host** op runs in Python, because its values are not numbers. Compiled code calls it back.
- An op that **specializes** needs a value at compile time. That costs nothing if the value is a
  constant or follows from known sizes; if only a run can tell it, the model is compiled once for
  each value. No other op makes a model compile again for new sizes.
"""

_Op = tuple[str, list[registry.Rule]]


def _listed(name: str, rules: Sequence[registry.Rule]) -> str:
    later = sorted({rule.since for rule in rules})[1:]
    return f"{name}({','.join(map(str, later))})" if later else name


def _section(domain: str, ops: Sequence[_Op]) -> str:
    title = f"{_FORMATS[domain]} (`{domain}`)" if domain in _FORMATS else f"`{domain}`"
    parts = [f"## {title}: {len(ops)} op{'s' * (len(ops) > 1)}"]
    parts.append(fill(", ".join(_listed(*op) for op in ops), 100, break_on_hyphens=False))
    if hosts := [name for name, rules in ops if any(rule.host for rule in rules)]:
        parts.append(fill(f"**Host:** {', '.join(hosts)}", 100))
    by_value: dict[str, list[str]] = {}
    for name, rules in ops:
        for value in {rule.specializes for rule in rules} - {""}:
            by_value.setdefault(value, []).append(name)
    if by_value:
        rows = [f"| {value} | {', '.join(names)} |" for value, names in sorted(by_value.items())]
        parts.append("\n".join(["| Specializes on | Ops |", "|---|---|", *rows]))
    return "\n\n".join(parts)


def generate() -> str:
    built_in = [
        (domain, (name, own))
        for domain, name, rules in registry.registered()
        if (own := [rule for rule in rules if rule.built_in])
    ]
    domains = groupby(built_in, key=lambda entry: entry[0])
    sections = [_section(domain, [op for _, op in entries]) for domain, entries in domains]
    return "\n\n".join([_INTRODUCTION.rstrip(), *sections]) + "\n"


if __name__ == "__main__":
    print(generate(), end="")
