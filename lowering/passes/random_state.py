"""Seeded random ops go on in their sequences, so their function counts its runs."""

from xdsl.dialects.func import FuncOp

from lowerline.dialects import constants, ll, signature, variables
from lowerline.dialects.source import SourceOp
from lowerline.lowering.passes.trial import rule_of
from lowerline.lowering.rules import registry


def _is_seeded(op: SourceOp) -> bool:
    """A user's rule may hand its seed on to a random op. Only in ONNX is 0 a seed."""
    seeds = [key for key in (*op.properties, *op.attributes) if "seed" in key and "." not in key]
    if not seeds or (rule := rule_of(op)) is None or (rule.built_in and not rule.is_random):
        return False
    if op.name == "onnx.Dropout":
        if len(op.operands) < 3 or op.operands[2].type == ll.NONE:
            return False
        trains = constants.value_of(op.operands[2])
        return trains is None or bool(trains.any())
    return op.dialect_name() == "onnx" or any(op.keywords()[key] != 0 for key in seeds)


def count_runs(function: FuncOp) -> None:
    """Add the variable that `variables.RUNS` names, if the function needs it and lacks it."""
    seeded = next((x for x in function.walk() if isinstance(x, SourceOp) and _is_seeded(x)), None)
    if seeded is None or signature.LOWERED in function.attributes or len(function.body.blocks) > 1:
        return
    if all(port.name != variables.RUNS for port in signature.inputs_of(function)):
        if seeded.dialect_name() == "onnx":
            from lowerline.dialects.onnx import OPS

            add = OPS[registry.ONNX, "Add"]
        else:
            from lowerline.dialects.tf import OPS

            add = OPS["tf", "AddV2"]
        variables.declare(function, [variables.run_counter(function, add)])
