"""`--profile`: where the time of a run goes, by source node."""

import json
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from lowerline.compiler import Compiler
from lowerline.dialects import ll, signature
from lowerline.executables import Executable
from lowerline.interp.execute import interpreter
from lowerline.lowering import pipeline
from lowerline.lowering.cpu.timers import InsertTimers, launches_of
from lowerline.lowering.passes import validation
from lowerline.native.generator import CodeGenerator
from lowerline.native_backend import NativeBackend
from lowerline.support.locations import Origin, origins
from lowerline.support.objects import Objects
from lowerline.support.ports import Port
from lowerline.tools.flops import count_flops
from lowerline.variants import Variants

_MOST_RUNS, _ENOUGH_NS = 15, 500_000_000
_LONGEST_NAME = 56


@dataclass(frozen=True)
class Event:
    """One kernel, with its times in nanoseconds since the start of the run."""

    nodes: Sequence[Origin]
    """It counts under the first."""
    start: int
    end: int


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
        """In the Trace Event format, whose times are microseconds."""

        def span(name: str, kind: str, start: int, end: int, **args: Any) -> dict[str, Any]:
            times = {"ts": start / 1e3, "dur": (end - start) / 1e3}
            return {"name": name, "cat": kind, "ph": "X", "pid": 1, "tid": 1, **times, "args": args}

        spans = [span(f"run on {self.backend}", "run", 0, self.nanoseconds)]
        for event in self.events:
            (name, op), *others = event.nodes
            fused = [other for other, _ in others]
            spans.append(span(name or op, op, event.start, event.end, fused=fused))
        return json.dumps({"traceEvents": spans, "displayTimeUnit": "ms"})


def _clock() -> int:
    return time.clock_gettime_ns(time.CLOCK_MONOTONIC)  # the one that native code reads


def _events(timed: Sequence[tuple[Operation, int, int]], zero: int) -> list[Event]:
    """The interpreter runs a kernel as several ops, which follow each other without a gap."""
    events: list[Event] = []
    for op, start, end in timed:
        kernel = op.kernel.string_value() if isinstance(op, ll.LaunchOp) else ""
        nodes = origins(op) or [(kernel, op.name)]
        if events and events[-1].nodes == nodes and events[-1].end == start - zero:
            start = events.pop().start + zero
        events.append(Event(nodes, start - zero, end - zero))
    return events


class _TimedBackend(NativeBackend):
    def instrument(self, module: ModuleOp) -> None:
        super().instrument(module)
        pipeline.run_passes(module, [InsertTimers()], self.checks_bounds)


class _TimedCompiler(Compiler):
    """Its executables leave in `latest` what they have run, and their own start and end."""

    latest: tuple[list[tuple[Operation, int, int]], int, int]

    def native(self) -> NativeBackend:
        return _TimedBackend(self.cpu, self.threads, self.checks_bounds)

    def _executable(
        self, module: ModuleOp, generator: CodeGenerator | None, probe: str | None
    ) -> Executable:
        launches = launches_of(function := signature.entry_point(module))
        plain = super()._executable(module, generator, probe)
        if self.backend != "native":
            return replace(plain, run=partial(self._interpret, function), direct=None)
        run = partial(self._run_native, plain, launches)
        return replace(plain, run=run, outputs=plain.outputs[:-1], direct=None)

    def _run_native(
        self,
        plain: Executable,
        launches: Sequence[Operation],
        arguments: Sequence[np.ndarray],
        objects: Objects,
    ) -> list[np.ndarray]:
        start, (*results, timers), end = _clock(), plain.run(arguments, objects), _clock()
        self.latest = [(launches[k], *times) for k, *times in timers.tolist()], start, end
        return results

    def _interpret(
        self, function: FuncOp, arguments: Sequence[np.ndarray], objects: Objects
    ) -> list[np.ndarray]:
        ops, times = [], [_clock()]

        def watch(op: Operation) -> None:
            ops.append(op)
            times.append(_clock())

        with validation.reporting_malformed_ir(self.checks_bounds):
            results = interpreter(function, watch, self.checks_bounds)(arguments, objects)
        end = _clock()
        self.latest = [x for x in zip(ops, times, times[1:]) if _does_work(x[0])], times[0], end
        return [np.array(x, order="C") for x in results]


def _does_work(op: Operation) -> bool:
    """Sizes and constants have the location of whichever node needed them first."""
    return not op.name.startswith(("arith.", "ll.constant", "tensor.dim", "memref.d"))


def profile(compiler: Compiler, ports: Sequence[Port], values: Sequence[Any]) -> Profile:
    """Of the fastest run, which other processes have disturbed least. The first only warms up."""
    timed = _TimedCompiler(**vars(compiler))
    variants, runs = Variants(timed), []
    variants.run(ports, values)
    began = _clock()
    while not runs or (len(runs) < _MOST_RUNS and _clock() - began < _ENOUGH_NS):
        variants.run(ports, values)
        runs.append(timed.latest)
    events, start, end = min(runs, key=lambda run: run[2] - run[1])
    fixed = [
        replace(port, dtype=x.dtype, shape=list(x.shape)) if not port.containers else port
        for port, x in zip(ports, values)
    ]
    flops = count_flops(compiler.module, fixed)
    return Profile(compiler.backend, end - start, _events(events, start), flops)
