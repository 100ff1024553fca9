"""Cuts a failing model down to the nodes and sizes that it needs to fail.

Asking for every inner tensor at once would keep passes from fusing, and so hide their faults. Each
trial is a model of its own instead, whose inputs are the reference's values at the cut.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import Rewriter

from lowerline.dialects import ll, signature
from lowerline.dialects.source import SourceOp
from lowerline.lowering import pipeline
from lowerline.lowering.passes.convert import is_partly_lowered
from lowerline.lowering.rewriting import selection
from lowerline.support import dtypes
from lowerline.support.ports import Port
from lowerline.support.xdsl_fixes import hint
from lowerline.tools.stages import REFERENCE, Case, Checker, Outcome

_MAX_SHAPE_LENGTH = 8  # integer tensors up to this size are taken for shapes and axes
_MAX_SINGLE_REMOVALS = 40  # with more nodes, trying to remove each one takes too long


def nodes_of(module: ModuleOp) -> list[SourceOp]:
    """The nodes that can be cut apart: none, if the module is lowered in part or in full."""
    function = signature.entry_point(module)
    if pipeline.stage_of(module) != "onnx" or is_partly_lowered(function):
        return []
    return [op for op in function.body.block.ops if isinstance(op, SourceOp)]


def _used_values(node: Operation) -> Iterator[SSAValue]:
    """Its operands, and the values that its subgraphs capture."""
    return (x for op in node.walk() for x in op.operands if not node.is_ancestor(x.owner))


class Shrinker:
    """`case` and `outcome` are those of the smallest model so far that fails as the whole did."""

    def __init__(self, checker: Checker, case: Case, outcome: Outcome) -> None:
        self.checker, self.case, self.outcome = checker, case, outcome
        self._whole, self.nodes = case.module, nodes_of(case.module)
        block = signature.entry_point(case.module).body.block
        self._known: dict[SSAValue, tuple[Port, Any]] = {}
        self._known.update(zip(block.args, zip(case.ports, case.values)))
        self._input_dependent: set[SSAValue] = set(block.args)
        for node in self.nodes:
            if not self._input_dependent.isdisjoint(_used_values(node)):
                self._input_dependent.update(node.results)

    def locate(self) -> None:
        """Keep the nodes up to the first that shows the failure, and few of those before it."""
        nodes = self.nodes
        bisect_left(range(1, len(nodes)), True, key=lambda end: self._try_nodes(nodes[:end]))
        needed, nodes = {self.nodes[-1]}, self.nodes
        for node in reversed(nodes):
            if node in needed:
                needed.update(x.owner for x in _used_values(node) if isinstance(x.owner, SourceOp))
        self._record_values(nodes[:-1])
        nodes, count = [node for node in nodes if node in needed], 1
        while not self._try_nodes(nodes[-count:]) and count < len(nodes):
            count *= 2

    def minimize(self) -> None:
        for node in self.nodes if len(self.nodes) <= _MAX_SINGLE_REMOVALS else ():
            if len(self.nodes) > 1:
                self._try_nodes([other for other in self.nodes if other is not node])
        arrays = [*self.case.values, *(op.value.data for op in _weights(self.case.module))]
        sizes = {size for x in arrays if isinstance(x, np.ndarray) for size in x.shape}
        for size in sorted(sizes, reverse=True):
            smaller = (1 << power for power in range(size.bit_length()) if 1 << power < size)
            any(self._try(_resized(self.case, size, new)) for new in smaller)

    def _try(self, case: Case) -> bool:
        if outcome := self.checker.reproduce(case, self.outcome):
            self.case, self.outcome = case, outcome
        return outcome is not None

    def _try_nodes(self, nodes: list[SourceOp]) -> bool:
        kept = set(nodes)

        def is_read_elsewhere(x: SSAValue) -> bool:
            block = nodes[0].parent
            assert block is not None
            return any(block.find_ancestor_op_in_block(u.operation) not in kept for u in x.uses)

        results = [x for node in nodes for x in node.results if is_read_elsewhere(x)]
        if fails := (case := self._extract(nodes, results)) is not None and self._try(case):
            self.nodes = nodes
        return fails

    def _record_values(self, nodes: Sequence[SourceOp]) -> None:
        """Record the reference's value of each result of the first nodes."""
        results = [x for node in nodes for x in node.results if x.first_use]
        if results and (case := self._extract(nodes, results)):
            outcome = self.checker.run(case, REFERENCE)
            self._known.update(zip(results, zip(outcome.outputs, outcome.results)))

    def _extract(self, nodes: Sequence[SourceOp], results: Sequence[SSAValue]) -> Case | None:
        """A model of just these nodes, or None if a value that they use is not recorded."""
        block, ports, values = Block(), list[Port](), list[Any]()
        new: dict[SSAValue, SSAValue] = {}
        for node in nodes:
            for x in (x for x in _used_values(node) if x not in new):
                if isinstance(x.owner, ll.ConstantOp | ll.NoneOp):
                    block.add_op(op := x.owner.clone(new))
                    op.attributes.clear()
                    continue
                if x not in self._known:
                    return None
                port, value = self._known[x]
                is_shape = isinstance(x.owner, Operation) and _is_shape(value)
                if isinstance(value, np.ndarray) and (is_shape or x not in self._input_dependent):
                    block.add_op(op := ll.ConstantOp.of(value))
                    new[x] = op.result
                else:
                    ports.append(replace(port, name=f"x{len(ports)}"))
                    values.append(value)
                    new[x] = block.insert_arg(signature.port_type(port), len(block.args))
                    hint(new[x], ports[-1].name)
            block.add_op(node.clone(new))
        block.add_op(func.ReturnOp(*(new[x] for x in results)))
        types = (block.arg_types, [x.type for x in results])
        function = func.FuncOp("main", types, Region(block))
        signature.set_ports(function, signature.INPUTS, ports)
        signature.set_ports(
            function, signature.OUTPUTS, [Port(_name(x), None, None) for x in results]
        )
        attributes = {k: v for k, v in self._whole.attributes.items() if k != signature.METADATA}
        return Case(ModuleOp([function], attributes), values)


def _name(x: SSAValue) -> str:
    assert isinstance(x.owner, SourceOp)
    return x.owner.result_names()[x.owner.results.index(x)] or "y"


def _is_shape(x: Any) -> bool:
    is_integer = isinstance(x, np.ndarray) and dtypes.is_integer(x.dtype)
    return is_integer and x.ndim < 2 and x.size <= _MAX_SHAPE_LENGTH


def _weights(module: ModuleOp) -> list[ll.ConstantOp]:
    ops = (op for op in module.walk() if isinstance(op, ll.ConstantOp))
    return [op for op in ops if not _is_shape(op.value.data)]


def _resized(case: Case, old: int, new: int) -> Case:
    """All axes of one size shrink together, since sizes that are equal mostly have to be."""

    def sliced(x: Any) -> Any:
        if not isinstance(x, np.ndarray) or old not in x.shape:
            return x
        return x[tuple(slice(new if size == old else size) for size in x.shape)].copy()

    module = case.module.clone()
    for op in _weights(module):
        Rewriter.replace_op(op, ll.ConstantOp.of(sliced(op.value.data)))
    ports = [
        port
        if port.containers or port.shape is None
        else replace(port, shape=[new if size == old else size for size in port.shape])
        for port in case.ports
    ]
    selection.set_inputs(function := signature.entry_point(module), ports)
    selection.forget_types(function)
    return Case(module, [sliced(x) for x in case.values])
