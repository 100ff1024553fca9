"""Compiles one variant of a model for one backend."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass

from lowerline import values
from lowerline.dialects import ll, signature
from lowerline.executables import Executable, direct_call
from lowerline.interp.execute import interpreter
from lowerline.lowering import pipeline
from lowerline.lowering.cpu.emit import EmitSchedules
from lowerline.lowering.cpu.tuned import parse_tuned
from lowerline.lowering.passes import streams, validation
from lowerline.lowering.passes.convert import ConvertToLinalg, check_supported
from lowerline.lowering.passes.probes import format_answer
from lowerline.lowering.passes.random_state import count_runs
from lowerline.lowering.rewriting import selection
from lowerline.native.generator import CodeGenerator, CodeStore
from lowerline.native.weights import Weights
from lowerline.native_backend import NativeBackend
from lowerline.support.attributes import from_attribute
from lowerline.support.errors import InputError, ModelError
from lowerline.support.objects import Objects
from lowerline.support.precision import FULL
from lowerline.support.stack import recursive
from lowerline.support.target import HOST
from lowerline.variants import Interface, Variant

RunPasses = Callable[[ModuleOp, Sequence[ModulePass], bool], str | None]
"""Like `pipeline.run_passes`."""


def for_variant(steps: Sequence[ModulePass], variant: Variant | None) -> list[ModulePass]:
    """With the options that make the conversion build this variant, or else its next probe."""
    if variant is None:
        return list(steps)
    answers = tuple(format_answer(*answer) for answer in variant.answers)
    options = {"equal_sizes": not variant.general, "probe": True, "answers": answers}
    return [
        replace(x, general=x.general or variant.general, **options)
        if isinstance(x, ConvertToLinalg)
        else x
        for x in steps
    ]


def first_contents(function: FuncOp) -> list[np.ndarray]:
    """Of its variables. They are copies, since the IR's may be mapped from a file."""
    copies = (np.array(x, order="C") for x in signature.variables_of(function))
    try:
        return [*map(values.checked, signature.variable_ports(function), copies)]
    except InputError as error:
        raise ModelError(f"{signature.VARIABLES} does not fit the signature: {error}") from error


@dataclass
class Compiler:
    module: ModuleOp
    """The compiler owns it, and compiles a copy for each variant."""
    backend: str
    threads: int
    optimize: bool = True
    cpu: str | None = None
    """By default the host, or for code that runs elsewhere, what the IR was scheduled for."""
    precision: str = FULL
    tuned: str = ""
    """The text of a file of schedules."""
    prepare: Callable[[ModuleOp, Variant | None], str | None] | None = None
    """Runs passes ahead of those that the backend needs, and gives the key of a probe, if any."""
    run_passes: RunPasses = pipeline.run_passes
    checks_bounds: bool = False
    """Set in any case if the module is untrusted."""
    keeps_ir: bool = False
    """Whether the vector code must stay in the module, for someone to read."""

    def __post_init__(self) -> None:
        validation.validate(self.module)
        if self.tuned:
            parse_tuned(self.tuned)  # a damaged file is an error on every backend
        self.checks_bounds |= validation.is_untrusted(self.module)
        if self.checks_bounds and not self.prepare:
            self.normalize(self.module)

    def normalize(self, module: ModuleOp) -> None:
        self.run_passes(
            module, pipeline.normalizing(module, self.checks_bounds), self.checks_bounds
        )

    def interface(self, function_name: str | None, outputs: Sequence[str] | None) -> Interface:
        """Prune the module to the chosen function and outputs, and refuse unsupported ops."""
        function = selection.select_function(self.module, function_name)
        updates = signature.updates_of(function)
        if outputs is not None:
            selection.select_outputs(function, [*outputs, *updates])
        selection.prune(function)
        count_runs(function)
        self._check_supported()
        defaults = selection.defaults_of(function).items()
        metadata = self.module.attributes.get(signature.METADATA)
        return Interface(
            signature.fed_inputs(function),  # the chosen outputs may need fewer
            signature.fetched_outputs(function)[: -len(updates) or None],
            [signature.port_of(name, op.result.type) for name, op in defaults],
            from_attribute(metadata) if metadata else {},
            updates,
            not self.checks_bounds,
            streams.switches_of(function),
            streams.scattered_of(function),
            signature.variable_ports(function),
            first_contents(function),
        )

    def _check_supported(self) -> None:
        module, steps = self.module, pipeline.placed("source")
        if steps and pipeline.stage_of(module) == "onnx":  # they may lower ops that have no rule
            pipeline.run_passes(module := module.clone(), steps, self.checks_bounds)
        check_supported(signature.entry_point(module), signature.opsets_of(module))

    @recursive
    def __call__(
        self, variant: Variant, store: CodeStore | None = None, lenders: Sequence[Weights] = ()
    ) -> Executable:
        """Native code reads from the `lenders` whatever constants they hold already."""
        with pipeline.compiling():
            module, probe = self.specialize(variant)
            return self.complete(module, variant, probe, store, lenders)

    def specialize(self, variant: Variant) -> tuple[ModuleOp, str | None]:
        """A copy of the module with the variant's inputs, and the key of a probe, if any."""
        module = self.module.clone()
        function = signature.entry_point(module)
        if pipeline.stage_of(module) == "onnx":
            selection.set_inputs(function, variant.inputs)
            selection.freeze_defaults(function)  # the variant feeds none of those that are left
            if variant.stream:
                streams.prepare_stream(function, variant.stream)
        elif list(variant.inputs) != signature.inputs_of(function):
            raise InputError("the inputs of IR that is lowered already cannot change")
        probe = None
        if self.prepare:
            probe = self.prepare(module, variant)
            self.normalize(module)
        return module, probe

    def complete(
        self,
        module: ModuleOp,
        variant: Variant,
        probe: str | None = None,
        store: CodeStore | None = None,
        lenders: Sequence[Weights] = (),
    ) -> Executable:
        """Compile a specialized module from whatever stage it has reached. This destroys it."""
        if pipeline.stage_of(module) == "vector" and self.backend != "native":
            raise InputError("IR at the vector stage runs on the native backend only")
        with self._generator(store, lenders) as generator:
            for steps in self._phases(module, generator):
                steps = for_variant(steps, variant)
                probe = self.run_passes(module, steps, self.checks_bounds) or probe
            with validation.reporting_malformed_ir(self.checks_bounds):
                return self._executable(module, generator, probe)

    def _phases(
        self, module: ModuleOp, generator: CodeGenerator | None
    ) -> Iterator[list[ModulePass]]:
        """The passes that the backend needs. Each list depends on what the one before has made."""

        def passes_to(stage: str) -> list[ModulePass]:
            start = pipeline.stage_of(module)
            is_due = pipeline.STAGES.index(start) < pipeline.STAGES.index(stage)
            return self.passes(start, stage) if is_due else []

        if generator is None:
            yield passes_to("linalg")
            yield pipeline.interpreter_passes(module, self.optimize)
            yield passes_to("loops") if self.backend == "interp-loops" else []
        elif steps := passes_to("vector"):
            is_needed = self.checks_bounds or self.keeps_ir
            if isinstance(last := steps[-1], EmitSchedules) and not is_needed:
                steps[-1] = last.into(generator)  # since no further pass needs the vector code
            yield steps

    def passes(self, start: str, to: str, *, named: bool = False) -> list[ModulePass]:
        return pipeline.passes(
            start,
            to,
            self.optimize,
            self.cpu or HOST,
            self.precision,
            named=named,
            tuned=self.tuned,
        )

    def native(self) -> NativeBackend:
        return NativeBackend(self.cpu, self.threads, self.checks_bounds)

    def _generator(
        self, store: CodeStore | None, lenders: Sequence[Weights]
    ) -> CodeGenerator | nullcontext[None]:
        return (
            self.native().generator(store, lenders) if self.backend == "native" else nullcontext()
        )

    def _executable(
        self, module: ModuleOp, generator: CodeGenerator | None, probe: str | None
    ) -> Executable:
        function = signature.entry_point(module)
        outputs = signature.outputs_of(function)
        if generator:
            return self.native().executable(module, generator, probe)
        interpret = interpreter(function, checks=self.checks_bounds)

        def run(arguments: Sequence[np.ndarray], objects: Objects) -> list[np.ndarray]:
            return [np.array(x, order="C") for x in interpret(arguments, objects)]

        guarded = validation.reporting_malformed_ir()(run) if self.checks_bounds else run
        size = sum(op.value.data.nbytes for op in function.walk() if isinstance(op, ll.ConstantOp))
        assumes = any(isinstance(op, ll.CheckOp) and op.assumption for op in function.walk())
        return Executable(
            guarded, outputs, size, probe, None, direct_call(guarded, outputs), assumes
        )
