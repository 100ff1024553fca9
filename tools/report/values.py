"""The type of each value between the nodes, at the sizes that were run."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    ModuleOp,
    NoneType,
    TensorType,
    UnrankedTensorType,
)
from xdsl.ir import Attribute, SSAValue

from lowerline.compiler import Compiler
from lowerline.dialects import ll, signature
from lowerline.lowering import pipeline
from lowerline.lowering.passes.infer_types import InferTypes
from lowerline.lowering.rewriting import selection
from lowerline.support.attributes import from_attribute
from lowerline.support.errors import Error
from lowerline.support.ports import Port
from lowerline.tools.profile import Profile
from lowerline.variants import Variants


@dataclass(frozen=True)
class Known:
    type: Attribute
    constant: np.ndarray | None = None


def known_values(
    compiler: Compiler, values: Sequence[SSAValue], timed: Profile | None
) -> dict[SSAValue, Known]:
    """Sizes that depend on data take a further run, which fetches those values."""
    known = {x: _known(x) for x in values}
    values = [x for x in values if known[x].constant is None and not isinstance(x.type, NoneType)]
    if (stage := pipeline.stage_of(compiler.module)) not in ("onnx", "linalg"):
        return known
    inputs = timed.inputs if timed else signature.inputs_of(signature.entry_point(compiler.module))
    with suppress(Error):  # the stages show it
        if stage == "onnx":
            module = _returning(compiler.module, values, inputs)
            pipeline.run_passes(module, [InferTypes()], compiler.checks_bounds)
            typed = signature.returned(signature.entry_point(module))
            known.update(zip(values, map(_known, typed)))
        if timed and (unsized := [x for x in values if _is_unsized(known[x].type)]):
            module = _returning(compiler.module, unsized, timed.variant.inputs)
            fetcher = replace(compiler, module=module, backend="interp", prepare=None)
            outputs, results, _ = Variants(fetcher).run(timed.variant.inputs, timed.values)
            known.update(zip(unsized, map(_fetched, outputs, results)))
    return known


def _known(x: SSAValue) -> Known:
    match x.owner:
        case ll.ConstantOp() | arith.ConstantOp(value=DenseIntOrFPElementsAttr()):
            return Known(x.type, from_attribute(x.owner.value))
        case _:
            return Known(x.type)


def _is_unsized(type: Attribute) -> bool:
    if isinstance(type, TensorType):
        return not type.has_static_shape()
    return isinstance(type, ll.UnknownType | UnrankedTensorType)


def _fetched(port: Port, value: Any) -> Known:
    return Known(signature.port_type(port if port.containers else replace(port, shape=value.shape)))


def _returning(module: ModuleOp, values: Sequence[SSAValue], inputs: Sequence[Port]) -> ModuleOp:
    """A copy with these inputs, whose outputs are the values. It has no variables."""
    copies: dict[SSAValue, SSAValue] = {}
    function = signature.entry_point(module := module.clone(copies))
    *_, terminator = function.body.ops
    terminator.operands = [copies[x] for x in values]
    selection.retype(function)
    selection.set_inputs(function, inputs)
    selection.freeze_defaults(function)
    ports = [signature.port_of(str(k), x.type) for k, x in enumerate(signature.returned(function))]
    signature.set_ports(function, signature.OUTPUTS, ports)
    function.attributes.pop(signature.VARIABLES, None)
    return module
