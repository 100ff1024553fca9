"""`--report`: gathers the graph, the IR of each stage and the costs, for `report_page`."""

import json
from collections import defaultdict
from collections.abc import Iterable
from io import StringIO
from typing import Any

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from lowerline.compiler import Compiler
from lowerline.dialects import ll, signature
from lowerline.dialects.source import SourceOp
from lowerline.lowering import pipeline
from lowerline.native.emit.llvm import kernel_symbols
from lowerline.support.arrays import abbreviated_weights
from lowerline.support.errors import Error
from lowerline.support.locations import Origin, origin, origins
from lowerline.support.xdsl_fixes.printer import AliasPrinter
from lowerline.tools.flops import count_flops
from lowerline.tools.profile import Profile
from lowerline.tools.report_page import page

_MAX_LINE = 600
_MAX_HINT = 16  # a longer name would push its op out of a narrow pane

_Owners = frozenset[Origin]


class _Listing(AliasPrinter):
    """Prints IR, and notes the nodes that each line came from."""

    def __init__(self, module: ModuleOp) -> None:
        self._text = StringIO()
        super().__init__(self._text)
        self._marks: list[tuple[int, _Owners]] = []
        self._around: list[_Owners] = [frozenset()]
        self.launchers: dict[str, set[Origin]] = defaultdict(set)
        """Nodes that differ only in their buffers share a kernel."""
        for op in module.walk():
            if isinstance(op, ll.LaunchOp):
                self.launchers[op.kernel.string_value()].update(origins(op))
            elif isinstance(op, func.CallOp):
                self.launchers[op.callee.string_value()].update(origins(op))
            for result in op.results:
                if len(result.name_hint or "") > _MAX_HINT:
                    result.name_hint = None
        with abbreviated_weights():
            self.print_op(module)

    def print_op(self, op: Operation) -> None:
        owners = self._around[-1]
        if isinstance(op, func.FuncOp):
            owners = frozenset(self.launchers.get(op.sym_name.data, ()))
        elif not owners:
            owners = frozenset(origins(op))
        self._marks.append((self._text.tell(), owners))
        self._around.append(owners)
        super().print_op(op)
        self._around.pop()
        self._marks.append((self._text.tell(), self._around[-1]))

    def lines(self) -> Iterable[tuple[str, _Owners]]:
        """A line belongs to the op that prints its last character."""
        yield from ((line, frozenset()) for line in self.definitions().splitlines())
        end, mark = -1, 0
        for line in self._text.getvalue().split("\n"):
            end += len(line) + 1
            while mark + 1 < len(self._marks) and self._marks[mark + 1][0] < end:
                mark += 1
            yield line, self._marks[mark][1]


def _llvm_lines(module: ModuleOp, text: str, listing: _Listing) -> Iterable[tuple[str, _Owners]]:
    names = {symbol: name for name, symbol in kernel_symbols(module).items()}
    owners: _Owners = frozenset()
    for line in text.split("\n"):
        if line.startswith("define "):
            name = names.get(line.partition("(")[0].split()[-1])
            owners = frozenset(listing.launchers[name] if name else ())
        yield line, owners


def _graph(module: ModuleOp, typed: ModuleOp) -> tuple[list[dict[str, Any]], dict[Origin, int]]:
    """The inputs, the nodes and the outputs, each with the positions of those that it reads."""
    function = signature.entry_point(module)
    types = {origin(op): op.result_types for op in typed.walk() if isinstance(op, SourceOp)}
    boxes: list[dict[str, Any]] = []
    made_by: dict[SSAValue, int] = {}
    positions: dict[Origin, int] = {}

    def add(name: str, op: str, type: str, reads: Iterable[SSAValue]) -> int:
        sources = sorted({made_by[x] for x in reads if x in made_by})
        boxes.append({"name": name, "op": op, "type": type, "reads": sources})
        return len(boxes) - 1

    for port, x in zip(signature.inputs_of(function), function.body.block.args):
        made_by[x] = add(port.name, "input", str(signature.port_type(port)), ())
    for op in function.body.ops:
        if isinstance(op, SourceOp) and op.op_type != "Constant":
            type = ", ".join(map(str, types.get(origin(op), ())))
            position = add(*origin(op), type, (x for inner in op.walk() for x in inner.operands))
            made_by.update(dict.fromkeys(op.results, position))
            positions.update((node, position) for inner in op.walk() for node in origins(inner))
    for port, x in zip(
        signature.outputs_of(signature.entry_point(typed)), signature.returned(function)
    ):
        add(port.name, "output", str(signature.port_type(port)), [x])
    return boxes, positions


def _add_costs(boxes: list[dict[str, Any]], positions: dict[Origin, int], timed: Profile) -> None:
    """The nodes of a subgraph count under the node that has it."""
    for row in timed.rows():
        if (position := positions.get(row.node)) is not None:
            box = boxes[position]
            box["ms"] = box.get("ms", 0) + row.nanoseconds / 1e6
            box["timedFlops"] = box.get("timedFlops", 0) + row.flops
            for fused in {positions.get(node, position) for node in row.fused} - {position}:
                boxes[fused]["within"] = position


def report(compiler: Compiler, title: str, timed: Profile | None) -> str:
    """A stage that cannot be reached shows its error."""
    source = compiler.module
    listings: dict[str, list[tuple[str, _Owners]]] = {}
    typed = source
    with pipeline.compiling():
        prepared = source.clone()
        if compiler.prepare:
            compiler.prepare(prepared, None)
            compiler.normalize(prepared)
        start = pipeline.stage_of(prepared)
        for stage in pipeline.STAGES[pipeline.STAGES.index(start) :]:
            module = prepared.clone()
            try:
                compiler.run_passes(module, compiler.passes(start, stage), compiler.checks_bounds)
                listings[stage] = list((listing := _Listing(module)).lines())
                if stage == "vector":
                    text = compiler.native().portable_translation(module).text
                    listings["llvm"] = list(_llvm_lines(module, text, listing))
                typed = module if stage == "onnx" else typed
            except Error as error:
                listings[stage] = [(line, frozenset()) for line in f"error: {error}".splitlines()]
    boxes, positions = _graph(source, typed)
    for node, flops in (timed.flops if timed else count_flops(source)).items():
        if node in positions:
            boxes[positions[node]]["flops"] = boxes[positions[node]].get("flops", 0) + flops
    if timed:
        _add_costs(boxes, positions, timed)
    sets: dict[_Owners, int] = {}
    stages = [
        {
            "name": stage,
            "lines": [line[:_MAX_LINE] + "…" * (len(line) > _MAX_LINE) for line, _ in lines],
            "owners": [sets.setdefault(owners, len(sets)) for _, owners in lines],
        }
        for stage, lines in listings.items()
    ]
    data = {
        "title": title,
        "run": timed and {"backend": timed.backend, "ms": timed.nanoseconds / 1e6},
        "nodes": boxes,
        "sets": [sorted({positions[x] for x in owners if x in positions}) for owners in sets],
        "stages": stages,
    }
    return page(json.dumps(data, separators=(",", ":")))
