"""The hints that MLIR allows on functions, calls and branches."""

from xdsl.dialects import cf, func
from xdsl.dialects.builtin import ArrayAttr, DenseArrayBase, UnitAttr, i32

from lowerline.support.xdsl_fixes.formats import add_property, set_format

add_property(func.FuncOp, "no_inline", UnitAttr)
for _name, _type in (("no_inline", UnitAttr), ("arg_attrs", ArrayAttr), ("res_attrs", ArrayAttr)):
    add_property(func.CallOp, _name, _type)
add_property(cf.ConditionalBranchOp, "branch_weights", DenseArrayBase.constr(i32))
set_format(
    cf.ConditionalBranchOp,
    (cf.ConditionalBranchOp.assembly_format or "").replace(
        "$cond", "$cond (`weights` `(` $branch_weights^ `)`)?"
    ),
)
