"""Builds source-dialect IR from named tensors, for the importers of every format."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from xdsl.dialects import func
from xdsl.ir import Block, Operation, Region, SSAValue

from lowerline.dialects import ll, signature
from lowerline.dialects.source import NAMES, SourceOp
from lowerline.support.arrays import ArrayData
from lowerline.support.attributes import to_attribute
from lowerline.support.errors import ModelError
from lowerline.support.locations import node_location
from lowerline.support.ports import Port
from lowerline.support.types import element_type, tensor_type
from lowerline.support.xdsl_fixes import hint


class Graph:
    """A block under construction. A subgraph sees the tensors of the graphs around it."""

    def __init__(self, inputs: Sequence[Port], outer: "Graph | None" = None) -> None:
        self.inputs = inputs
        self.block = Block(arg_types=[signature.port_type(port) for port in inputs])
        self.values: ChainMap[str, SSAValue] = outer.values.new_child() if outer else ChainMap()
        self._none: SSAValue | None = None
        for port, argument in zip(inputs, self.block.args):
            hint(argument, port.name)
            self.values[port.name] = argument

    def __getitem__(self, name: str) -> SSAValue:
        """The tensor of that name; the empty name stands for an absent input."""
        if not name:
            if self._none is None:
                self._none = self.add(ll.NoneOp.create(result_types=[ll.NONE]), ()).results[0]
            return self._none
        if name not in self.values:
            raise ModelError(f'nothing produces the tensor "{name}"')
        return self.values[name]

    def add(self, op: Operation, names: Sequence[str]) -> Operation:
        for name, result in zip(names, op.results):
            if name:
                hint(result, name)
                self.values[name] = result
        if any(name != (result.name_hint or "") for name, result in zip(names, op.results)):
            op.attributes[NAMES] = to_attribute(names)
        self.block.add_op(op)
        return op

    def constant(self, name: str, array: np.ndarray) -> Operation:
        type = tensor_type(element_type(array.dtype), array.shape)
        op = ll.ConstantOp.create(result_types=[type], properties={"value": ArrayData(array)})
        return self.add(op, [name])

    def node(
        self,
        op_class: type[SourceOp],
        name: str,
        inputs: Sequence[str],
        outputs: Sequence[str],
        attributes: Mapping[str, Any],
        regions: Sequence[Region] = (),
    ) -> Operation:
        """Add a node. Its results stay untyped until the `infer-types` pass."""
        named = op_class.split_attributes({k: to_attribute(v) for k, v in attributes.items()})
        op = op_class.create(
            operands=[self[tensor] for tensor in inputs],
            result_types=[ll.UNKNOWN if tensor else ll.NONE for tensor in outputs],
            regions=regions,
            properties=named["properties"],
            attributes=named["attributes"],
        )
        op_name = f"{op.dialect_name()}.{op.op_type}"
        op.location = node_location(name or next(filter(None, outputs), ""), op_name)
        return self.add(op, outputs)

    def subgraph(self, outputs: Sequence[str]) -> Region:
        self.block.add_op(ll.YieldOp.create(operands=[self[name] for name in outputs]))
        return Region(self.block)

    def function(
        self, name: str, outputs: Sequence[Port], tensors: Sequence[str] | None = None
    ) -> func.FuncOp:
        """Finish as a function that returns `tensors`, by default those that the outputs name."""
        results = [self[tensor] for tensor in tensors or [port.name for port in outputs]]
        self.block.add_op(func.ReturnOp(*results))
        types = (self.block.arg_types, [result.type for result in results])
        function = func.FuncOp(name, types, Region(self.block))
        signature.set_ports(function, signature.INPUTS, self.inputs)
        signature.set_ports(function, signature.OUTPUTS, outputs)
        return function
