"""The kernels of a module, and their calls."""

from collections import Counter, defaultdict

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp

from lowerline.dialects import signature
from lowerline.dialects.aliases import CONTROL_FLOW
from lowerline.dialects.schedule import KERNEL
from lowerline.support.attributes import from_attribute
from lowerline.support.errors import ModelError
from lowerline.support.target import Target, find_target


def target_of(module: ModuleOp, pass_name: str) -> Target:
    if signature.STAGE not in module.attributes:
        raise ModelError(f"{pass_name} needs the kernels stage: run outline-kernels first")
    return find_target(from_attribute(module.attributes[signature.TARGET]))


def kernels_in(module: ModuleOp) -> dict[str, func.FuncOp]:
    functions = (op for op in module.ops if isinstance(op, func.FuncOp))
    return {op.sym_name.data: op for op in functions if KERNEL in op.attributes}


def calls_in(module: ModuleOp) -> dict[str, list[func.CallOp]]:
    """By the names of the functions that the public ones call."""
    calls: dict[str, list[func.CallOp]] = defaultdict(list)
    pending = [function.body for function in signature.public_functions(module)]
    for region in pending:
        for op in region.ops if region.blocks else ():
            if type(op) is func.CallOp:
                calls[op.callee.root_reference.data].append(op)
            elif type(op) in CONTROL_FLOW:
                pending += op.regions
    return calls


class KernelNames:
    """Gives the functions of a module names that differ."""

    def __init__(self, module: ModuleOp) -> None:
        self._taken = {op.sym_name.data for op in module.ops if isinstance(op, func.FuncOp)}
        self._counts = Counter[str]()

    def fresh(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem]}"
        self._taken.add(name)
        return name
