"""Runs a model at each stage, and compares the results with those of its rules alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import DiagnosticException

from lowerline.compiler import Compiler, for_variant
from lowerline.dialects import signature
from lowerline.lowering import pipeline
from lowerline.lowering.passes.convert import ConvertToLinalg
from lowerline.support import dtypes
from lowerline.support.errors import Error
from lowerline.support.ports import Port, format_shape
from lowerline.tools.replay import PassCrash, PassRunner
from lowerline.variants import Variant, Variants

REFERENCE = "reference"
_DEPARTS = "departs"
_TOLERANCE = 1e-3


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
    """Those that were started."""
    outputs: list[Port] = field(default_factory=list)
    results: list[Any] = field(default_factory=list)
    failure: str = ""
    """Empty if all is well; equal for outcomes that fail in the same way."""
    detail: str = ""


@dataclass(frozen=True)
class Checker:
    run_passes: PassRunner
    given: Sequence[ModulePass]
    """They run ahead of the passes of every stage, but not for the reference."""
    optimize: bool
    cpu: str
    threads: int
    tolerance: float | None = None

    def check(self, case: Case) -> Iterator[Outcome]:
        """The reference and then each stage, up to the first that fails."""
        yield (reference := self.run(case, REFERENCE))
        if reference.failure:
            return
        for stage in pipeline.STAGES[pipeline.STAGES.index(pipeline.stage_of(case.module)) :]:
            yield (outcome := self._compared(self.run(case, stage), reference))
            if outcome.failure:
                return

    def again(self, case: Case, failed: Outcome) -> Outcome | None:
        """The outcome of another case, if it fails in the same way."""
        outcome = self.run(case, REFERENCE)
        if not outcome.failure and failed.stage != REFERENCE:
            outcome = self._compared(self.run(case, failed.stage), outcome)
        return (
            outcome if (outcome.stage, outcome.failure) == (failed.stage, failed.failure) else None
        )

    def culprit(self, case: Case, failed: Outcome) -> ModulePass | None:
        """The first pass after which the case fails so."""
        if failed.stage == REFERENCE:
            return None
        reference = self.run(case, REFERENCE)
        for count, step in enumerate(failed.passes, 1):
            outcome = self._compared(self.run(case, failed.stage, count), reference)
            if outcome.failure == failed.failure:
                return step
        return None

    def run(self, case: Case, stage: str, most_passes: int | None = None) -> Outcome:
        outcome = Outcome(stage)

        def prepare(module: ModuleOp, variant: Variant | None) -> str | None:
            def apply(steps: Sequence[ModulePass]) -> str | None:
                steps = steps[: None if most_passes is None else most_passes - len(outcome.passes)]
                outcome.passes += steps
                return self.run_passes(module, for_variant(steps, variant))

            outcome.passes, probe = [], None
            if stage != REFERENCE:
                probe = apply(self.given)
                start = pipeline.stage_of(module)
                if pipeline.STAGES.index(start) <= pipeline.STAGES.index(stage):
                    probe = apply(pipeline.passes(start, stage, self.optimize, self.cpu)) or probe
            if pipeline.stage_of(module) == "onnx":
                probe = self._apply_rules(module, variant)
            compiler.backend = "native" if pipeline.stage_of(module) == "vector" else "interp"
            return probe

        compiler = Compiler(case.module, "interp", self.threads, cpu=self.cpu, prepare=prepare)
        try:
            outcome.outputs, outcome.results, _ = Variants(compiler).run(case.ports, case.values)
        except PassCrash as crash:
            outcome.failure, outcome.detail = crash.kind, str(crash)
        except (Error, DiagnosticException) as error:
            outcome.failure = outcome.detail = str(error) or repr(error)
        except Exception as error:  # in the interpreter or the translation to LLVM
            outcome.failure, outcome.detail = type(error).__name__, f"internal error: {error!r}"
        return outcome

    def _apply_rules(self, module: ModuleOp, variant: Variant | None) -> str | None:
        """Other passes come in only if some op needs them to be lowered at all."""
        try:
            return self.run_passes(module, for_variant([ConvertToLinalg()], variant))
        except Error:
            steps = [*self.given, *pipeline.passes("onnx", "linalg", False)]
            return self.run_passes(module, for_variant(steps, variant))

    def _compared(self, outcome: Outcome, reference: Outcome) -> Outcome:
        if outcome.failure:
            return outcome
        largest = 0.0
        for port, ours, theirs in zip(reference.outputs, outcome.results, reference.results):
            error, problem = _difference(ours, theirs, self.tolerance)
            if problem:
                outcome.failure, outcome.detail = _DEPARTS, f'"{port.name}" {problem}'
                return outcome
            largest = max(largest, error)
        outcome.detail = f"agrees to {largest:.1g}" if largest else "agrees exactly"
        return outcome


def _difference(actual: Any, expected: Any, tolerance: float | None) -> tuple[float, str]:
    """The error relative to the largest expected magnitude, and what is wrong if it is too much."""
    if isinstance(actual, dict) and isinstance(expected, dict) and list(actual) == list(expected):
        actual, expected = np.array([*actual.values()]), np.array([*expected.values()])
    if isinstance(actual, list) and isinstance(expected, list):
        if len(actual) != len(expected):
            return 0, f"has {len(actual)} items, not {len(expected)}"
        each = [_difference(*pair, tolerance) for pair in zip(actual, expected)]
        return max(each, key=lambda found: (bool(found[1]), found[0]), default=(0, ""))
    if not isinstance(actual, np.ndarray) or not isinstance(expected, np.ndarray):
        return 0, "" if repr(actual) == repr(expected) else f"is {actual!r}, not {expected!r}"
    if actual.shape != expected.shape:
        return 0, f"has the shape {format_shape(actual.shape)}, not {format_shape(expected.shape)}"
    if actual.dtype != expected.dtype:
        return 0, f"has the type {actual.dtype}, not {expected.dtype}"
    errors = (actual != expected).astype(np.float64)
    is_float = dtypes.is_float(expected.dtype)
    if is_float and tolerance is None:
        tolerance = max(_TOLERANCE, 8 * float(dtypes.info(expected.dtype).eps))
    if tolerance and (is_float or dtypes.is_integer(expected.dtype)):
        a, e = actual.astype(np.float64), expected.astype(np.float64)
        with np.errstate(all="ignore"):
            gaps = abs(a - e) / (abs(e[np.isfinite(e)]).max(initial=0) or 1)
        same = (a == e) | (np.isnan(a) & np.isnan(e))
        errors = np.where(same, 0, np.where(np.isnan(gaps), np.inf, gaps))
    elif is_float:
        errors = errors * ~(np.isnan(actual) & np.isnan(expected))
    if not (wrong := int(np.sum(errors > (tolerance or 0)))):
        return float(np.max(errors, initial=0)), ""
    at = np.unravel_index(np.argmax(errors), expected.shape)
    worst = f"at {[int(i) for i in at]} it is {actual[at]!s}, not {expected[at]!s}"
    return float(np.max(errors)), f"departs in {wrong} of {expected.size} elements; {worst}"
