"""The passes that write upstream MLIR's ops. No compile runs them, so they load on first use."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import MemRefType, ModuleOp
from xdsl.passes import ModulePass

from lowerline.dialects import signature
from lowerline.dialects.source import SourceOp
from lowerline.lowering.passes.validation import Normalize, has_foreign_ops
from lowerline.support.errors import ModelError


def _require_lowered(module: ModuleOp, name: str) -> None:
    if any(isinstance(op, SourceOp) for x in signature.public_functions(module) for op in x.walk()):
        raise ModelError(f"{name} needs the linalg stage: run convert-onnx-to-linalg first")


@dataclass(frozen=True)
class NameOps(ModulePass):
    """Write upstream's named op for each generic and reshape on tensors that has one.

        linalg.generic ins(%a, %b) { mulf; addf }   ->   linalg.matmul ins(%a, %b)
        linalg.generic { scf.if; tensor.extract }   ->   tensor.pad %x low[1] high[1]

    `normalize` reads them back.
    """

    name = "name-ops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        from lowerline.lowering.upstream.naming import name_ops

        _require_lowered(op, self.name)
        if has_foreign_ops(op):
            Normalize().apply(ctx, op)
        for function in signature.public_functions(op):
            types = (*function.function_type.inputs, *function.function_type.outputs)
            if not any(isinstance(type, MemRefType) for type in types):
                name_ops(function)


@dataclass(frozen=True)
class ExportUpstream(ModulePass):
    """Leave only upstream MLIR's ops in the linalg, loops or vector stage, for mlir-opt or IREE.

        %w = ll.constant tensor<64xf32> = ...   ->   %w = arith.constant dense_resource<w>
        %w = ll.constant memref<64xf32> = ...   ->   %w = memref.get_global @w
        ll.check %fits, "{} is too long" (%n)   ->   cf.assert %fits, "? is too long"
        ll.launch @kernel(%x) tasks %n          ->   func.call @kernel(%c0, %n, %c0, %x)

    Ops on tensors get their names. Sorts, scans, scatters and host calls have no upstream form.
    """

    name = "export-upstream"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        from lowerline.lowering.upstream.export import export

        _require_lowered(op, self.name)
        if signature.STAGE in op.attributes:
            raise ModelError(f"{self.name} takes the linalg, loops or vector stage, not kernels")
        NameOps().apply(ctx, op)
        export(op)
