"""`--profile`: where the time of a run goes, by source node."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from lowerline.compiler import Compiler
from lowerline.support.locations import Origin
from lowerline.support.ports import Port
from lowerline.timed import TimedCompiler
from lowerline.timings import Event, clock, recording, span
from lowerline.tools.flops import count_flops
from lowerline.variants import Variants

_MOST_RUNS, _ENOUGH_NS = 15, 500_000_000
_LONGEST_NAME = 56


@dataclass
class Row:
    node: Origin
    nanoseconds: int = 0
    kernels: int = 0
    flops: int = 0
    fused: list[Origin] = field(default_factory=list)
    """The other nodes whose work is mostly in these kernels."""


@dataclass(frozen=True)
class Profile:
    backend: str
    nanoseconds: int
    events: Sequence[Event]
    flops: Counter[Origin]

    def rows(self) -> list[Row]:
        """The slowest first. A node's arithmetic counts with the longest kernel that it is in."""
        rows: dict[Origin, Row] = {}
        counted: set[Origin] = set()
        for event in sorted(self.events, key=lambda event: event.start - event.end):
            row = rows.setdefault(event.nodes[0], Row(event.nodes[0]))
            row.nanoseconds += event.end - event.start
            row.kernels += 1
            for node in (node for node in event.nodes if node not in counted):
                counted.add(node)
                row.flops += self.flops[node]
                row.fused += [node] * (node != row.node)
        return sorted(rows.values(), key=lambda row: -row.nanoseconds)

    def table(self) -> str:
        def line(nanoseconds: int, flops: int, op: str, node: str) -> str:
            rate = f"{flops / nanoseconds:.1f}" if flops and nanoseconds else "-"
            share = nanoseconds / self.nanoseconds
            return f"{nanoseconds / 1e6:10.3f} {share:6.1%} {rate:>8}  {op:24} {node}".rstrip()

        rows = self.rows()
        lines = [f"{'ms':>10} {'share':>6} {'GFLOP/s':>8}  {'op':24} node"]
        for row in rows:
            name = json.dumps(row.node[0], ensure_ascii=False)[1:-1]
            name = name if len(name) <= _LONGEST_NAME else f"...{name[3 - _LONGEST_NAME :]}"
            kinds = ", ".join(dict.fromkeys(op.partition(".")[2] for _, op in row.fused))
            name += f" (with {kinds})" if kinds else ""
            lines.append(line(row.nanoseconds, row.flops, row.node[1], name))
        rest = self.nanoseconds - sum(row.nanoseconds for row in rows)
        lines.append(line(rest, 0, "outside kernels", ""))
        lines.append(line(self.nanoseconds, self.flops.total(), f"total on {self.backend}", ""))
        return "\n".join(lines) + "\n"

    def trace(self) -> str:
        """In the Trace Event format."""
        spans = [span(f"run on {self.backend}", "run", 0, self.nanoseconds)]
        for event in self.events:
            (name, op), *others = event.nodes
            fused = [other for other, _ in others]
            spans.append(span(name or op, op, event.start, event.end, fused=fused))
        return json.dumps({"traceEvents": spans, "displayTimeUnit": "ms"})


def profile(compiler: Compiler, ports: Sequence[Port], values: Sequence[Any]) -> Profile:
    """Of the fastest run, which other processes have disturbed least. The first only warms up."""
    variants = Variants(TimedCompiler(**vars(compiler)))
    variants.run(ports, values)
    began = clock()
    with recording() as runs:
        while not runs or (len(runs) < _MOST_RUNS and clock() - began < _ENOUGH_NS):
            count = len(runs)
            variants.run(ports, values)
            del runs[count:-1]  # its probes
    fastest = min(runs, key=lambda run: run.nanoseconds)
    fixed = [
        replace(port, dtype=x.dtype, shape=list(x.shape)) if not port.containers else port
        for port, x in zip(ports, values)
    ]
    flops = count_flops(compiler.module, fixed)
    return Profile(compiler.backend, fastest.nanoseconds, fastest.events, flops)
