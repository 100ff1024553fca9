"""Builds source-dialect IR from named tensors, for the importers of every format."""

from collections import ChainMap
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import UNKNOWN_LOC
from xdsl.ir import Block, Operation, Region, SSAValue

from lowerline.dialects import ll, signature
from lowerline.dialects.source import NAMES, CustomOp, SourceOp
from lowerline.support import limits
from lowerline.support.attributes import to_attribute
from lowerline.support.errors import ModelError
from lowerline.support.locations import node_location
from lowerline.support.ports import Port
from lowerline.support.xdsl_fixes import append_op, hint

_Node = TypeVar("_Node", bound=Hashable)


def topological_order(
    nodes: Iterable[_Node],
    needs: Callable[[_Node], Iterable[_Node]],
    name: Callable[[_Node], str] = str,
) -> Iterator[_Node]:
    """The nodes and their transitive dependencies, sorted without recursion: graphs are deep.

    The given order is kept where it is valid, since a file's order keeps live ranges short.
    """
    done: set[_Node] = set()
    for first in nodes:
        path = {} if first in done else {first: iter(needs(first))}
        while path:
            node = next(reversed(path))
            waiting = next((other for other in path[node] if other not in done), None)
            if waiting is None:
                done.add(path.popitem()[0])
                yield node
            elif waiting in path:
                raise ModelError(f'node "{name(waiting)}" depends on its own result')
            else:
                path[waiting] = iter(needs(waiting))


class Graph:
    """A block under construction. A subgraph sees the tensors of the graphs around it."""

    def __init__(self, inputs: Sequence[Port], outer: "Graph | None" = None) -> None:
        for port in inputs:
            limits.check_shape(port.shape or (), f'the input "{port.name}"')
        self.inputs = inputs
        self.block = Block(arg_types=[signature.port_type(port) for port in inputs])
        self.values: ChainMap[str, SSAValue] = outer.values.new_child() if outer else ChainMap()
        self._none: SSAValue | None = None
        self._label: Callable[[str], str] = outer._label if outer else str
        """What a tensor or node of the current scope is called in the IR."""
        for port, argument in zip(inputs, self.block.args):
            if port.name in self.values.maps[0]:
                raise ModelError(f'two inputs are called "{port.name}"')
            hint(argument, port.name)
            self.values[port.name] = argument

    def __getitem__(self, name: str) -> SSAValue:
        """The tensor of that name; the empty name stands for an absent input."""
        if not name:
            if self._none is None:
                self._none = self.add(ll.NoneOp.create(result_types=[ll.NONE]), ()).results[0]
            return self._none
        try:
            return self.values[name]
        except KeyError:
            raise ModelError(f'nothing produces the tensor "{name}"') from None

    def add(self, op: Operation, names: Sequence[str]) -> Operation:
        self.block.add_op(op)
        return self._named(op, names)

    def _named(self, op: Operation, names: Sequence[str]) -> Operation:
        labels = [name and self._label(name) for name in names]
        for name, label, result in zip(names, labels, op.results):
            if name:
                hint(result, label)
                self.values[name] = result
        if any(label != (result.name_hint or "") for label, result in zip(labels, op.results)):
            op.attributes[NAMES] = to_attribute(labels)
        return op

    def constant(self, name: str, array: np.ndarray) -> Operation:
        return self.add(ll.ConstantOp.of(array), [name])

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
        operands = [self[tensor] for tensor in inputs]
        types = [ll.UNKNOWN if tensor else ll.NONE for tensor in outputs]
        op = append_op(self.block, op_class, operands, types, named["properties"], UNKNOWN_LOC)
        assert isinstance(op, SourceOp)
        op.attributes.update(named["attributes"])
        for region in regions:
            op.add_region(region)
        op_name = f"{op.dialect_name()}.{op.op_type}" if isinstance(op, CustomOp) else op.name
        op.location = node_location(self._label(name or next(filter(None, outputs), "")), op_name)
        return self._named(op, outputs)

    @contextmanager
    def inlining(
        self, call: str, inputs: Mapping[str, str], outputs: Mapping[str, str]
    ) -> Generator[None]:
        """The scope of an inlined function's body, whose own names are prefixed with the call's.

        `inputs` maps the function's names to the caller's, and `outputs` the other way.
        """
        values, label = self.values, self._label
        results = {inner: outer for outer, inner in outputs.items() if outer}
        self.values = ChainMap({inner: self[outer] for inner, outer in inputs.items()})
        self._label = lambda name: label(results.get(name, f"{call}/{name}"))
        yield
        values.update({outer: self[inner] for outer, inner in outputs.items() if outer})
        self.values, self._label = values, label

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
