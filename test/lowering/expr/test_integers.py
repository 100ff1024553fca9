"""Simplified integer expressions keep their values, and stay within their bounds."""

import math
import random

import pytest

from lowerline.lowering.expr import integers, scalars
from lowerline.lowering.expr.nodes import Const, Opaque, Var, as_index
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.pipeline import compiling
from lowerline.support.dtypes import I64

MEANINGS = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "floordiv": lambda a, b: a // b if b else 0,
    "mod": lambda a, b: a % b if b else 0,
    "min": min,
    "max": max,
}
COMPARISONS = {"lt": lambda a, b: a < b, "le": lambda a, b: a <= b, "eq": lambda a, b: a == b}
EXTREMES = [0, 1, -1, 7, -12, 2**62, 2**63 - 1, -(2**63)]


def wrapped(number):
    return (number + 2**63) % 2**64 - 2**63


def evaluate(x, point):
    if x in point or isinstance(x, Const):
        return point[x] if x in point else x.number
    if isinstance(x, integers.SUMS):
        products = (
            c * math.prod(evaluate(f, point) for f in m) for m, c in integers.terms(x).items()
        )
        return wrapped(sum(products))
    return wrapped((MEANINGS | COMPARISONS)[x.op](*(evaluate(arg, point) for arg in x.args)))


@pytest.mark.parametrize("with_data", [False, True])
def test_random_expressions(with_data):
    for rng in map(random.Random, range(50)):
        with compiling():
            n, m, data = Opaque(I64, is_size=True), Opaque(I64, is_size=True), Opaque(I64)
            i, j, k = Var(n), Var(m), Var(4)
            points = []
            for _ in range(12):
                point = {n: rng.randint(1, 9), m: rng.randint(1, 9), data: rng.choice(EXTREMES)}
                point |= {i: rng.randrange(point[n]), j: rng.randrange(point[m])}
                points.append(point | {k: rng.randrange(4)})
            leaves = [n, m, i, j, k, i * m + j, i * 4 + k, *map(as_index, (1, 2, 4, 6, -3))]
            pool = [(x, [evaluate(x, p) for p in points]) for x in leaves + [data] * 4 * with_data]
            for _ in range(25):
                (a, left), (b, right) = rng.choice(pool), rng.choice(pool)
                for name, holds in COMPARISONS.items():
                    test = scalars.apply(Op(name), a, b)
                    assert [evaluate(test, p) for p in points] == [*map(holds, left, right)], test
                name = rng.choice([*MEANINGS, "floordiv", "mod"])
                expected = [wrapped(MEANINGS[name](*pair)) for pair in zip(left, right)]
                if name in ("floordiv", "mod") and 0 in right and not b.is_data:
                    continue  # a size that divides is taken not to be 0
                x = scalars.apply(Op(name), a, b)
                for each in (x, x if x.is_data else integers.recombined(x)):
                    assert [evaluate(each, p) for p in points] == expected, (name, a, b, each)
                assert x.low <= min(expected) and max(expected) <= x.high, (name, a, b, x)
                pool.append((x, expected))


def test_a_position_splits_into_its_indices_and_back():
    with compiling():
        shape = [Opaque(I64, is_size=True), 3, Opaque(I64, is_size=True)]
        indices = [Var(size) for size in shape]
        found = integers.delinearize(integers.linearize(indices, shape), shape)
        assert all(a is b for a, b in zip(found, indices))
        position = Var(60)
        assert integers.linearize(integers.delinearize(position, [4, 3, 5]), [4, 3, 5]) is position
