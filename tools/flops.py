"""Counts the arithmetic that each node's rule asks for, before any optimization."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from xdsl.dialects import arith, linalg, scf
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, ShapedType
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr

from lowerline.dialects import signature
from lowerline.lowering import pipeline
from lowerline.lowering.passes import validation
from lowerline.lowering.rewriting import selection
from lowerline.support.errors import Error
from lowerline.support.locations import Origin, origin
from lowerline.support.ports import Port
from lowerline.support.types import INDEX

_STEMS = ("add", "sub", "mul", "div", "neg", "max", "min", "rem")
_ARITHMETIC = ("math.", *(f"arith.{stem}" for stem in _STEMS))


def count_flops(module: ModuleOp, inputs: Sequence[Port] | None = None) -> Counter[Origin]:
    """Branches, and loops whose length only a run can tell, count as nothing."""
    counts: Counter[Origin] = Counter()

    def visit(op: Operation, times: int) -> None:
        if op.name.startswith(_ARITHMETIC) and op.results[0].type != INDEX:
            counts[origin(op)] += times
        if op.regions and (times := times * _trip_count(op)):
            for inner in op.regions[0].ops:
                visit(inner, times)

    with suppress(Error), pipeline.compiling():  # some models cannot be lowered without a run
        function = signature.entry_point(module := module.clone())
        is_untrusted = validation.is_untrusted(module)
        pipeline.run_passes(module, pipeline.normalizing(module, is_untrusted), is_untrusted)
        if pipeline.stage_of(module) == "onnx":
            selection.set_inputs(function, inputs or signature.inputs_of(function))
            steps = pipeline.passes("onnx", "linalg", optimize=False)
            pipeline.run_passes(module, steps, is_untrusted)
        for op in function.body.ops:
            if op.regions:
                visit(op, 1)
    return counts


def _trip_count(op: Operation) -> int:
    match op:
        case linalg.ops.GenericOp():
            extents: dict[int, int] = {}
            for x, indexing in zip(op.operands, op.indexing_maps):
                shape = x.type.get_shape() if isinstance(x.type, ShapedType) else ()
                for index, size in zip(indexing.data.results, shape):
                    if isinstance(index, AffineDimExpr) and size >= 0:
                        extents[index.position] = size
            return math.prod(extents.get(k, 0) for k in range(len(op.iterator_types)))
        case scf.ForOp():
            return _length(op.lb, op.ub, op.step)
        case scf.ParallelOp():
            return math.prod(map(_length, op.lowerBound, op.upperBound, op.step))
        case _:
            return 0


def _length(*bounds: SSAValue) -> int:
    constants = [x.owner.value for x in bounds if isinstance(x.owner, arith.ConstantOp)]
    numbers = [x.value.data for x in constants if isinstance(x, IntegerAttr)]
    return len(range(*numbers)) if len(numbers) == 3 and numbers[2] else 0
