"""Gives each op that reads a lookup table the table's keys and values in place of its handle."""

import re
from collections.abc import Container, Mapping

from xdsl.ir import BlockArgument, OpResult, SSAValue
from xdsl.rewriter import Rewriter

from lowerline.dialects.source import SourceOp
from lowerline.dialects.tf import Custom
from lowerline.importers.graph import Graph
from lowerline.importers.tensorflow_nodes import GraphNode
from lowerline.support.attributes import to_attribute

TABLES = re.compile(r"(Anonymous)?(Mutable)?(Dense)?HashTable")
READS = re.compile(r"LookupTable(Find|Size|Export)")
_LOOPS = ("While", "StatelessWhile")


def _passed_on(value: SSAValue) -> SSAValue | None:
    """What a copy, or a parameter or result of a loop or a branch, stands for."""
    assert isinstance(value, OpResult | BlockArgument)
    op = value.op if isinstance(value, OpResult) else value.block.parent_op()
    if not isinstance(op, SourceOp):
        return None
    operands = op.operands
    if op.op_type in _LOOPS and op.regions:
        body = op.regions[-1].block
        given = body.last_op.operands[value.index :][:1] if body.last_op else ()
        if not given or _original(given[0], body.args) not in body.args[value.index :][:1]:
            return None
    elif isinstance(value, BlockArgument):
        operands = operands[1:]  # after the condition
    elif op.op_type not in ("Identity", "IdentityN"):
        return None
    return operands[value.index] if value.index < len(operands) else None


def _original(value: SSAValue | None, ends: Container[SSAValue]) -> SSAValue | None:
    while value is not None and value not in ends:
        value = _passed_on(value)
    return value


def pass_contents(nodes: Mapping[str, GraphNode], graph: Graph) -> None:
    """`nodes` are the file's own. Loading has made each table give a handle, keys and values."""
    handles = (graph.values.get(f"{x.name}:0") for x in nodes.values() if TABLES.match(x.op))
    tables = {x: x.op.operands[1:] for x in handles if isinstance(x, OpResult)}
    for op in list(graph.block.walk()):
        if isinstance(op, SourceOp) and READS.match(op.op_type) and op.operands:
            if (handle := _original(op.operands[0], tables)) is not None:
                op.operands = [*tables[handle], *op.operands[1:]]  # pyright: ignore
                continue
            kind = to_attribute(f"{op.op_type}<of a table that a run makes or chooses>")
            unsupported = Custom.create(
                operands=op.operands,
                result_types=op.result_types,
                properties={"op_type": kind},
                attributes=op.attributes,
                location=op.location,
            )
            Rewriter.replace_op(op, unsupported)
            renamed: dict[SSAValue, SSAValue] = dict(zip(op.results, unsupported.results))
            graph.values.update({k: renamed[x] for k, x in graph.values.items() if x in renamed})
