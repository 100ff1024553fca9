"""Ops with subgraphs. Branches and loops also pass the tensor lists of Flex ops."""

from typing import Any

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.builder.subgraphs import Subgraph, branch, while_loop
from lowerline.lowering.rules.registry import rule
from lowerline.lowering.rules.tfl.builtin import on_codes


@rule("IF", domain="tfl", specializes="the condition, if the branches differ in rank")
def if_(
    b: Builder,
    condition: Tensor,
    *inputs: Any,
    then_branch: Subgraph,
    else_branch: Subgraph,
    **quantization: Any,
) -> list[Any]:
    return branch(b, condition, lambda: then_branch(*inputs), lambda: else_branch(*inputs))


@rule("WHILE", domain="tfl")
def while_(
    b: Builder, *state: Any, cond: Subgraph, body: Subgraph, **quantization: Any
) -> list[Any]:
    return while_loop(b, cond, body, state)


@on_codes("STABLEHLO_COMPOSITE")
def composite(b: Builder, *inputs: Tensor, decomposition: Subgraph) -> list[Any]:
    return decomposition(*inputs)
