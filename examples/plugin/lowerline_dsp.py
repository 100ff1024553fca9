"""A lowerline plug-in: the `dsp` dialect, its rules, a rewrite, and a custom ONNX op."""

from dataclasses import dataclass
from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i64
from xdsl.ir import Dialect
from xdsl.irdl import irdl_op_definition
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import (
    PatternRewriter,
    PatternRewriteWalker,
    RewritePattern,
    op_type_rewrite_pattern,
)

from lowerline import Builder, Plugin, Tensor, register_op
from lowerline.dialects import source


@irdl_op_definition
class DelayOp(source.SourceOp):
    """Shifts a signal to the right along its last axis; silence comes in from the left."""

    name = "dsp.delay"
    INPUTS: ClassVar = "signal"
    OUTPUTS: ClassVar = "delayed"
    attr_samples = source.attribute("samples", source.INT)

    @property
    def samples(self) -> int:
        return self.keywords().get("samples", 1)


@irdl_op_definition
class FirOp(source.SourceOp):
    """A causal filter: each sample becomes a weighted sum of itself and those before it."""

    name = "dsp.fir"
    INPUTS: ClassVar = "signal taps"
    OUTPUTS: ClassVar = "filtered"


@register_op("delay", "dsp")
def delay(b: Builder, signal: Tensor, *, samples: int = 1) -> Tensor:
    b.check(samples >= 0, "cannot delay by {} samples", samples)
    return b.compute(signal.shape, lambda *i: signal.get([*i[:-1], i[-1] - samples]))


@register_op("fir", "dsp")
def fir(b: Builder, signal: Tensor, taps: Tensor) -> Tensor:
    (count,), outer = taps.shape, [0] * (signal.rank - 1)
    padded = b.pad(signal, [*outer, count], [*outer, 0])  # so that the sum is of two plain loads
    return b.compute(
        signal.shape,
        lambda *i: b.fold("add", [count], lambda k: padded[*i[:-1], i[-1] + count - k] * taps[k]),
    )


@register_op("Echo", "com.example")
def echo(b: Builder, x: Tensor, *, samples: int, gain: float = 0.5) -> Tensor:
    """An ONNX node needs no op class: a rule is all."""
    return x + gain * b.op("delay", x, domain="dsp", samples=samples)


class _MergeDelays(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: DelayOp, rewriter: PatternRewriter) -> None:
        first = op.inputs[0].owner
        if isinstance(first, DelayOp) and min(first.samples, op.samples) >= 0:
            merged = op.clone({op.inputs[0]: first.inputs[0]})
            merged.properties["samples"] = IntegerAttr(first.samples + op.samples, i64)
            rewriter.replace(op, merged)
            if first.outputs[0].first_use is None:
                rewriter.erase(first)


@dataclass(frozen=True)
class MergeDelays(ModulePass):
    """Make one delay of two in a row.

    dsp.delay(dsp.delay(%x) {samples = 1}) {samples = 2}   ->   dsp.delay(%x) {samples = 3}
    """

    name = "dsp-merge-delays"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        PatternRewriteWalker(_MergeDelays()).rewrite_module(op)


PLUGIN = Plugin(dialects=[Dialect("dsp", [DelayOp, FirOp])], passes={MergeDelays: "source"})
