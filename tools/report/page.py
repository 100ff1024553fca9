"""Gathers what the page shows, as JSON, and puts it into one file with the script and the style."""

import base64
import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cache, partial
from importlib.resources import files
from string import Template
from typing import Any

from lowerline.compiler import Compiler
from lowerline.dialects import signature
from lowerline.dialects.schedule import Dot
from lowerline.support.errors import Error
from lowerline.support.locations import Origin
from lowerline.support.target import HOST, find_target
from lowerline.timings import Event
from lowerline.tools.flops import count_flops
from lowerline.tools.nodes import short_names
from lowerline.tools.peak import measure_peak
from lowerline.tools.profile import Profile, Row, rows_of
from lowerline.tools.report.graph import INPUT, OUTPUT, ModelGraph, read_graph
from lowerline.tools.report.layout import lay_out
from lowerline.tools.report.stages import Owners, Stages, compile_stages
from lowerline.variants import Variant

_SCRIPTS = "common", "graph", "list", "details", "code", "main"
_NAME_LENGTH = 30
_READ_ONLY_SIZES = {"Shape", "ShapeN", "ShapeOf", "Size", "Rank", "SHAPE", "RANK", "dim", "empty"}

_Peak = Callable[[Dot | None, bool], float]


def report(compiler: Compiler, title: str, timed: Profile | None) -> str:
    inputs = signature.inputs_of(signature.entry_point(compiler.module))
    stages = compile_stages(compiler, timed.variant if timed else Variant(inputs))
    graph = read_graph(compiler, timed)
    flops = Counter[int]()
    for node, count in (timed.flops if timed else count_flops(compiler.module)).items():
        flops[graph.positions.get(node, -1)] += count
    peak = None
    if timed and timed.backend == "native":
        peak = cache(partial(measure_peak, compiler.cpu, compiler.threads))
    groups = _groups(graph, stages.calls, timed.events if timed else (), flops, peak)
    names = short_names(((x.name, x.op) for x in graph.nodes), _NAME_LENGTH)
    data = {
        "title": title,
        "cpu": find_target(compiler.cpu or HOST).name,
        "run": timed and {"backend": timed.backend, "ms": timed.nanoseconds / 1e6},
        "nodes": [
            asdict(x) | {"short": names[x.name, x.op], "flops": flops[k]}
            for k, x in enumerate(graph.nodes)
        ],
        "groups": groups,
        "layout": _layout(graph, groups),
        **_code(stages, graph.positions),
    }
    return _page(json.dumps(data, separators=(",", ":")))


def _groups(
    graph: ModelGraph,
    calls: Sequence[Event],
    timed: Sequence[Event],
    flops: Counter[int],
    peak: _Peak | None,
) -> list[dict[str, Any]]:
    """The nodes that are fused, their leader first, by the calls of the stage `kernels`."""

    def among_nodes(events: Sequence[Event]) -> list[Event]:
        """The nodes of a subgraph count as the node that holds it."""
        known = ([graph.positions[x] for x in e.nodes if x in graph.positions] for e in events)
        outer = ([(graph.nodes[k].name, graph.nodes[k].op) for k in own] for own in known)
        return [replace(e, nodes=[*dict.fromkeys(own)]) for e, own in zip(events, outer) if own]

    calls, timed = among_nodes(calls), among_nodes(timed)
    times: dict[Origin, Counter[str]] = defaultdict(Counter)
    for event in timed:
        times[event.nodes[0]][event.kernel] += event.end - event.start
    in_kernels = {node for event in calls for node in event.nodes}
    calls += [Event([node], 0, 0) for node in times if node not in in_kernels]  # as on interp
    groups = []
    for row in rows_of(calls, Counter()):
        nodes = [row.node, *sorted(row.fused, key=graph.positions.__getitem__)]
        members = [graph.positions[x] for x in nodes]
        own = sum((times[x] for x in nodes), Counter[str]())
        schedules = {x.kernel: x.schedules for x in reversed(row.events) if x.kernel}
        group = {
            "nodes": members,
            "flops": sum(flops[k] for k in members),
            "ms": own.total() / 1e6,
            "strategy": row.strategy,
            "kernels": [
                {"name": name, "schedules": [*map(str, listed)], "ms": own[name] / 1e6}
                for name, listed in sorted(schedules.items(), key=lambda x: _weight(row, x[0]))
            ],
        }
        groups.append(group | (_peak_of(row, peak) if peak and group["flops"] else {}))
    return groups


def _weight(row: Row, kernel: str) -> tuple[bool, int]:
    """Least for the kernel that names the group: that of its product, or of most of its nodes.
    Among equals it is the last, since checks come first."""
    event = next(x for x in row.events if x.kernel == kernel)
    return set(event.schedules).isdisjoint(row.schedules), -len(event.nodes)


def _peak_of(row: Row, peak: _Peak) -> dict[str, Any]:
    """For the instruction that its first product multiplies with."""
    dot, is_paired = None, False
    for x in row.schedules[:1]:
        dot, is_paired = (x.product or x).dot, bool((x.product or x).paired)
    numbers = "float32" if dot is None else "int16" if dot is Dot.HALVES else "int8"
    return {"peak": peak(dot, is_paired), "numbers": numbers}


def _layout(graph: ModelGraph, groups: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Nodes that compute only sizes and constants are not drawn: they would be half of a
    transformer's, with edges all over it."""
    leaders = {k: group["nodes"][0] for group in groups for k in group["nodes"]}
    returned = {x.source for node in graph.nodes if node.op == OUTPUT for x in node.inputs}
    reads: dict[int, list[int]] = {}
    for k, node in enumerate(graph.nodes):
        sources = [*dict.fromkeys(x.source for x in node.inputs if x.source is not None)]
        sources = [x for x in sources if x in reads]
        has_data = sources and node.op.rpartition(".")[2] not in _READ_ONLY_SIZES
        if has_data or node.op in (INPUT, OUTPUT) or leaders.get(k) == k or k in returned:
            reads[k] = sources
    try:
        return vars(lay_out(reads, leaders))
    except Error as error:
        return {"error": str(error)}


def _code(stages: Stages, positions: Mapping[Origin, int]) -> dict[str, Any]:
    """Many lines have the same owners, so each has only the number of a set of them."""
    sets: dict[Owners, int] = {}
    listings = [
        {
            "name": stage,
            "error": stages.errors.get(stage),
            "lines": [line for line, _ in lines],
            "owners": [sets.setdefault(owners, len(sets)) for _, owners in lines],
        }
        for stage, lines in stages.listings.items()
    ]
    members = [sorted({positions[x] for x in owners if x in positions}) for owners in sets]
    return {"stages": listings, "sets": members}


def _page(data: str) -> str:
    """Takes JSON in ASCII. The policy lets the page run its own script, and load nothing."""

    def read(name: str) -> str:
        return (files("lowerline.tools.report") / name).read_text("utf-8")

    script = "".join(read(f"{name}.js") for name in _SCRIPTS)
    return Template(read("page.html")).substitute(
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        style=read("page.css"),
        data=data.replace("<", "\\u003c"),
        script=script,
    )
