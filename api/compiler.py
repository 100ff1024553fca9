"""Compiles one variant of a model for one backend."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import ModuleOp, UnitAttr

from lowerline.dialects import signature
from lowerline.interp.functions import interpret
from lowerline.interp.host import call_host
from lowerline.lowering import pipeline, registry, select
from lowerline.lowering.passes.convert import ANSWERS, GENERAL, PROBE, check_supported
from lowerline.native.llvm import translate
from lowerline.native.program import Image, Program, build
from lowerline.support.attributes import from_attribute, to_attribute
from lowerline.support.errors import InputError
from lowerline.support.objects import Objects
from lowerline.support.ports import Port
from lowerline.variants import Executable, Interface, Variant

_STAGES = {"interp": "linalg", "interp-loops": "loops", "native": "vector"}


@dataclass
class Compiler:
    module: ModuleOp
    """Ours to change."""
    backend: str
    threads: int
    optimize: bool = True
    prepare: Callable[[ModuleOp], None] | None = None
    """Passes to run before those that the backend needs."""

    def interface(self, function_name: str | None, outputs: Sequence[str] | None) -> Interface:
        """Keep what the caller wants, and refuse it if it has unsupported ops."""
        function = select.select_function(self.module, function_name)
        if outputs is not None:
            select.select_outputs(function, outputs)
        select.prune(function)
        check_supported(function, signature.opsets_of(self.module))
        defaults = select.defaults_of(function).items()
        metadata = self.module.attributes.get(signature.METADATA)
        return Interface(
            signature.inputs_of(function),
            signature.outputs_of(function),
            [signature.port_of(name, op.result.type) for name, op in defaults],
            from_attribute(metadata) if metadata else {},
        )

    def __call__(self, variant: Variant) -> Executable:
        with pipeline.compiling():
            module = self.module.clone()
            function = signature.entry_point(module)
            if pipeline.stage_of(module) == "onnx":
                select.set_inputs(function, variant.inputs)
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
                pipeline.run_passes(module, pipeline.passes(start, stage, self.optimize))
            return self._executable(module)

    def _executable(self, module: ModuleOp) -> Executable:
        function = signature.entry_point(module)
        registry.load_rules()  # and with them, the host functions
        probe = function.attributes.get(PROBE)
        outputs: list[Port] = signature.outputs_of(function)

        def run(arguments: Sequence[np.ndarray], objects: Objects) -> list[np.ndarray]:
            return [np.array(x, order="C") for x in interpret(function, arguments, objects)]

        if self.backend == "native":
            translation = translate(module)
            image = build(translation.text, translation.layout, translation.constants)
            return native_executable(
                image, self.threads, outputs, from_attribute(probe) if probe else None
            )
        return Executable(run, outputs, from_attribute(probe) if probe else None)


def native_executable(
    image: Image, threads: int, outputs: list[Port], probe: str | None
) -> Executable:
    program = Program(image, threads)

    def run(arguments: Sequence[np.ndarray], objects: Objects) -> list[np.ndarray]:
        contiguous = [np.asarray(x, order="C") for x in arguments]
        return program(contiguous, lambda call, arrays: call_host(call, objects, arrays))

    return Executable(run, outputs, probe)
