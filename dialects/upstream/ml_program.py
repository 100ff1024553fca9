"""Loads and stores of `ml_program`'s globals."""

from xdsl.dialects import ml_program
from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, prop_def, result_def

from lowerline.dialects.upstream.extension import define, extended


class _GlobalLoad(IRDLOperation):
    global_attr = prop_def(SymbolRefAttr, prop_name="global")
    result = result_def()

    assembly_format = "$global attr-dict `:` type($result)"


@irdl_op_definition
class GlobalStoreOp(IRDLOperation):
    name = "ml_program.global_store"

    global_attr = prop_def(SymbolRefAttr, prop_name="global")
    value = operand_def()

    assembly_format = "$global `=` $value attr-dict `:` type($value)"


_LOADS = [
    define(f"ml_program.{name}", _GlobalLoad) for name in ("global_load", "global_load_const")
]
ML_PROGRAM = extended(ml_program.MLProgram, [*_LOADS, GlobalStoreOp])
