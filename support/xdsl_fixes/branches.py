"""Mends `convert-scf-to-cf`, which puts branches into regions that must have a single block."""

from typing import Any

from xdsl.dialects import func, scf
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.transforms.convert_scf_to_cf import ForLowering, IfLowering, SwitchLowering

_TAKE_BRANCHES = (func.FuncOp, scf.ExecuteRegionOp)


def _restrict(pattern: Any) -> None:
    """What is in an op that xDSL does not lower, such as an `scf.while`, stays as it is."""
    anywhere = pattern.match_and_rewrite

    def match_and_rewrite(self: Any, op: Operation, rewriter: PatternRewriter, /) -> None:
        if isinstance(op.parent_op(), _TAKE_BRANCHES):
            anywhere(self, op, rewriter)

    pattern.match_and_rewrite = match_and_rewrite


for _pattern in (ForLowering, IfLowering, SwitchLowering):
    _restrict(_pattern)
