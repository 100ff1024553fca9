"""Einsum, as a series of contractions of two operands each."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.rules.registry import rule
from lowerline.support import dtypes
from lowerline.support.errors import ModelError

_Label = str | int
"""A letter, or for an axis of the ellipsis its position from the end."""
_SUBSCRIPTS = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")
_TYPICAL_SIZE = 64  # stands in for a dynamic size when the order of contractions is chosen
_CANDIDATES = 12  # how many operands the next contraction is chosen among


class _Term(NamedTuple):
    tensor: Tensor
    labels: Sequence[_Label]


def _labels(subscripts: str, unnamed: int) -> list[_Label]:
    if (parts := _SUBSCRIPTS.fullmatch(subscripts)) is None:
        raise ModelError(f'"{subscripts}" is not a list of subscripts')
    return [*parts[1], *(range(-unnamed, 0) if parts[2] else ()), *parts[3]]


def _parse(equation: str, inputs: Sequence[Tensor]) -> tuple[list[_Term], list[_Label]]:
    left, arrow, right = equation.replace(" ", "").partition("->")
    if len(parts := left.split(",")) != len(inputs):
        raise ModelError(f'"{equation}" takes {len(parts)} inputs, not {len(inputs)}')
    terms = [_Term(x, _labels(s, x.rank - len(s.replace(".", "")))) for s, x in zip(parts, inputs)]
    for subscripts, (x, labels) in zip(parts, terms):
        if len(labels) != x.rank:
            raise ModelError(f'"{subscripts}" does not fit an input of rank {x.rank}')
    known = {label for term in terms for label in term.labels}
    if not arrow:
        right = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    output = _labels(right, sum(isinstance(label, int) for label in known))
    if len(known.intersection(output)) != len(output):
        raise ModelError(f'the subscripts of "{right}" must differ and come from the inputs')
    return terms, output


def _labels_of(terms: Sequence[_Term]) -> list[_Label]:
    return list(dict.fromkeys(label for term in terms for label in term.labels))


def _contract(
    b: Builder, terms: Sequence[_Term], kept: Sequence[_Label], sizes: Mapping[_Label, Dim]
) -> _Term:
    summed = [label for label in _labels_of(terms) if label not in kept]

    def term(*indices: Expr) -> Expr:
        at, factors = dict(zip([*kept, *summed], indices)), []
        for x, labels in terms:
            index = b.broadcast_indices(x.shape, [at[k] for k in labels], shape_of(labels))
            factors.append(x[index].cast(dtypes.widened(x.dtype)))
        return math.prod(factors[1:], start=factors[0])

    def shape_of(labels: Sequence[_Label]) -> list[Dim]:
        return [b.resolve(sizes[label]) for label in labels]

    def element(*outer: Expr) -> Expr:
        return b.fold("add", shape_of(summed), lambda *inner: term(*outer, *inner))

    return _Term(b.compute(shape_of(kept), element), kept)


@rule("Einsum")
def einsum(b: Builder, *inputs: Tensor, equation: str) -> Tensor:
    terms, output = _parse(equation, inputs)
    sizes: dict[_Label, Dim] = {}
    for x, labels in terms:
        for label, size in zip(labels, x.shape):
            b.same(size, x.shape[labels.index(label)], "{} has no diagonal {}", x.shape, label)
            (sizes[label],) = b.broadcast_shapes([sizes.get(label, 1)], [size])

    users = Counter(label for term in terms for label in set(term.labels))

    def kept(chosen: Sequence[int]) -> list[_Label]:
        """The labels of some terms that the others or the output still need."""
        own = Counter(label for k in chosen for label in dict.fromkeys(terms[k].labels))
        return [label for label, count in own.items() if label in output or users[label] > count]

    def work(chosen: Sequence[int]) -> int:
        extents = (sizes[label] for label in _labels_of([terms[k] for k in chosen]))
        return math.prod(n if isinstance(n, int) else _TYPICAL_SIZE for n in extents)

    for k, term in enumerate(terms):  # diagonals, and sums that concern one operand only
        if len(terms) > 1 and kept([k]) != term.labels:
            terms[k] = _contract(b, [term], kept([k]), sizes)
    while len(terms) > 2:
        pair = min(combinations(range(len(terms))[:_CANDIDATES], 2), key=work)
        result = _contract(b, [terms[k] for k in pair], kept(pair), sizes)
        users.subtract(label for k in pair for label in terms[k].labels)
        users.update(result.labels)
        terms[pair[0]] = result
        del terms[pair[1]]
    return _contract(b, terms, output, sizes).tensor.cast(inputs[0].dtype)
