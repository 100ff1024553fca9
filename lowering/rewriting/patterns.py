"""Applies xDSL's rewrite patterns in a single sweep, and keeps locations."""

from xdsl.dialects.builtin import UnknownLoc
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint


class _SweepRewriter(PatternRewriter):
    """Few ops match, so the insertion point is only made when a pattern asks for it."""

    matched: Operation
    point: InsertPoint | None

    @property
    def insertion_point(self) -> InsertPoint:
        return self.point or InsertPoint.before(self.matched)

    @insertion_point.setter
    def insertion_point(self, point: InsertPoint) -> None:  # pyright: ignore[reportIncompatibleVariableOverride]
        self.point = point

    def handle_operation_insertion(self, op: Operation) -> None:
        for new in op.walk():
            if isinstance(new.location, UnknownLoc):
                new.location = self.matched.location


def apply_patterns(root: Operation, *patterns: RewritePattern) -> bool:
    """Offer each op inside `root` to the patterns until one rewrites it. Tell whether any did.

    Producers come before their users, so a pattern sees rewritten operands. New ops are not
    visited, and take the location of the matched op unless they have one. Without the worklist
    and the fixed point of xDSL's `PatternRewriteWalker`, this is several times as fast.
    """
    ops, changed = [op for region in root.regions for op in region.walk()], False
    if not ops:
        return False
    rewriter = _SweepRewriter(ops[0])
    for op in ops:
        if op.parent is None:  # a pattern has erased it
            continue
        rewriter.matched, rewriter.point, rewriter.has_done_action = op, None, False
        for pattern in patterns:
            pattern.match_and_rewrite(op, rewriter)
            if rewriter.has_done_action:
                changed = True
                break
    return changed
