"""Rewrites the `ll` ops of the linalg stage into ops that upstream MLIR reads."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialect_interfaces.op_asm import OpAsmDialectInterface
from xdsl.dialects import arith, cf
from xdsl.dialects.builtin import (
    Builtin,
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    ModuleOp,
    TensorType,
    UnregisteredOp,
)
from xdsl.ir import Attribute, Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from lowerline.dialects import ll
from lowerline.dialects.source import SourceOp
from lowerline.lowering.rewriting.patterns import apply_patterns
from lowerline.support.errors import ModelError

_INLINE = 32  # constants up to this size stay in their ops
_ALIGNMENT = 64


def _elements(array: np.ndarray, type: Attribute) -> Attribute:
    assert isinstance(type, TensorType)
    is_splat = array.size > 0 and not any(array.strides)
    if array.size <= _INLINE or is_splat:
        values = [array.flat[0].item()] if is_splat else array.ravel().tolist()
        return DenseIntOrFPElementsAttr.from_list(type, values)  # pyright: ignore
    resources = Builtin.get_interface(OpAsmDialectInterface)
    assert resources is not None
    key = resources.declare_resource("weights")
    resources.parse_resource(
        key, f"0x{_ALIGNMENT.to_bytes(4, 'little').hex()}{array.tobytes().hex()}"
    )
    return DenseResourceAttr.from_params(key, type)


class _ExportConstant(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ll.ConstantOp, rewriter: PatternRewriter) -> None:
        properties = {"value": _elements(op.value.data, op.result.type)}
        constant = arith.ConstantOp.create(result_types=op.result_types, properties=properties)
        rewriter.replace(op, constant)


class _ExportCheck(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ll.CheckOp, rewriter: PatternRewriter) -> None:
        rewriter.replace(op, cf.AssertOp(op.condition, op.message.data.replace("{}", "?")))


class _ExportRemf(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ll.RemfOp, rewriter: PatternRewriter) -> None:
        remf = UnregisteredOp.with_name("arith.remf")  # xDSL has no class for it
        rewriter.replace(op, remf.create(operands=op.operands, result_types=op.result_types))


def _is_exportable(op: Operation) -> bool:
    if isinstance(op, ll.ConstantOp):
        return isinstance(op.result.type, TensorType)
    return op.dialect_name() != "ll" or isinstance(op, ll.CheckOp | ll.RemfOp)


@dataclass(frozen=True)
class ExportUpstream(ModulePass):
    """Leave only upstream MLIR's ops in the linalg stage, for tools such as mlir-opt and IREE.

        %w = ll.constant tensor<64xf32> = ...   ->   %w = arith.constant dense_resource<weights>
        ll.check %fits, "{} is too long" (%n)   ->   cf.assert %fits, "? is too long"

    The result is for output only. Sorts, scans, scatters and host calls have no upstream form.
    """

    name = "export-upstream"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        ops = list(op.walk())
        if any(isinstance(inner, SourceOp) for inner in ops):
            raise ModelError(
                f"{self.name} needs the linalg stage: run convert-onnx-to-linalg first"
            )
        if left := Counter(inner.name for inner in ops if not _is_exportable(inner)):
            listed = ", ".join(f"{name} ({count})" for name, count in left.items())
            raise ModelError(f"upstream MLIR has no form on tensors for {listed}")
        ctx.get_optional_op("builtin.module")  # only a loaded dialect gets its resources printed
        apply_patterns(op, _ExportConstant(), _ExportCheck(), _ExportRemf())
        for inner in ops:
            inner.attributes = {
                k: x for k, x in inner.attributes.items() if not k.startswith("ll.")
            }
