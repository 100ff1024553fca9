"""Branches, loops and assertions."""

from collections.abc import Sequence
from typing import Any

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.builder.subgraphs import Subgraph, branch, truth, while_loop
from lowerline.lowering.rules.common.composing import integer
from lowerline.lowering.rules.tf.common import rule
from lowerline.support.dtypes import STRING
from lowerline.support.errors import ModelError

_RANKS = "the branch, if the branches differ in rank"
_QUOTED = 8  # strings of each tensor, in the message of a failed assertion


@rule("If", "StatelessIf", specializes=_RANKS)
def if_(
    b: Builder, condition: Tensor, *inputs: Any, then_branch: Subgraph, else_branch: Subgraph
) -> list[Any]:
    """A scalar is true unless it is 0; any other tensor, unless it is empty."""
    holds = b.constant(condition.size > 0) if condition.rank else condition
    return branch(b, holds, lambda: then_branch(*inputs), lambda: else_branch(*inputs))


@rule("Case", "StatelessCase", specializes=_RANKS)
def case(b: Builder, index: Tensor, *inputs: Any, branches: Sequence[Subgraph]) -> list[Any]:
    """An index out of range takes the last branch."""
    if not branches:
        raise ModelError("there are no branches")
    given = integer(b, index)
    chosen = b.select(given < 0, len(branches), given)

    def among(first: int, end: int) -> list[Any]:
        if (middle := (first + end) // 2) == first:
            return branches[first](*inputs)
        return branch(b, chosen < middle, lambda: among(first, middle), lambda: among(middle, end))

    return among(0, len(branches))


@rule("While", "StatelessWhile")
def while_(b: Builder, *state: Any, cond: Subgraph, body: Subgraph) -> list[Any]:
    return while_loop(b, cond, body, state)


@rule("Assert")
def assert_(b: Builder, condition: Tensor, *data: Tensor, summarize: int = 3) -> Tensor:
    """It gives its condition, for the ops that must wait for it to take as an input."""
    constants = (x.array for x in data if x.dtype == STRING and x.array is not None)
    words = " ".join(str(text) for array in constants for text in array.flat[:_QUOTED])
    b.check(truth(b, condition), "assertion failed: {}", words or "the condition is false")
    return condition


@rule("Print")
def print_(b: Builder, x: Any, *data: Any, **format: Any) -> Any:
    """Compiled models print nothing."""
    return x
