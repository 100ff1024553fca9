"""The pass that makes untrusted IR safe to run."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass

from lowerline.dialects import ll, signature
from lowerline.lowering.cpu.bounds.kernel import KernelChecker
from lowerline.lowering.cpu.bounds.main import MainChecker
from lowerline.lowering.cpu.inserter import require_vector_stage


@dataclass(frozen=True)
class InsertBoundsChecks(ModulePass):
    """Test each access against the limits of its allocation, and let Ctrl-C end any loop.

        memref.load %x[%i]   ->   %fits = arith.cmpi ult, %place, %room
                                  ll.check %fits, "the IR reads outside a buffer"
                                  memref.load %x[%i]

    It leaves no mark and heeds none: IR that has been through it gets all the tests again.
    """

    name = "insert-bounds-checks"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        require_vector_stage(op, self.name)
        launched = {x.kernel_name for x in op.walk() if isinstance(x, ll.LaunchOp)}
        mains = signature.public_functions(op)
        for function in (x for x in op.ops if isinstance(x, FuncOp) and x.body.blocks):
            if function.sym_name.data in launched:
                KernelChecker(function).block(function.body.block)
                function.update_function_type()
            elif function in mains:
                MainChecker(function).run()
