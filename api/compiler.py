"""Compiles one variant of a model for one backend."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.passes import ModulePass

from lowerline.dialects import ll, signature
from lowerline.executables import Executable, direct_call
from lowerline.interp.functions import interpreter
from lowerline.lowering import pipeline
from lowerline.lowering.passes import admission
from lowerline.lowering.passes.convert import ANSWERS, GENERAL, PROBE, check_supported
from lowerline.lowering.rewriting import selection
from lowerline.lowering.rules import registry
from lowerline.native_backend import NativeBackend
from lowerline.support.attributes import from_attribute, to_attribute
from lowerline.support.errors import InputError
from lowerline.support.objects import Objects
from lowerline.support.stack import recursive
from lowerline.support.target import HOST
from lowerline.variants import Interface, Variant

_STAGES = {"interp": "linalg", "interp-loops": "loops", "native": "vector"}


@dataclass
class Compiler:
    module: ModuleOp
    """Ours to change."""
    backend: str
    threads: int
    optimize: bool = True
    cpu: str | None = None
    """By default the host, or for code that runs elsewhere, what the IR was scheduled for."""
    prepare: Callable[[ModuleOp], None] | None = None
    """Passes to run before those that the backend needs."""
    run_passes: Callable[[ModuleOp, Sequence[ModulePass]], None] = pipeline.run_passes
    checks_bounds: bool = False
    """Set in any case if the module comes with lowered ops."""

    def __post_init__(self) -> None:
        admission.admit(self.module)
        self.checks_bounds |= not admission.is_source(self.module)

    def interface(self, function_name: str | None, outputs: Sequence[str] | None) -> Interface:
        """Keep what the caller wants, and refuse it if it has unsupported ops."""
        function = selection.select_function(self.module, function_name)
        if outputs is not None:
            selection.select_outputs(function, outputs)
        selection.prune(function)
        self._check_supported()
        defaults = selection.defaults_of(function).items()
        metadata = self.module.attributes.get(signature.METADATA)
        return Interface(
            signature.inputs_of(function),
            signature.outputs_of(function),
            [signature.port_of(name, op.result.type) for name, op in defaults],
            from_attribute(metadata) if metadata else {},
        )

    def _check_supported(self) -> None:
        module, steps = self.module, pipeline.placed("source")
        if steps and pipeline.stage_of(module) == "onnx":  # they may lower ops that have no rule
            pipeline.run_passes(module := module.clone(), steps)
        check_supported(signature.entry_point(module), signature.opsets_of(module))

    @recursive
    def __call__(self, variant: Variant) -> Executable:
        with pipeline.compiling():
            module = self.module.clone()
            function = signature.entry_point(module)
            function.attributes.pop(PROBE, None)  # in a file, it would ask its question for ever
            if pipeline.stage_of(module) == "onnx":
                selection.set_inputs(function, variant.inputs)
                function.attributes[ANSWERS] = to_attribute(dict(variant.answers))
                if variant.general:
                    function.attributes[GENERAL] = UnitAttr()
            elif list(variant.inputs) != signature.inputs_of(function):
                raise InputError("the inputs of IR that is lowered already cannot change")
            if self.prepare:
                self.prepare(module)
            start, stage = pipeline.stage_of(module), _STAGES[self.backend]
            if start == "vector" and self.backend != "native":
                raise InputError("IR at the vector stage runs on the native backend only")
            if pipeline.STAGES.index(start) < pipeline.STAGES.index(stage):
                self.run_passes(module, self.passes(start, stage))
            with admission.blaming_ir(self.checks_bounds):
                return self._executable(module)

    def passes(self, start: str, to: str) -> list[ModulePass]:
        return pipeline.passes(start, to, self.optimize, self.cpu or HOST)

    def native(self) -> NativeBackend:
        return NativeBackend(self.cpu, self.threads, self.checks_bounds)

    def _executable(self, module: ModuleOp) -> Executable:
        function = signature.entry_point(module)
        outputs, probe = signature.outputs_of(function), function.attributes.get(PROBE)
        probe = from_attribute(probe) if probe else None
        if self.backend == "native":
            return self.native().executable(module, probe)
        if any(isinstance(op, ll.HostOp) for op in function.walk()):
            registry.load_rules()  # and with them, the host functions
        interpret = interpreter(function, checks=self.checks_bounds)

        def run(arguments: Sequence[np.ndarray], objects: Objects) -> list[np.ndarray]:
            return [np.array(x, order="C") for x in interpret(arguments, objects)]

        guarded = admission.blaming_ir()(run) if self.checks_bounds else run
        size = sum(op.value.data.nbytes for op in function.walk() if isinstance(op, ll.ConstantOp))
        return Executable(guarded, outputs, size, probe, direct=direct_call(guarded, outputs))
