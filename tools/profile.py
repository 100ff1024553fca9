"""`--profile`: where the time of a run goes, by source node."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from lowerline.compiler import Compiler
from lowerline.dialects.schedule import Schedule, Strategy
from lowerline.lowering.cpu.kernels.schedules import KernelSchedule
from lowerline.support.locations import Origin
from lowerline.support.ports import Port
from lowerline.timed import TimedCompiler
from lowerline.timings import Event, TimedRun, clock, recording, span
from lowerline.tools.flops import count_flops
from lowerline.tools.nodes import short_names
from lowerline.values import contiguous
from lowerline.variants import Variant, Variants

_ENOUGH_NS = 500_000_000
_NAME_LENGTH = 44
_PRODUCTS = Strategy.CONTRACTION, Strategy.WINOGRAD, Strategy.ATTENTION


@dataclass
class Row:
    """A node and those that are fused with it."""

    node: Origin
    fused: list[Origin] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    flops: int = 0

    @property
    def nanoseconds(self) -> int:
        return sum(event.end - event.start for event in self.events)

    @property
    def schedules(self) -> list[Schedule]:
        """Of the kernels' ops: only those of products, if there are any."""
        every = dict.fromkeys(x for event in self.events for x in event.schedules)
        own = [x for x in every if x.strategy != Strategy.GROUP]
        return [x for x in own if x.strategy in _PRODUCTS] or own

    @property
    def strategy(self) -> str:
        return KernelSchedule(tuple(self.schedules)).summary()


def leaders(events: Sequence[Event]) -> dict[Origin, Origin]:
    """The node that each node counts under. It follows from the IR, and not from any time.

    A node that is in several kernels belongs to its own product, or else to the largest of them.
    """
    homes: dict[Origin, tuple[tuple[bool, int, bool], Origin]] = {}
    for event in events:
        first, is_product = event.nodes[0], any(x.strategy in _PRODUCTS for x in event.schedules)
        for node in event.nodes:
            claim = node == first and is_product, len(event.nodes), node == first
            if node not in homes or claim > homes[node][0]:
                homes[node] = claim, first

    def leader(node: Origin) -> Origin:
        while homes[node][1] != node:  # each step leads to a stronger claim
            node = homes[node][1]
        return node

    return {node: leader(node) for node in homes}


def rows_of(events: Sequence[Event], flops: Counter[Origin]) -> list[Row]:
    """The slowest first."""
    under = leaders(events)
    rows = {node: Row(node) for node in under.values()}
    for node, leader in under.items():
        rows[leader].flops += flops[node]
        rows[leader].fused += [node] * (node != leader)
    for event in events:
        rows[under[event.nodes[0]]].events.append(event)
    return sorted(rows.values(), key=lambda row: -row.nanoseconds)


@dataclass(frozen=True)
class Profile:
    backend: str
    nanoseconds: int
    events: Sequence[Event]
    flops: Counter[Origin]
    variant: Variant
    """The one that ran."""
    inputs: Sequence[Port]
    """With the sizes that ran."""
    values: Sequence[Any]

    def table(self) -> str:
        rows = rows_of(self.events, self.flops)
        names = short_names((row.node for row in rows), _NAME_LENGTH)
        width = max((len(row.strategy) for row in rows), default=0)

        def line(ms: str, share: str, rate: str, strategy: str, op: str, node: str) -> str:
            column = f"{strategy:{max(width, len('strategy'))}}  " if width else ""
            return f"{ms:>10} {share:>6} {rate:>8}  {column}{op:24} {node}".rstrip()

        def numbers(nanoseconds: int, flops: int) -> tuple[str, str, str]:
            rate = f"{flops / nanoseconds:.1f}" if flops and nanoseconds else "-"
            return f"{nanoseconds / 1e6:.3f}", f"{nanoseconds / self.nanoseconds:.1%}", rate

        lines = [line("ms", "share", "GFLOP/s", "strategy", "op", "node")]
        for row in rows:
            name = json.dumps(names[row.node], ensure_ascii=False)[1:-1]
            kinds = ", ".join(dict.fromkeys(op.partition(".")[2] for _, op in row.fused))
            name += f" (with {kinds})" if kinds else ""
            figures = numbers(row.nanoseconds, row.flops)
            lines.append(line(*figures, row.strategy, row.node[1], name))
        rest = self.nanoseconds - sum(row.nanoseconds for row in rows)
        lines.append(line(*numbers(rest, 0), "", "outside kernels", ""))
        total = numbers(self.nanoseconds, self.flops.total())
        lines.append(line(*total, "", f"total on {self.backend}", ""))
        return "\n".join(lines) + "\n"

    def trace(self) -> str:
        """In the Trace Event format."""
        spans = [span(f"run on {self.backend}", "run", 0, self.nanoseconds)]
        for event in self.events:
            (name, op), *others = event.nodes
            args: dict[str, Any] = {"fused": [other for other, _ in others]}
            if event.kernel:
                args |= {"kernel": event.kernel, "schedules": [*map(str, event.schedules)]}
            spans.append(span(name or op, op, event.start, event.end, **args))
        return json.dumps({"traceEvents": spans, "displayTimeUnit": "ms"})


def best_of(runs: Sequence[TimedRun]) -> TimedRun:
    """A run in which each kernel, and each gap between two, takes its least time. Other processes
    seldom leave a whole run alone. Runs that took another way than the fastest do not count."""
    fastest = min(runs, key=lambda run: run.nanoseconds)
    way = [event.nodes for event in fastest.events]
    moments = [
        [0, *(time for event in run.events for time in (event.start, event.end)), run.nanoseconds]
        for run in runs
        if [event.nodes for event in run.events] == way
    ]
    times = np.diff(moments).min(axis=0).cumsum().tolist()
    events = zip(fastest.events, times[::2], times[1::2])
    return TimedRun(0, times[-1], [replace(x, start=start, end=end) for x, start, end in events])


def profile(
    compiler: Compiler, ports: Sequence[Port], values: Sequence[Any], most_runs: int = 15
) -> Profile:
    """The first run warms up, and finds the variant."""
    variants, feeds = Variants(TimedCompiler(**vars(compiler))), [*map(contiguous, values)]
    variant, *_ = variants.execute(Variant.for_feeds(ports, values), feeds)
    began = clock()
    with recording() as runs:
        while not runs or (len(runs) < most_runs and clock() - began < _ENOUGH_NS):
            variants.execute(variant, feeds)
    best = best_of(runs)
    fixed = [
        replace(port, dtype=x.dtype, shape=list(x.shape)) if not port.containers else port
        for port, x in zip(ports, values)
    ]
    flops = count_flops(compiler.module, fixed)
    return Profile(compiler.backend, best.nanoseconds, best.events, flops, variant, fixed, values)
