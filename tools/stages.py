"""Runs a model at each stage, and compares the results with those of its rules alone."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import DiagnosticException

from lowerline.compiler import Compiler, for_variant
from lowerline.dialects import signature
from lowerline.dialects.source import SourceOp
from lowerline.executables import Executable
from lowerline.interp.reference import OutOfSteps, op_by_op
from lowerline.interp.registry import definition_of
from lowerline.lowering import pipeline
from lowerline.lowering.passes.convert import ConvertToLinalg
from lowerline.lowering.passes.validation import is_untrusted
from lowerline.lowering.rewriting import selection
from lowerline.support.errors import Error
from lowerline.support.files import schedules_text
from lowerline.support.objects import Objects
from lowerline.support.ports import Port
from lowerline.support.precision import FULL
from lowerline.tools.compare import difference
from lowerline.tools.replay import PassCrash, PassRunner, format_pipeline
from lowerline.values import unflatten
from lowerline.variants import Variant, Variants

REFERENCE = "reference"
_DEPARTS = "departs"


@dataclass(frozen=True)
class Case:
    """A model with one function, and a value for each of its inputs."""

    module: ModuleOp
    values: Sequence[Any]

    @property
    def ports(self) -> list[Port]:
        return signature.inputs_of(signature.entry_point(self.module))


@dataclass
class Outcome:
    stage: str
    passes: list[ModulePass] = field(default_factory=list)
    """The passes that were started."""
    outputs: list[Port] = field(default_factory=list)
    results: list[Any] = field(default_factory=list)
    arguments: dict[str, Any] = field(default_factory=dict)
    """What the inputs hold after a plain run. Other stages give those that change as results."""
    failure: str = ""
    """Empty if all is well; equal for outcomes that fail in the same way."""
    detail: str = ""
    """How it fails or agrees; for a reference that does not fail, how it ran."""


@dataclass(frozen=True)
class Checker:
    """The *reference* is the model lowered by its rules alone, on xDSL's plain interpreter.

    If that would take too long, it runs on whole arrays.
    """

    run_passes: PassRunner
    given: Sequence[ModulePass]
    """The passes of `-p`. They run ahead of those of every stage, but not for the reference."""
    optimize: bool
    cpu: str
    threads: int
    tolerance: float | None = None
    precision: str = FULL
    schedules: str | None = None
    max_steps: int = 500_000
    """How many ops the reference may run one by one. This many take a few seconds."""

    def check(self, case: Case) -> Iterator[Outcome]:
        """The reference and then each stage, up to the first that fails."""
        yield (reference := self.run(case, REFERENCE))
        if reference.failure:
            return
        for stage in pipeline.STAGES[pipeline.STAGES.index(pipeline.stage_of(case.module)) :]:
            yield (outcome := self._compared(self.run(case, stage), reference))
            if outcome.failure:
                return

    def reproduce(self, case: Case, failed: Outcome) -> Outcome | None:
        """The outcome of another case, if it fails in the same way."""
        outcome = self.run(case, REFERENCE)
        if not outcome.failure and failed.stage != REFERENCE:
            outcome = self._compared(self.run(case, failed.stage), outcome)
        return (
            outcome if (outcome.stage, outcome.failure) == (failed.stage, failed.failure) else None
        )

    def for_search(self, case: Case, failed: Outcome) -> "Checker":
        """One whose reference runs on whole arrays, if that shows the same failure."""
        quick = replace(self, max_steps=0)
        return quick if quick.reproduce(case, failed) else self

    def culprit(self, case: Case, failed: Outcome) -> str | None:
        """The first step after which the case fails in the same way."""
        if failed.stage == REFERENCE:
            return None
        reference = self.run(case, REFERENCE)

        def fails(outcome: Outcome) -> bool:
            return self._compared(outcome, reference).failure == failed.failure

        if fails(self.run(case, failed.stage, 0)):
            with suppress(OutOfSteps):
                if is_untrusted(case.module) and fails(self._op_by_op(case, normalizes=True)):
                    return "with the pass normalize"
                return "before any pass, but not op by op"
            return None
        for count, step in enumerate(failed.passes, 1):
            if fails(self.run(case, failed.stage, count)):
                return f"with the pass {format_pipeline([step])}"
        return None

    def run(self, case: Case, stage: str, max_passes: int | None = None) -> Outcome:
        outcome = Outcome(stage)
        if stage == REFERENCE:
            with suppress(OutOfSteps):
                return self._op_by_op(case)
            outcome.detail = f"on whole arrays, since it takes over {self.max_steps:,} ops"

        def prepare(module: ModuleOp, variant: Variant | None) -> str | None:
            def apply(steps: Sequence[ModulePass]) -> str | None:
                steps = steps[: None if max_passes is None else max_passes - len(outcome.passes)]
                outcome.passes += steps
                return self.run_passes(module, for_variant(steps, variant))

            outcome.passes, probe = [], None
            if stage == REFERENCE or not self.given:
                compiler.normalize(module)
            if stage != REFERENCE:
                probe = apply(self.given)
                compiler.normalize(module)
                start = pipeline.stage_of(module)
                if pipeline.STAGES.index(start) <= pipeline.STAGES.index(stage):
                    probe = apply(compiler.passes(start, stage)) or probe
            if pipeline.stage_of(module) == "onnx":
                probe = self._apply_rules(module, variant)
            compiler.backend = "native" if pipeline.stage_of(module) == "vector" else "interp"
            return probe

        options = self.optimize, self.cpu, self.precision, schedules_text(self.schedules)
        compiler = Compiler(case.module, "interp", self.threads, *options, prepare)
        return _completed(outcome, case, compiler)

    def _op_by_op(self, case: Case, normalizes: bool = False) -> Outcome:
        """A program with no source ops runs as it is, so that `normalize` is checked too."""
        if not self.max_steps:
            raise OutOfSteps
        outcome = Outcome(REFERENCE, detail="op by op, on xDSL's interpreter")

        def compile(variant: Variant) -> Executable:
            with pipeline.compiling():
                function, probe = signature.entry_point(module := case.module.clone()), None
                if normalizes or not _runs_as_it_is(module):
                    steps = pipeline.normalizing(module, is_untrusted(module))
                    self.run_passes(module, steps, is_untrusted(module))
                    if pipeline.stage_of(module) == "onnx":
                        selection.set_inputs(function, variant.inputs)
                        probe = self._apply_rules(module, variant)

            def run(arguments: Sequence[np.ndarray], objects: Objects) -> list[np.ndarray]:
                copies = [x.copy() for x in arguments]
                if not any(port.containers for port in variant.inputs):
                    for port, x in zip(variant.inputs, copies):
                        outcome.arguments[port.name] = unflatten(port, iter([x]), objects)
                return op_by_op(function, self.max_steps)(copies, objects)

            return Executable(run, signature.outputs_of(function), 0, probe)

        return _completed(outcome, case, compile)

    def _apply_rules(self, module: ModuleOp, variant: Variant | None) -> str | None:
        """Lower by the rules alone. Further passes run only if some op has no rule."""
        try:
            return self.run_passes(module, for_variant([ConvertToLinalg()], variant))
        except Error:
            steps = [*self.given, *pipeline.passes("onnx", "linalg", False)]
            return self.run_passes(module, for_variant(steps, variant))

    def _compared(self, outcome: Outcome, reference: Outcome) -> Outcome:
        if outcome.failure:
            return outcome
        largest = 0.0
        updated = outcome.outputs[len(reference.results) :]
        expected = [*reference.results, *(reference.arguments.get(x.name) for x in updated)]
        for port, ours, theirs in zip([*reference.outputs, *updated], outcome.results, expected):
            error, problem = difference(ours, theirs, self.tolerance)
            if problem:
                outcome.failure, outcome.detail = _DEPARTS, f'"{port.name}" {problem}'
                return outcome
            largest = max(largest, error)
        outcome.detail = f"agrees to {largest:.1g}" if largest else "agrees exactly"
        return outcome


def _runs_as_it_is(module: ModuleOp) -> bool:
    """Source ops would run their rules on whole arrays, and a plug-in's may need its passes."""
    functions = (op for op in module.ops if isinstance(op, FuncOp))
    classes = {type(op) for function in functions for op in function.body.walk()}
    return all(not issubclass(x, SourceOp) and definition_of(x) for x in classes)


def _completed(outcome: Outcome, case: Case, compiler: Callable[[Variant], Executable]) -> Outcome:
    try:
        outcome.outputs, outcome.results, _ = Variants(compiler).run(case.ports, case.values)
    except PassCrash as crash:
        outcome.failure, outcome.detail = crash.kind, str(crash)
    except (Error, DiagnosticException) as error:
        outcome.failure = outcome.detail = str(error) or repr(error)
    except Exception as error:  # in the interpreter or the translation to LLVM
        outcome.failure, outcome.detail = type(error).__name__, f"internal error: {error!r}"
    return outcome
