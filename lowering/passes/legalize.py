"""The ops of TensorFlow, TFLite and OpenVINO, as the ONNX ops that their rules compose."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, UnitAttr, UnrealizedConversionCastOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import VerifyException

from lowerline.dialects import ll, signature
from lowerline.dialects.source import SourceOp
from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.builder.builder import Node, NotConstant
from lowerline.lowering.builder.complex import ComplexTensor
from lowerline.lowering.builder.subgraphs import Subgraph
from lowerline.lowering.passes.convert import (
    ROUNDS,
    Converter,
    check_supported,
    is_partly_lowered,
)
from lowerline.lowering.rules import registry
from lowerline.support.arrays import ArrayData
from lowerline.support.attributes import to_attribute
from lowerline.support.dtypes import F32, NAMES, is_half
from lowerline.support.errors import ModelError
from lowerline.support.ports import Port
from lowerline.support.types import dtype_of, element_type, shape_of, tensor_type
from lowerline.support.xdsl_fixes import hint


def _source_type(x: Tensor) -> Attribute:
    return tensor_type(element_type(x.dtype), x.shape)


def _is_plain(x: Any) -> bool:
    return isinstance(x, Tensor) and not isinstance(x, ComplexTensor)


def _is_static(attribute: Any) -> bool:
    if isinstance(attribute, list | tuple):
        return all(map(_is_static, attribute))
    return not isinstance(attribute, Subgraph | Expr | Tensor)


class _OnnxBuilder(Builder):
    """Emits an ONNX op where a rule composes one. That op's own rule only infers its types."""

    general = True

    def __init__(self, opset: int) -> None:
        from lowerline.dialects.onnx import OPS  # slow to load, and other formats run without it

        super().__init__(Block())
        self._classes = {
            id(rule): op_class
            for key, op_class in OPS.items()
            if (rule := registry.find(*key, opset)) and not rule.host
        }
        self._opset, self._is_dry_run = opset, False
        self._source_values: dict[Tensor, SSAValue] = {}
        self._transposed: dict[Tensor, tuple[Tensor, list[int]]] = {}

    def adopt(
        self, value: SSAValue, shape: Sequence[Dim | None] = (), is_wide: bool = False
    ) -> Tensor:
        """Wrap a value that has a source type. Ops of later stages see it cast to its storage."""
        dtype = dtype_of(value.type)
        held = F32 if is_wide else dtype
        type = self.type_for(held, shape_of(value.type))
        x = self.wrap(self._cast_to(value, type), held, shape)
        x = self.defer(x, dtype) if is_wide else x
        self._source_values[x] = value
        return x

    def source_value(self, x: Tensor | None) -> SSAValue:
        """The tensor as an ONNX op's operand, with its source type, not its storage type."""
        if x is None:
            return self.create(ll.NoneOp, (), [ll.NONE]).results[0]
        if x not in self._source_values:
            with self.inside(x.scope):
                if x.array is None:
                    value = (x if x.wide is None else x.wide).value
                    type = tensor_type(element_type(x.dtype), shape_of(value.type))
                    self._source_values[x] = self._cast_to(value, type)
                else:
                    op = self.create(
                        ll.ConstantOp, (), [_source_type(x)], {"value": ArrayData(x.array)}
                    )
                    self._source_values[x] = op.results[0]
        return self._source_values[x]

    def _cast_to(self, value: SSAValue, type: Attribute) -> SSAValue:
        if value.type == type:
            return value
        return self.create(UnrealizedConversionCastOp, [value], [type]).results[0]

    def Transpose(self, x: Tensor, perm: Sequence[int] | None = None) -> Tensor:
        """A second transpose starts from the input of the first, so changes of layout cancel."""
        source, first = self._transposed.get(x, (x, list(range(x.rank))))
        order = [
            first[axis] for axis in self.axes(x, range(x.rank)[::-1] if perm is None else perm)
        ]
        if order == list(range(x.rank)):
            return source
        result = self.op("Transpose", source, perm=order)
        self._transposed[result] = source, order
        return result

    def call(
        self, rule: registry.Rule, node: Node, inputs: Sequence[Any], attributes: Mapping[str, Any]
    ) -> list[Any]:
        op_class = (
            None if self._is_dry_run or node.opset != self._opset else self._classes.get(id(rule))
        )
        inputs = list(inputs)
        while inputs and inputs[-1] is None:
            inputs.pop()
        if op_class and all(isinstance(x, Tensor | None) for x in inputs):
            given = {key: item for key, item in attributes.items() if item is not None}
            if _is_static(list(given.values())):
                results = self._dry_run(rule, node, inputs, attributes)
                if made := self._create_op(op_class, inputs, given, results):
                    return made
        return super().call(rule, node, inputs, attributes)

    def _dry_run(self, *arguments: Any) -> list[Any]:
        """The results of a rule whose IR is thrown away."""
        self._is_dry_run = True
        try:
            with self.inside(self.new_scope(guarded=True)) as trial:
                results = super().call(*arguments)
        finally:
            self._is_dry_run = False
        trial.block.drop_all_references()
        return results

    def _create_op(
        self,
        op_class: type[SourceOp],
        inputs: Sequence[Tensor | None],
        attributes: Mapping[str, Any],
        results: Sequence[Any],
    ) -> list[Any] | None:
        """None if the dialect cannot express this use of the op."""
        if not all(isinstance(x, Tensor | None) for x in results):
            return None
        if any(isinstance(x, ComplexTensor) for x in (*inputs, *results)):
            return None
        present = [x for x in inputs if x is not None]
        is_scalars = all(x.array is not None or x.elements is not None for x in present)
        if all(x is None or x.array is not None or x.elements is not None for x in results):
            if is_scalars or op_class.name in ("onnx.Shape", "onnx.Size"):
                return None  # it folds, to constants or to arithmetic on sizes
        op = op_class.create(
            operands=[self.source_value(x) for x in inputs],
            result_types=[ll.NONE if x is None else _source_type(x) for x in results],
            properties={key: to_attribute(item) for key, item in attributes.items()},
        )
        try:
            op.verify()
        except VerifyException:
            op.drop_all_references()
            return None
        if any(is_half(x.dtype) and NAMES[x.dtype] not in self.unrounded for x in present):
            op.attributes[ROUNDS] = UnitAttr()
        self.add(op)
        known = {size for x in present for size in x.shape}
        return [
            None
            if x is None
            else self.adopt(
                value,
                [n if isinstance(n, int) or n in known else None for n in x.shape],
                x.wide is not None,
            )
            for value, x in zip(op.results, results)
        ]


class _Legalizer(Converter):
    def __init__(self, function: func.FuncOp, opsets: dict[str, int]) -> None:
        super().__init__(function, opsets, general=True)
        self.b = self.onnx = _OnnxBuilder(opsets.get(registry.ONNX, registry.NEWEST))

    def input(self, port: Port) -> list[Tensor]:
        if port.dtype is None or port.shape is None or port.containers:
            raise ModelError(f'the input "{port.name}" has no type or shape; give it a shape')
        block = self.b.scopes[0].block
        argument = block.insert_arg(signature.port_type(port), len(block.args))
        hint(argument, port.name)
        x = self.onnx.adopt(argument)
        self.named_sizes |= {n: size for n, size in zip(port.shape, x.shape) if isinstance(n, str)}
        return [x]

    def op(self, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
        if signature.DEFAULT_OF in op.attributes:  # a feed may replace it, so nothing folds it
            return [self.onnx.adopt(self.b.add(op.clone()).results[0])]
        return super().op(op, operands)

    def run(self) -> None:
        function, block = self.function, self.b.scopes[0].block
        inputs, outputs = signature.inputs_of(function), signature.outputs_of(function)
        try:
            results = None if any(port.is_complex for port in inputs) else self.sweep()
        except NotConstant:
            results = None
        if not isinstance(results, list) or not all(map(_is_plain, results)):
            return block.drop_all_references()
        outputs = self.outputs(outputs, results)
        self.finish([Tensor(self.b, x.dtype, x.shape, self.onnx.source_value(x)) for x in results])
        signature.set_ports(function, signature.INPUTS, inputs)
        signature.set_ports(function, signature.OUTPUTS, outputs)


@dataclass(frozen=True)
class LegalizeToOnnx(ModulePass):
    """Replace the ops of the tf, tfl and ov dialects by the ONNX ops that their rules compose.

        %y = tf.Relu6(%x)   ->   %y = onnx.Clip(%x, %zero, %six)

    Constants fold, and control flow becomes scf. What ONNX has no op for becomes linalg at once.
    A function stays as it is if its code depends on a value that only a run can tell, or if it
    takes or gives complex numbers.
    """

    name = "legalize-to-onnx"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        opsets = signature.opsets_of(op)
        for function in signature.public_functions(op):
            sources = (x for x in function.walk() if isinstance(x, SourceOp))
            has_other_dialects = any(x.dialect_name() != "onnx" for x in sources)
            if signature.LOWERED not in function.attributes and (
                has_other_dialects or is_partly_lowered(function)
            ):
                check_supported(function, opsets)
                _Legalizer(function, opsets).run()
