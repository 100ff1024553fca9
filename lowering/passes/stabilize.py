"""Replaces formulas that lose their accuracy when they are computed node by node."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from lowerline.dialects import signature
from lowerline.lowering.rewriting.patterns import apply_patterns
from lowerline.lowering.rewriting.selection import prune
from lowerline.lowering.rules import registry

_INVOLVED = {(registry.ONNX, name) for name in ("Exp", "Log", "ReduceLogSumExp", "ReduceSum")}


def _producer(op: Operation, name: str) -> Operation | None:
    """The op that defines the first operand, if it has that name."""
    owner = op.operands[0].owner
    return owner if isinstance(owner, Operation) and owner.name == name else None


class _FuseLogSumExp(RewritePattern):
    """It matches by name, so that models of other formats do not load the onnx dialect."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        if op.name != "onnx.Log" or not (total := _producer(op, "onnx.ReduceSum")):
            return
        if not (exp := _producer(total, "onnx.Exp")):
            return
        from lowerline.dialects.onnx import ReduceLogSumExpOp

        fused = ReduceLogSumExpOp.create(
            operands=[exp.operands[0], *total.operands[1:]],
            result_types=op.result_types,
            properties=dict(total.properties),
            attributes=dict(op.attributes),
            location=total.location,  # only the sum can fail
        )
        rewriter.replace(op, fused)


@dataclass(frozen=True)
class Stabilize(ModulePass):
    """Compute a spelled-out log-sum-exp as one op, which neither overflows nor drops small terms.

    %y = onnx.Log(onnx.ReduceSum(onnx.Exp(%x), %axes))   ->   %y = onnx.ReduceLogSumExp(%x, %axes)
    """

    name = "stabilize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if any((domain, name) in _INVOLVED for domain, name, _ in registry.added_rules()):
            return  # a user's rule may give one of these ops another meaning
        for function in signature.public_functions(op):
            if apply_patterns(function, _FuseLogSumExp()):
                prune(function)
