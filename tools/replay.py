"""Runs passes so that a crash in one leaves its input behind, with a command that replays it."""

import shlex
import tempfile
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import DiagnosticException

from lowerline.lowering import pipeline
from lowerline.support.errors import Error, shortened
from lowerline.support.progress import Progress
from lowerline.support.xdsl_fixes.printer import module_text
from lowerline.support.xdsl_fixes.verifiers import verify
from lowerline.tools.pass_log import PassLog


class PassCrash(Exception):
    """A pass raised what no model should be able to cause."""

    def __init__(self, step: ModulePass, cause: Exception) -> None:
        super().__init__(f"the pass {step.name} crashed: {shortened(repr(cause), 300)}")
        self.kind = f"{step.name} {type(cause).__name__}"


def saved_text(module: ModuleOp) -> str:
    """With weights and node names, so that it reads back."""
    with pipeline.compiling():
        return module_text(module, print_debuginfo=True) + "\n"


def format_pipeline(steps: Sequence[ModulePass]) -> str:
    """As `-p` takes them."""
    return ",".join(str(step.pipeline_pass_spec()) for step in steps)


@dataclass(frozen=True)
class PassRunner:
    ctx: Context
    flags: Sequence[str] = ()
    """The flags that load the same plug-ins, for the command that replays a crash."""
    saves: bool = True
    """Off while a contributor looks for a fault: then no crash counts as malformed IR either."""
    is_from_file: bool = True
    """A model that came through a pipe may be confidential, so it is never saved."""
    log: PassLog | None = None

    def __call__(
        self,
        module: ModuleOp,
        steps: Sequence[ModulePass],
        is_untrusted: bool = False,
        verifies: bool = False,
    ) -> str | None:
        """Like `pipeline.run_passes`. `verifies` the module after each pass."""
        if not steps:
            return None
        probe, is_untrusted = None, is_untrusted and self.saves
        with pipeline.compiling(), Progress() as progress:
            original = module.clone() if self.saves and self.is_from_file else None
            for done, step in enumerate(steps):
                progress.step(step.name)
                try:
                    with self.log.running(step, module) if self.log else nullcontext():
                        probe = pipeline.run_pass(step, self.ctx, module, is_untrusted) or probe
                except (Error, DiagnosticException, MemoryError, OSError, RecursionError):
                    raise
                except Exception as error:
                    crash = PassCrash(step, error)
                    if original is not None:
                        crash.args = (f"{crash}{self._save(original, steps[:done], step)}",)
                    raise crash from error
                if verifies:
                    verify(module)
        return probe

    def _save(self, module: ModuleOp, earlier: Sequence[ModulePass], step: ModulePass) -> str:
        """The pass has left its input half changed, so make it again from the first one's."""
        for each in earlier:
            each.apply(self.ctx, module)
        with tempfile.NamedTemporaryFile(
            "w", encoding="utf-8", prefix="lowerline-crash-", suffix=".mlir", delete=False
        ) as file:
            file.write(saved_text(module))
        command = ["opt-tool", file.name, *self.flags, "-p", format_pipeline([step]), "--traceback"]
        return f"\n  note: its input is saved; to replay: {shlex.join(command)}"
