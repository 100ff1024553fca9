"""Ops with subgraphs."""

from typing import Any

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.builder.subgraphs import Subgraph, branch, while_loop
from lowerline.lowering.rules.tfl.builtin import on_codes


@on_codes("IF", specializes="the condition, if the branches differ in rank")
def if_(
    b: Builder, condition: Tensor, *inputs: Tensor, then_branch: Subgraph, else_branch: Subgraph
) -> list[Any]:
    return branch(b, condition, lambda: then_branch(*inputs), lambda: else_branch(*inputs))


@on_codes("WHILE")
def while_(b: Builder, *state: Tensor, cond: Subgraph, body: Subgraph) -> list[Any]:
    return while_loop(b, cond, body, state)


@on_codes("STABLEHLO_COMPOSITE")
def composite(b: Builder, *inputs: Tensor, decomposition: Subgraph) -> list[Any]:
    return decomposition(*inputs)
