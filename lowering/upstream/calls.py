"""Inlines calls, so that each public function stands alone."""

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp

from lowerline.dialects.signature import public_functions
from lowerline.lowering.upstream.site import Site
from lowerline.support import limits
from lowerline.support.errors import ModelError
from lowerline.support.locations import at_op

OPS = limits.Limit(1_000_000, "ops, with calls inlined")


def inline_calls(module: ModuleOp) -> None:
    """The functions that are not public are removed."""
    functions = {op.sym_name.data: op for op in module.ops if isinstance(op, func.FuncOp)}
    calls: dict[func.FuncOp, list[tuple[func.CallOp, func.FuncOp]]] = {}
    sizes: dict[func.FuncOp, int] = {}
    """Of each function once it is flat, callees first. All are known before anything is copied."""

    def measure(function: func.FuncOp, depth: int) -> None:
        ops, calls[function] = list(function.walk()), []
        for call in (op for op in ops if isinstance(op, func.CallOp)):
            callee = functions[name := call.callee.root_reference.data]
            with at_op(call):
                limits.NESTING.check(depth, f"@{name}")
                if callee in calls and callee not in sizes:
                    raise ModelError(f"@{name} calls itself, and recursion is not supported")
            if callee not in sizes:
                measure(callee, depth + 1)
            calls[function].append((call, callee))
        sizes[function] = len(ops) + sum(sizes[callee] for _, callee in calls[function])
        if calls[function]:
            with at_op(function):
                OPS.check(sizes[function], f"@{function.sym_name.data}")

    for function in (public := public_functions(module)):
        if function not in sizes:
            measure(function, 1)
    for call, callee in (pair for function in sizes for pair in calls[function]):
        b = Site(call)
        b.finish(b.inline(callee.body.clone().block, call.operands))
    for function in set(functions.values()).difference(public):
        module.body.block.erase_op(function)
