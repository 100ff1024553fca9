"""`apply_patterns` runs xDSL's patterns in one sweep."""

from xdsl.dialects import arith
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from lowerline.dialects.context import new_context
from lowerline.dialects.text import parse_module
from lowerline.lowering.rewriting.patterns import apply_patterns
from lowerline.support.locations import node_location, origins


def module():
    parsed = parse_module(
        """func.func @f(%x: f32) -> f32 {
            %a = arith.subf %x, %x : f32
            %b = arith.negf %a : f32
            %c = arith.subf %b, %x : f32
            func.return %c : f32
        }""",
        new_context(),
    )
    for op, name in zip(body(parsed), "abc"):
        op.location = node_location(name, "Node")
    return parsed


def body(module):
    return list(module.body.block.first_op.body.ops)[:-1]


class ExpandSub(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: arith.SubfOp, rewriter: PatternRewriter):
        negated = rewriter.insert(arith.NegfOp(op.rhs))
        rewriter.replace(op, arith.AddfOp(op.lhs, negated))


class DropNeg(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: arith.NegfOp, rewriter: PatternRewriter):
        rewriter.replace(op, [], op.operands)


class DropNextNeg(RewritePattern):
    def match_and_rewrite(self, op, rewriter):
        assert not isinstance(op, arith.NegfOp)
        if isinstance(following := op.next_op, arith.NegfOp):
            rewriter.replace(following, [], following.operands)


def test_new_ops_take_the_location_and_are_not_visited():
    assert apply_patterns(rewritten := module(), ExpandSub(), ExpandSub(), DropNeg())
    rewritten.verify()
    assert [op.name for op in body(rewritten)] == ["arith.negf", "arith.addf"] * 2
    assert [name for op in body(rewritten) for name, _ in origins(op)] == [*"aacc"]


def test_erased_ops_are_not_visited():
    assert apply_patterns(rewritten := module(), DropNextNeg())
    assert not apply_patterns(rewritten, DropNeg())
