"""The stages, and the passes that lead from each to the next."""

import gc
import os
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from xdsl.context import Context
from xdsl.dialects.builtin import MemRefType, ModuleOp
from xdsl.passes import ModulePass

from lowerline.dialects import ll
from lowerline.dialects.fused import FusedOp
from lowerline.dialects.signature import LOWERED, STAGE, TARGET, public_functions
from lowerline.lowering.cpu.bounds.insert import InsertBoundsChecks
from lowerline.lowering.cpu.choose import ChooseSchedules
from lowerline.lowering.cpu.emit import EmitSchedules
from lowerline.lowering.cpu.layouts import AssignLayouts
from lowerline.lowering.cpu.outline import OutlineKernels
from lowerline.lowering.cpu.rounding import RoundProducts
from lowerline.lowering.cpu.timers import InsertTimers
from lowerline.lowering.expr.nodes import forget
from lowerline.lowering.passes import validation
from lowerline.lowering.passes.bufferize import Bufferize
from lowerline.lowering.passes.convert import ConvertToLinalg
from lowerline.lowering.passes.fuse import Fuse
from lowerline.lowering.passes.infer_types import InferTypes
from lowerline.lowering.passes.legalize import LegalizeToOnnx
from lowerline.lowering.passes.loops import Fold, LinalgToLoops
from lowerline.lowering.passes.random_state import count_runs
from lowerline.lowering.passes.stabilize import Stabilize
from lowerline.lowering.passes.upstream import ExportUpstream, NameOps
from lowerline.lowering.rewriting import selection
from lowerline.support import plugins
from lowerline.support.errors import TOO_DEEP, InputError, ModelError, brief_diagnostics
from lowerline.support.files import schedules_text
from lowerline.support.forks import compile_lock
from lowerline.support.precision import FAST, FULL, check_precision
from lowerline.support.progress import Progress
from lowerline.support.stack import recursive
from lowerline.support.target import HOST, find_target

STAGES = ("onnx", "linalg", "loops", "kernels", "vector")
PASSES: list[type[ModulePass]] = [
    validation.Normalize,
    LegalizeToOnnx,
    InferTypes,
    Stabilize,
    ConvertToLinalg,
    Fold,
    Fuse,
    AssignLayouts,
    RoundProducts,
    Bufferize,
    LinalgToLoops,
    OutlineKernels,
    ChooseSchedules,
    EmitSchedules,
    InsertBoundsChecks,
    InsertTimers,
    NameOps,
    ExportUpstream,
]

_MOST_GARBAGE = 200 << 20


def stage_of(module: ModuleOp) -> str:
    if TARGET in module.attributes:
        return "kernels" if STAGE in module.attributes else "vector"
    for function in public_functions(module)[:1]:
        types = (*function.function_type.inputs, *function.function_type.outputs)
        if any(isinstance(type, MemRefType) for type in types):
            return "loops"
        if LOWERED in function.attributes:
            return "linalg"
    return "onnx"


def placed(place: str) -> list[ModulePass]:
    """The passes that plug-ins have put at a place."""
    return [added() for added, where in plugins.placed_passes() if where == place]


def for_cpu(steps: Sequence[ModulePass], cpu: str) -> list[ModulePass]:
    """With that target for each pass that takes one, and has not been given another."""
    return [replace(x, target=cpu) if getattr(x, "target", None) == HOST else x for x in steps]


def normalizing(module: ModuleOp, is_untrusted: bool) -> list[ModulePass]:
    """What comes before any other pass. It may change the stage, from tensors to memrefs."""
    return [validation.Normalize()] if is_untrusted or validation.has_foreign_ops(module) else []


def passes(
    start: str,
    to: str,
    optimize: bool = True,
    cpu: str = HOST,
    precision: str = FULL,
    *,
    named: bool = False,
    tuned: str = "",
) -> list[ModulePass]:
    """What takes a module from one stage to another. People read the linalg stage with `named` ops;
    a backend would only have to take those apart again."""
    steps = placed("source") if start == "onnx" else []
    own = _own_passes(start, to, optimize, precision, tuned)
    if named and to == "linalg":
        own = [Fuse(views=False) if isinstance(x, Fuse) else x for x in own] + [NameOps()]
    if start == "onnx" != to and any(map(placed, _places(typing := _own_passes(start, start)))):
        own = typing + own  # it runs every rule once more, so only for a plug-in's sake
    for step in own:
        steps += [*placed(f"before {step.name}"), step, *placed(f"after {step.name}")]
    return for_cpu(steps, cpu)


def _places(steps: Sequence[ModulePass]) -> list[str]:
    return [f"{side} {step.name}" for step in steps for side in ("before", "after")]


def places() -> list[str]:
    """Where a plug-in's pass can go: the places that the way to some stage leads through."""
    steps = [step for stage in STAGES for step in _own_passes("onnx", stage)]
    return ["source", *dict.fromkeys(_places(steps))]


def _own_passes(
    start: str, to: str, optimize: bool = True, precision: str = FULL, tuned: str = ""
) -> list[ModulePass]:
    if to not in STAGES:
        raise InputError(f'there is no stage "{to}"; the stages are: {", ".join(STAGES)}')
    if STAGES.index(to) < STAGES.index(start):
        raise InputError(f"the IR is at the {start} stage already, which comes after {to}")
    if to == "onnx":
        return [LegalizeToOnnx(), InferTypes()]
    steps: list[ModulePass] = []
    is_native = to in ("kernels", "vector")
    if start == "onnx":
        steps += [Stabilize(), ConvertToLinalg()] if optimize else [ConvertToLinalg()]
    if start in ("onnx", "linalg"):
        if optimize and is_native:
            steps += [Fuse(reductions=True), AssignLayouts()]
            steps += [RoundProducts()] if precision == FAST else []
        elif optimize and start == "onnx":
            steps += [Fuse()]
        if to != "linalg":  # at run time, native code's allocator does the reusing
            steps += [Bufferize(reuse=optimize and to == "loops")]
    if to == "loops":
        steps += [LinalgToLoops()]
    if is_native and start != "vector":
        steps += [OutlineKernels()] if start != "kernels" else []
        steps += [ChooseSchedules(optimize, precision, tuned)]
        steps += [EmitSchedules()] if to == "vector" else []
    return steps


def interpreter_passes(module: ModuleOp, optimize: bool) -> list[ModulePass]:
    """What the interpreters need first: they run the expansions of kernels and of fused ops, and
    would decode narrow weights anew in each run."""
    stage, ops = stage_of(module), [op for x in public_functions(module) for op in x.walk()]
    is_fused = any(isinstance(op, FusedOp) for op in ops)
    if stage != "linalg":
        return [LinalgToLoops()] if is_fused or stage == "kernels" else []
    weights = (op.value.data for op in ops if isinstance(op, ll.ConstantOp))
    is_narrow = optimize and any(x.itemsize < 4 and x.ndim > 1 for x in weights)
    return [Fold()] if is_fused or is_narrow else []


@contextmanager
def compiling() -> Generator[None]:
    """One compile at a time, since expressions are interned in one table."""
    with compile_lock():
        try:
            yield
        except RecursionError as error:
            raise ModelError(TOO_DEEP) from error
        finally:
            forget()


def collect(size: int) -> None:
    """Free the weights that dead IR holds, if they take enough bytes to be worth a collection."""
    if size > _MOST_GARBAGE:
        forget()
        gc.collect()


@brief_diagnostics()
@recursive
def run_pass(
    step: ModulePass, context: Context, module: ModuleOp, is_untrusted: bool
) -> str | None:
    """If the pass has turned the model into a probe, give its key."""
    with validation.reporting_malformed_ir(is_untrusted and type(step) in PASSES):
        is_conversion = isinstance(step, ConvertToLinalg)
        probe = step.convert(module) if is_conversion else step.apply(context, module)
    forget()  # or the caches would keep the IR of every pass alive, for the collector to go over
    return probe


def run_passes(
    module: ModuleOp, steps: Sequence[ModulePass], is_untrusted: bool = False
) -> str | None:
    probe = None
    with compiling(), Progress() as progress:
        for step in steps:
            progress.step(step.name)
            probe = run_pass(step, Context(), module, is_untrusted) or probe
    return probe


@recursive
def lower(
    module: ModuleOp,
    to: str = "loops",
    *,
    optimize: bool = True,
    cpu: str = HOST,
    precision: str = FULL,
    schedules: str | os.PathLike[str] | None = None,
) -> ModuleOp:
    """A copy of the module at a later stage: onnx, linalg, loops, kernels or vector."""
    if to in ("linalg", "loops"):  # for a caller who goes on with xDSL's passes
        import lowerline.support.xdsl_fixes.branches
        import lowerline.support.xdsl_fixes.parallel
        import lowerline.support.xdsl_fixes.tiling  # noqa: F401
    validation.validate(module)
    find_target(cpu)  # a wrong name is an error at any stage
    check_precision(precision)
    lowered, is_untrusted = module.clone(), validation.is_untrusted(module)
    run_passes(lowered, [validation.Normalize()] * is_untrusted, is_untrusted)
    for function in public_functions(lowered) if stage_of(lowered) == "onnx" else ():
        selection.prune(function)
        count_runs(function)
    tuned = schedules_text(schedules)
    steps = passes(stage_of(lowered), to, optimize, cpu, precision, named=True, tuned=tuned)
    run_passes(lowered, steps, is_untrusted)
    return lowered
