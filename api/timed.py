"""A compiler whose code reads the clock around each kernel."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile

import numpy as np
from xdsl.dialects.builtin import ArrayAttr, ModuleOp, SymbolRefAttr
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from lowerline.compiler import Compiler
from lowerline.dialects import ll, signature
from lowerline.dialects.schedule import Schedule, ScheduleAttr, schedule_of
from lowerline.executables import Executable
from lowerline.interp.execute import interpreter
from lowerline.lowering import pipeline
from lowerline.lowering.cpu.emit import EmitSchedules
from lowerline.lowering.cpu.kernels.modules import kernels_in
from lowerline.lowering.cpu.timers import InsertTimers, launches_of
from lowerline.lowering.passes import validation
from lowerline.native.generator import CodeGenerator
from lowerline.native_backend import NativeBackend
from lowerline.support.locations import metadata_of, origins, with_metadata
from lowerline.support.objects import Objects
from lowerline.timings import RECORDED, Event, TimedRun, clock


def kernel_calls(module: ModuleOp) -> dict[CallOp, Event]:
    """At the stage `kernels`: what a run would report of each call, but for the times."""
    schedules = {
        name: [*filter(None, map(schedule_of, kernel.walk()))]
        for name, kernel in kernels_in(module).items()
    }
    calls = ((op, op.callee.string_value()) for op in module.walk() if isinstance(op, CallOp))
    return {
        op: Event(origins(op) or [(name, ll.LaunchOp.name)], 0, 0, name, schedules[name])
        for op, name in calls
        if name in schedules
    }


def _note_kernels(module: ModuleOp) -> None:
    """In the location of each call, which its launches inherit. What they launch does not tell:
    a kernel may become several functions, and several kernels may share one."""
    for op, event in kernel_calls(module).items():
        notes = SymbolRefAttr(event.kernel), *map(ScheduleAttr, event.schedules)
        op.location = with_metadata(op.location, ArrayAttr(notes))


def _noted_kernel(op: Operation) -> tuple[str, list[Schedule]]:
    match metadata_of(op.location):
        case ArrayAttr(data=(SymbolRefAttr() as kernel, *rest)):
            return kernel.string_value(), [x.data for x in rest if isinstance(x, ScheduleAttr)]
        case _:
            return "", []


def _events(timed: Iterable[tuple[Operation, int, int]], zero: int) -> list[Event]:
    """The interpreter runs a kernel as several ops, which follow each other without a gap."""
    events: list[Event] = []
    for op, start, end in timed:
        kernel, schedules = _noted_kernel(op)
        function = op.kernel_name if isinstance(op, ll.LaunchOp) else ""
        nodes = origins(op) or [(kernel or function, op.name)]
        if events and events[-1].nodes == nodes and events[-1].end == start - zero:
            start = events.pop().start + zero
        events.append(Event(nodes, start - zero, end - zero, kernel, schedules))
    return events


def _record(timed: Iterable[tuple[Operation, int, int]], start: int, end: int) -> None:
    if (runs := RECORDED.get()) is not None:
        runs.append(TimedRun(start, end - start, _events(timed, start)))


class _TimedBackend(NativeBackend):
    def instrument(self, module: ModuleOp) -> None:
        super().instrument(module)
        pipeline.run_passes(module, [InsertTimers()], self.checks_bounds)


class TimedCompiler(Compiler):
    """Its executables report each run to `timings.recording`."""

    def native(self) -> NativeBackend:
        return _TimedBackend(self.cpu, self.threads, self.checks_bounds)

    def _phases(
        self, module: ModuleOp, generator: CodeGenerator | None
    ) -> Iterator[list[ModulePass]]:
        for steps in super()._phases(module, generator):
            yield (earlier := [*takewhile(lambda x: not isinstance(x, EmitSchedules), steps)])
            _note_kernels(module)
            yield steps[len(earlier) :]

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
        start, (*results, timers), end = clock(), plain.run(arguments, objects), clock()
        _record(((launches[k], *times) for k, *times in timers.tolist()), start, end)
        return results

    def _interpret(
        self, function: FuncOp, arguments: Sequence[np.ndarray], objects: Objects
    ) -> list[np.ndarray]:
        ops, times = [], [clock()]

        def watch(op: Operation) -> None:
            ops.append(op)
            times.append(clock())

        with validation.reporting_malformed_ir(self.checks_bounds):
            results = interpreter(function, watch, self.checks_bounds)(arguments, objects)
        end = clock()
        _record((x for x in zip(ops, times, times[1:]) if _does_work(x[0])), times[0], end)
        return [np.array(x, order="C") for x in results]


def _does_work(op: Operation) -> bool:
    """Sizes and constants have the location of whichever node needed them first."""
    return not op.name.startswith(("arith.", "ll.constant", "tensor.dim", "memref.d"))
