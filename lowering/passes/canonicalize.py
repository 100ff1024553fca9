"""The patterns that xDSL's `canonicalize` applies to source ops.

Most folds are found by running an op's rule, so they serve every format, and a user's ops too.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute, OpResult, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from lowerline.dialects import constants, ll, signature
from lowerline.dialects.source import SourceOp
from lowerline.lowering.builder import Tensor
from lowerline.lowering.passes.infer_types import folded
from lowerline.lowering.passes.trial import Inconclusive, Trial, rule_of, trying
from lowerline.lowering.rewriting import selection
from lowerline.support.attributes import to_attribute
from lowerline.support.errors import Error
from lowerline.support.types import shape_of

_INVOLUTIONS = {"neg", "negative", "not", "bitwisenot", "invert", "logicalnot", "logical_not"}
_IDEMPOTENT = {"abs", "ceil", "ceiling", "floor", "relu", "relu6", "round", "sign"}
_RESHAPES = {f"onnx.{name}" for name in ("Flatten", "Reshape", "Squeeze", "Unsqueeze")}


def _is_built_in(op: object) -> bool:
    return isinstance(op, SourceOp) and (rule := rule_of(op)) is not None and rule.built_in


def _replace(rewriter: PatternRewriter, old: SSAValue, new: SSAValue) -> None:
    """The outputs of hand-written IR are named after their values, so those names are recorded."""
    if not old.first_use or not (old.type == new.type or selection.may_retype(old)):
        return
    function = _returning(old)
    if function and signature.OUTPUTS not in function.attributes and old.name_hint != new.name_hint:
        signature.set_ports(function, signature.OUTPUTS, signature.outputs_of(function))
    rewriter.replace_all_uses_with(old, new)
    if function:
        selection.retype(function)


def _returning(value: SSAValue) -> func.FuncOp | None:
    users = (use.operation for use in value.uses)
    parents = (op.parent_op() for op in users if isinstance(op, func.ReturnOp))
    return next((op for op in parents if isinstance(op, func.FuncOp)), None)


def _forward(rewriter: PatternRewriter, trial: Trial, op: SourceOp, source: SourceOp) -> None:
    """Replace the results that are operands of `source`, unless a run would check something."""
    if not trial.has_built(ll.CheckOp):
        for result in op.results:
            x = trial.values[result]
            for operand in source.operands:
                if isinstance(x, Tensor) and _is_same(x, trial.values[operand]):
                    _replace(rewriter, result, operand)


def _is_same(x: Tensor, y: Tensor | None) -> bool:
    return y is not None and x.root is y.root and (x.dtype, x.shape) == (y.dtype, y.shape)


class _FoldByRule(RewritePattern):
    """Forwards an operand that the rule returns, folds constants, and types what is left.

    onnx.Reshape(%x, [2, 3]) : tensor<2x3xf32>   ->   %x
    onnx.Shape(%x) : tensor<2x3xf32>             ->   ll.constant [2, 3]
    """

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: SourceOp, rewriter: PatternRewriter) -> None:
        is_constant = all(isinstance(x.owner, ll.ConstantOp | ll.NoneOp) for x in op.operands)
        with trying(op, reads_weights=is_constant) as trial:
            try:
                results = trial.results(op)
            except (Inconclusive, Error):
                return
            _forward(rewriter, trial, op, op)
            may_fold = not trial.builder.has_drawn and not trial.has_built(ll.CheckOp)
            for result, x in zip(op.results, results):
                if x is not None and result.first_use:
                    self._simplify(rewriter, result, x if may_fold else None, trial.type_of(x))

    def _simplify(
        self, rewriter: PatternRewriter, result: OpResult, x: Any, type: Attribute
    ) -> None:
        if type != result.type and not selection.may_retype(result):
            return
        if constant := folded(result, x):
            _replace(rewriter, result, rewriter.insert(constant).result)
        elif isinstance(type, TensorType) and not isinstance(result.type, TensorType):
            if function := _returning(rewriter.replace_value_with_new_type(result, type)):
                selection.retype(function)


class _FoldRoundTrip(RewritePattern):
    """onnx.Squeeze(onnx.Unsqueeze(%x, [0]), [0])   ->   %x"""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: SourceOp, rewriter: PatternRewriter) -> None:
        first = op.operands[0].owner if op.operands else None
        if isinstance(first, SourceOp) and first.operand_types[:1] == op.result_types:
            with trying(op) as trial:
                try:
                    trial.results(first)
                    trial.results(op)
                except (Inconclusive, Error):
                    return
                _forward(rewriter, trial, op, first)


class _FoldUnary(RewritePattern):
    """These need no types. A name means the same in each format that has it.

    Identity(%x), Neg(Neg(%x))   ->   %x
    Relu(Relu(%x))               ->   Relu(%x)
    """

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: SourceOp, rewriter: PatternRewriter) -> None:
        if len(op.operands) != 1 or len(op.results) != 1 or not _is_built_in(op):
            return
        (x,), (result,), name = op.operands, op.results, op.op_type.lower()
        if name == "identity":
            _replace(rewriter, result, x)
        elif isinstance(first := x.owner, SourceOp) and rule_of(first) is rule_of(op):
            if first.name != op.name or op.keywords() or first.keywords():  # as to requantize
                return
            if name in _IDEMPOTENT | _INVOLUTIONS:
                _replace(rewriter, result, x if name in _IDEMPOTENT else first.operands[0])


class _MergeTransposes(RewritePattern):
    """onnx.Transpose(onnx.Transpose(%x))   ->   onnx.Transpose(%x)"""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: SourceOp, rewriter: PatternRewriter) -> None:
        if op.name != "onnx.Transpose" or not _is_built_in(op):
            return
        first = op.operands[0].owner
        if isinstance(first, SourceOp) and first.name == op.name:
            inner, outer = _permutation(first), _permutation(op)
            if inner and outer and len(inner) == len(outer):
                op.properties["perm"] = to_attribute([inner[axis] for axis in outer])
                _bypass(rewriter, op, first)


def _permutation(op: SourceOp) -> Sequence[int] | None:
    type, order = op.operands[0].type, op.keywords().get("perm")
    if order is None:
        return range(len(shape_of(type)))[::-1] if isinstance(type, TensorType) else None
    return order if sorted(order) == list(range(len(order))) else None


class _MergeReshapes(RewritePattern):
    """onnx.Reshape(onnx.Flatten(%x), [4, -1])   ->   onnx.Reshape(%x, [4, -1])"""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: SourceOp, rewriter: PatternRewriter) -> None:
        if op.name != "onnx.Reshape" or len(op.operands) != 2 or not _is_built_in(op):
            return
        first, shape = op.operands[0].owner, constants.value_of(op.operands[1])
        if isinstance(first, SourceOp) and first.name in _RESHAPES and _is_built_in(first):
            if shape is not None and np.all(shape):  # a 0 copies a size of the operand
                _bypass(rewriter, op, first)


def _bypass(rewriter: PatternRewriter, op: SourceOp, first: SourceOp) -> None:
    op.operands[0] = first.operands[0]
    rewriter.notify_op_modified(op)


PATTERNS = _FoldUnary(), _FoldByRule(), _FoldRoundTrip(), _MergeTransposes(), _MergeReshapes()
