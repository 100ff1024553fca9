"""The text of each stage, with the nodes that each line came from."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from io import StringIO

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from lowerline.compiler import Compiler, for_variant
from lowerline.dialects import ll
from lowerline.lowering import pipeline
from lowerline.native.emit.llvm import kernel_symbols
from lowerline.support.arrays import abbreviated_weights
from lowerline.support.errors import Error, InputError
from lowerline.support.locations import Origin, origins
from lowerline.support.xdsl_fixes.printer import AliasPrinter
from lowerline.timed import kernel_calls
from lowerline.timings import Event
from lowerline.variants import Variant

_MAX_HINT = 16  # longer names of values would hide the ops

Owners = frozenset[Origin]
Line = tuple[str, Owners]


class _Listing(AliasPrinter):
    """Prints IR, and notes the nodes that each line came from."""

    def __init__(self, module: ModuleOp) -> None:
        self._text = StringIO()
        super().__init__(self._text)
        self._marks: list[tuple[int, Owners]] = []
        self._around: list[Owners] = [frozenset()]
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

    def lines(self) -> Iterator[Line]:
        """A line belongs to the op that prints its last character."""
        yield from _unowned(self.definitions())
        end, mark = -1, 0
        for line in self._text.getvalue().split("\n"):
            end += len(line) + 1
            while mark + 1 < len(self._marks) and self._marks[mark + 1][0] < end:
                mark += 1
            yield line, self._marks[mark][1]


def _unowned(text: str) -> list[Line]:
    return [(line, frozenset()) for line in text.splitlines()]


def _llvm_lines(module: ModuleOp, text: str, listing: _Listing) -> Iterator[Line]:
    names = {symbol: name for name, symbol in kernel_symbols(module).items()}
    owners: Owners = frozenset()
    for line in text.split("\n"):
        if line.startswith("define "):
            name = names.get(line.partition("(")[0].split()[-1])
            owners = frozenset(listing.launchers[name] if name else ())
        yield line, owners
        owners = frozenset() if line == "}" else owners


@dataclass
class Stages:
    listings: dict[str, list[Line]] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    calls: list[Event] = field(default_factory=list)
    """Of the stage `kernels`."""


def compile_stages(compiler: Compiler, variant: Variant) -> Stages:
    """A stage that cannot be reached shows its error."""
    stages = Stages()
    with pipeline.compiling():
        prepared, _ = compiler.specialize(variant)
        for stage in pipeline.STAGES[pipeline.STAGES.index(pipeline.stage_of(prepared)) :]:
            module = prepared.clone()
            steps = compiler.passes(pipeline.stage_of(module), stage)
            try:
                if compiler.run_passes(module, for_variant(steps, variant), compiler.checks_bounds):
                    raise InputError("it depends on a value that only a run can tell: give inputs")
                stages.listings[stage] = list((listing := _Listing(module)).lines())
                if stage == "kernels":  # the vector stage goes on from here
                    prepared, stages.calls = module, [*kernel_calls(module).values()]
                elif stage == "vector":
                    text = compiler.native().portable_translation(module).text
                    stages.listings["llvm"] = list(_llvm_lines(module, text, listing))
            except Error as error:
                stages.errors[stage] = str(error)
                stages.listings[stage] = _unowned(f"error: {error}")
    return stages
