"""Types the source ops, and folds constants and shape computations among them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from lowerline.dialects import ll, signature
from lowerline.dialects.source import NAMES, SourceOp
from lowerline.lowering.builder import Tensor
from lowerline.lowering.passes.convert import Converter, check_supported, is_partly_lowered
from lowerline.lowering.passes.probes import Probe
from lowerline.lowering.rewriting.selection import prune
from lowerline.support.arrays import ArrayData
from lowerline.support.attributes import to_attribute
from lowerline.support.ports import Port


class _Typer(Converter):
    """Runs the same sweep as lowering does, but keeps the ops and drops what their rules build."""

    def __init__(self, function: func.FuncOp, opsets: dict[str, int]) -> None:
        super().__init__(function, opsets, general=True)
        self.overridable: set[SSAValue] = set()
        """The values that depend on a constant which a feed may replace. They must not fold."""

    def op(self, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
        results = super().op(op, operands)
        used = (x for inner in op.walk() for x in inner.operands)
        if signature.DEFAULT_OF in op.attributes or not self.overridable.isdisjoint(used):
            self.overridable.update(op.results)
        return results

    def run(self) -> None:
        function = self.function
        if not isinstance(results := self.sweep(), Probe):  # the ops after a probe stay untyped
            outputs = self.outputs(signature.outputs_of(function), results)
            signature.set_ports(function, signature.OUTPUTS, outputs)
        self.b.scopes[0].block.drop_all_references()
        for op in [op for op in function.walk() if isinstance(op, SourceOp)]:
            for position, result in enumerate(op.results):
                if (x := self.values.get(result)) is not None:
                    self._retype_or_fold(op, position, x)
        prune(function)
        types = [value.type for value in signature.returned(function)]
        function.function_type = FunctionType.from_lists(function.body.block.arg_types, types)

    def _retype_or_fold(self, op: SourceOp, position: int, x: Any) -> None:
        result = op.results[position]
        type = signature.port_type(self.output(Port("", None, None), x, {}))
        array = x.array if isinstance(x, Tensor) else None
        at_top = op.parent is self.function.body.block  # a loop's body is typed more than once
        if array is None or result in self.overridable or not at_top:
            Rewriter.replace_value_with_new_type(result, type)
            return
        constant = ll.ConstantOp.create(
            result_types=[type], properties={"value": ArrayData(array)}, location=op.location
        )
        if NAMES in op.attributes:
            constant.attributes[NAMES] = to_attribute([op.result_names()[position]])
        signature.set_aliases(constant, [signature.aliases_of(op).get(result, ())])
        Rewriter.insert_op(constant, InsertPoint.before(op))
        result.replace_all_uses_with(constant.result)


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
