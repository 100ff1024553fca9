"""Ops with subgraphs: branches and loops."""

from collections.abc import Sequence
from typing import Any

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.builder.containers import Maybe
from lowerline.lowering.builder.subgraphs import Step, Subgraph, branch, iterate, row, truth
from lowerline.lowering.rules.common.arguments import counted
from lowerline.lowering.rules.registry import rule
from lowerline.support.dtypes import I64
from lowerline.support.errors import ModelError


@rule("If", specializes="the condition, if the branches differ in rank")
def if_(
    b: Builder, condition: Tensor, *, then_branch: Subgraph, else_branch: Subgraph
) -> list[Any]:
    return branch(b, condition, then_branch, else_branch)


@rule("Loop")
def loop(
    b: Builder,
    trips: Tensor | None = None,
    condition: Tensor | None = None,
    *state: Any,
    body: Subgraph,
) -> list[Any]:
    carried = len(state)
    if len(body.inputs) != 2 + carried or body.output_count < 1 + carried:
        raise ModelError(f"the body does not take and give the {carried} carried values")
    # Older exporters declare the iteration number and the condition as vectors of one element.
    counter_shape, flag_shape = ([1] * len(port.shape or ()) for port in body.inputs[:2])
    optional: list[bool] = []

    def step(i: Expr, *values: Any) -> Step:
        again, *results = body(b.full(counter_shape, i), b.full(flag_shape, True), *values)
        optional[:] = [isinstance(x, Maybe) for x in results]
        # Without a condition input, the specification ignores `again`. ONNX Runtime does not, and
        # exporters write a `break` so.
        return Step(results[:carried], results[carried:], again)

    count = None if trips is None else trips.cast(I64).item()
    start = truth(b, True if condition is None else condition)
    never_runs = b.knows(~start) or (count is not None and b.knows(count <= 0))
    if never_runs and body.output_count == 1 + carried:  # the body need not even fit the state
        return list(state)
    fixed = [i for i in range(carried) if body.forwards(2 + i, 1 + i)]
    last, stacks = iterate(b, step, state, count, start, fixed)
    last = [x.get(b) if isinstance(x, Maybe) and not o else x for x, o in zip(last, optional)]
    return [*last, *stacks]


def _length(b: Builder, tensors: Sequence[Tensor], axis: int) -> Dim:
    length = tensors[0].shape[tensors[0].axis(axis)]
    for x in tensors[1:]:
        size = x.shape[x.axis(axis)]
        length = b.same(length, size, "the inputs differ in length: {} and {}", length, size)
    return length


def _each(values: Sequence[int] | None, count: int, what: str) -> Sequence[int]:
    return counted(f"the {what}", values, count) if values else [0] * count


def _split(inputs: Sequence[Tensor], scanned: int) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
    if not 0 < scanned <= len(inputs):
        raise ModelError(f"cannot scan {scanned} of {len(inputs)} inputs")
    return inputs[:-scanned], inputs[-scanned:]


def _scan(
    b: Builder,
    body: Subgraph,
    state: Sequence[Tensor],
    sources: Sequence[Tensor],
    backwards: Sequence[int] | None,
    length: Dim,
) -> tuple[list[Tensor], list[Tensor]]:
    """Along the first axis."""
    backwards = _each(backwards, len(sources), "input directions")

    def step(i: Expr, *values: Tensor) -> Step:
        rows = [row(b, x, length - 1 - i if back else i) for x, back in zip(sources, backwards)]
        results = body(*values, *rows)
        return Step(results[: len(state)], results[len(state) :])

    return iterate(b, step, state, length)


@rule("Scan", since=8)
def batched_scan(
    b: Builder,
    lengths: Tensor | None,
    *inputs: Tensor,
    body: Subgraph,
    num_scan_inputs: int,
    directions: Sequence[int] | None = None,
) -> list[Tensor]:
    """Every input has a batch axis first, and each row of the batch is scanned on its own."""
    state, sources = _split(inputs, num_scan_inputs)
    batch = _length(b, inputs if lengths is None else [lengths, *inputs], 0)
    longest = _length(b, sources, 1)
    if lengths is not None:
        b.check_range(lengths, 0, longest + 1, "sequence length")

    def step(n: Expr) -> Step:
        length = longest if lengths is None else b.size(lengths[n])
        initial, rows = ([row(b, x, n) for x in part] for part in (state, sources))
        last, stacks = _scan(b, body, initial, rows, directions, length)
        padded = [b.compute([longest, *x.shape[1:]], lambda *i, x=x: x.get(i)) for x in stacks]
        return Step([], [*last, *padded])

    return iterate(b, step, [], batch)[1]


@rule("Scan", since=9)
def scan(
    b: Builder,
    *inputs: Tensor,
    body: Subgraph,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] | None = None,
    scan_input_directions: Sequence[int] | None = None,
    scan_output_axes: Sequence[int] | None = None,
    scan_output_directions: Sequence[int] | None = None,
) -> list[Tensor]:
    state, sources = _split(inputs, num_scan_inputs)
    axes = _each(scan_input_axes, len(sources), "input axes")
    sources = [b.move_axis(x, axis, 0) for x, axis in zip(sources, axes)]
    length = _length(b, sources, 0)
    last, stacks = _scan(b, body, state, sources, scan_input_directions, length)
    axes = _each(scan_output_axes, len(stacks), "output axes")
    backwards = _each(scan_output_directions, len(stacks), "output directions")
    stacks = [b.slice(x, 0, length - 1, length, -1) if r else x for x, r in zip(stacks, backwards)]
    return [*last, *(b.move_axis(x, 0, axis) for x, axis in zip(stacks, axes))]
