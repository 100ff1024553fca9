"""Takes a module at the vector stage to machine code."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from lowerline.dialects import signature
from lowerline.executables import Executable, native_executable
from lowerline.lowering import pipeline
from lowerline.lowering.passes import validation
from lowerline.native.emit.checked_main import CheckedMain
from lowerline.native.emit.llvm import Main, Translation, translate
from lowerline.native.runtime.program import build
from lowerline.support.attributes import from_attribute
from lowerline.support.target import HOST, Target, find_target, runnable_target


@dataclass
class NativeBackend:
    cpu: str | None
    threads: int
    checks_bounds: bool

    def translate(self, module: ModuleOp, target: Target) -> Translation:
        with validation.reporting_malformed_ir(self.checks_bounds):
            return translate(module, target, CheckedMain if self.checks_bounds else Main)

    def portable_translation(self, module: ModuleOp) -> Translation:
        """For a named CPU, without whatever else the host can do."""
        name = self.cpu or from_attribute(module.attributes[signature.TARGET])
        return self.translate(module, find_target(find_target(name).name))

    def executable(self, module: ModuleOp, probe: str | None) -> Executable:
        """It uses the module up."""
        function = signature.entry_point(module)
        outputs = signature.outputs_of(function)
        translation = self.translate(module, runnable_target(self.cpu or HOST))
        function.body.detach_block(0)  # so that each packed weight goes once it is copied
        pipeline.collect(translation.layout.weights)
        image = build(translation.text, translation.layout, translation.constants)
        return native_executable(image, self.threads, outputs, probe)
