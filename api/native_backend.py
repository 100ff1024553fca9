"""Takes a module at the vector stage to machine code."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from lowerline.dialects import signature
from lowerline.executables import Executable, native_executable
from lowerline.lowering import pipeline
from lowerline.lowering.cpu.bounds.insert import InsertBoundsChecks
from lowerline.lowering.passes import validation
from lowerline.native.emit.llvm import Translation, translate
from lowerline.native.generator import CodeGenerator, CodeStore
from lowerline.native.runtime.objects import compile_object
from lowerline.native.weights import Weights
from lowerline.support.attributes import from_attribute
from lowerline.support.target import HOST, Target, find_target, runnable_target


@dataclass
class NativeBackend:
    cpu: str | None
    threads: int
    checks_bounds: bool

    def instrument(self, module: ModuleOp) -> None:
        """Insert bounds checks. This comes last, so that no file can opt out of them."""
        if self.checks_bounds:
            pipeline.run_passes(module, [InsertBoundsChecks()], is_untrusted=True)

    def portable_translation(self, module: ModuleOp) -> Translation:
        """For a named CPU, without whatever else the host can do."""
        self.instrument(module := module.clone())
        with validation.reporting_malformed_ir(self.checks_bounds):
            return translate(module, self._named_target(module))

    def assembly(self, module: ModuleOp) -> str:
        text = self.portable_translation(module).text
        return compile_object(text, self._named_target(module).triple, is_binary=False).decode()

    def _named_target(self, module: ModuleOp) -> Target:
        name = self.cpu or from_attribute(module.attributes[signature.TARGET])
        return find_target(find_target(name).name)

    def generator(self, store: CodeStore | None, lenders: Sequence[Weights] = ()) -> CodeGenerator:
        target = runnable_target(self.cpu or HOST)
        return CodeGenerator(target, store, not self.checks_bounds, lenders)

    def executable(
        self, module: ModuleOp, generator: CodeGenerator, probe: str | None
    ) -> Executable:
        """This destroys the module."""
        self.instrument(module)
        outputs = signature.outputs_of(signature.entry_point(module))
        image = generator.finish(module, pipeline.collect)
        return native_executable(image, self.threads, outputs, probe)
