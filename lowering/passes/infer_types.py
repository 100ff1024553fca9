"""Types the source ops, and folds constants and shape computations among them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from lowerline.dialects import ll, signature
from lowerline.dialects.source import NAMES, SourceOp
from lowerline.lowering.builder import Tensor
from lowerline.lowering.builder.builder import NotConstant, ValueNeeded
from lowerline.lowering.builder.decoded import Decoded
from lowerline.lowering.passes.convert import Converter, check_supported, is_partly_lowered
from lowerline.lowering.passes.probes import Probe
from lowerline.lowering.rewriting import selection
from lowerline.support.attributes import to_attribute


def folded(result: OpResult, x: Any) -> ll.ConstantOp | None:
    """A constant with the result's names, if its rule gave one. Narrow weights are not decoded."""
    if not isinstance(x, Tensor) or isinstance(x, Decoded) or x.array is None:
        return None
    op, constant = result.op, ll.ConstantOp.of(x.array)
    assert isinstance(op, SourceOp)
    constant.location, constant.result.name_hint = op.location, result.name_hint
    if NAMES in op.attributes:
        constant.attributes[NAMES] = to_attribute([op.result_names()[result.index]])
    signature.set_aliases(constant, [signature.aliases_of(op).get(result, ())])
    return constant


class _Typer(Converter):
    """Runs the same sweep as lowering does, but keeps the ops and drops what their rules build."""

    def __init__(self, function: func.FuncOp, opsets: dict[str, int]) -> None:
        super().__init__(function, opsets, general=True)
        self.overridable: set[SSAValue] = set()
        """The values that depend on a constant which a feed may replace. They must not fold."""
        self.untyped: set[SSAValue] = set()
        """The values whose rank depends on what only a run can tell."""

    def op(self, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
        if op.parent is not self.function.body.block:
            return super().op(op, operands)
        used = [x for inner in op.walk() for x in inner.operands]
        if signature.DEFAULT_OF in op.attributes or not self.overridable.isdisjoint(used):
            self.overridable.update(op.results)
        if self.untyped.isdisjoint(used):
            try:
                return super().op(op, operands)
            except (ValueNeeded, NotConstant):
                pass
        self.untyped.update(x for inner in op.walk() for x in inner.results)
        return [None] * len(op.results)

    def run(self) -> None:
        function = self.function
        results = self.sweep()
        if not isinstance(results, Probe) and self.untyped.isdisjoint(signature.returned(function)):
            outputs = self.outputs(signature.outputs_of(function), results)
            signature.set_ports(function, signature.OUTPUTS, outputs)
        self.b.scopes[0].block.drop_all_references()
        for result in [x for op in function.walk() if isinstance(op, SourceOp) for x in op.results]:
            if (x := self.values.get(result)) is not None and result not in self.untyped:
                self._retype_or_fold(result, x)
        selection.prune(function)
        selection.retype(function)

    def _retype_or_fold(self, result: OpResult, x: Any) -> None:
        at_top = result.op.parent is self.function.body.block  # a loop's body is typed repeatedly
        if at_top and result not in self.overridable and (constant := folded(result, x)):
            Rewriter.insert_op(constant, InsertPoint.before(result.op))
            result.replace_all_uses_with(constant.result)
        else:
            Rewriter.replace_value_with_new_type(result, self.type_of(x))


@dataclass(frozen=True)
class InferTypes(ModulePass):
    """Give each source op the result types that its rule computes, and fold the constant ones.

    %s = onnx.Shape(%x) : (tensor<2x3xf32>) -> !ll.unknown
      ->   %s = ll.constant tensor<2xi64> = [2, 3]

    A function that is partly lowered is left to `legalize-to-onnx`, which types it too.
    """

    name = "infer-types"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        opsets = signature.opsets_of(op)
        for function in signature.public_functions(op):
            if signature.LOWERED not in function.attributes and not is_partly_lowered(function):
                check_supported(function, opsets)
                _Typer(function, opsets).run()
