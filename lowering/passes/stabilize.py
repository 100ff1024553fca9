"""Replaces formulas that lose their accuracy when they are computed node by node."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from lowerline.dialects import signature
from lowerline.dialects.onnx import ExpOp, LogOp, ReduceLogSumExpOp, ReduceSumOp
from lowerline.lowering.rewriting.selection import prune
from lowerline.lowering.rules import registry

_INVOLVED = {(registry.ONNX, name) for name in ("Exp", "Log", "ReduceLogSumExp", "ReduceSum")}


def _log_sum_exp(log: LogOp) -> Operation | None:
    if not isinstance(total := log.operands[0].owner, ReduceSumOp):
        return None
    if not isinstance(exp := total.operands[0].owner, ExpOp):
        return None
    return ReduceLogSumExpOp.create(
        operands=[exp.operands[0], *total.operands[1:]],
        result_types=log.result_types,
        properties=dict(total.properties),
        attributes=dict(log.attributes),
        location=total.location,  # only the sum can fail
    )


@dataclass(frozen=True)
class Stabilize(ModulePass):
    """Compute a spelled-out log-sum-exp as one op, which neither overflows nor drops small terms.

    %y = onnx.Log(onnx.ReduceSum(onnx.Exp(%x), %axes))   ->   %y = onnx.ReduceLogSumExp(%x, %axes)
    """

    name = "stabilize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if any((domain, name) in _INVOLVED for domain, name, _ in registry.added_rules()):
            return
        for function in signature.public_functions(op):
            logs = [inner for inner in function.walk() if isinstance(inner, LogOp)]
            for log in logs:
                if stable := _log_sum_exp(log):
                    Rewriter.replace_op(log, stable)
            if logs:
                prune(function)
