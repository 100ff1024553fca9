"""`b.iterate`, wherever a rule may put it."""

import numpy as np
import pytest
from models import node_model

import lowerline

NEXT, X = np.array([1, 2, 3, 4, 0, 9]), np.array([0, 3, 5, 2, 1] * 5)


def walked(counts, starts):
    def end(count, node):
        return end(count - 1, NEXT[min(node, 5)]) if count > 0 else node

    return np.vectorize(end)(counts, starts)


def walk(b, count, start):
    table = b.constant(NEXT)
    return b.iterate(count, start, lambda node: table[node])


CASES = {
    "Counts": (lambda b, x: b.map(lambda v: walk(b, v - 1, v), x), walked(X - 1, X)),
    "Chained": (lambda b, x: b.map(lambda v: walk(b, 2, walk(b, v, 0)), x), walked(X + 2, 0)),
    "Nested": (
        lambda b, x: b.map(lambda v: b.iterate(3, v, lambda node: walk(b, 2, node)), x),
        walked(6, X),
    ),
    "Summed": (
        lambda b, x: b.compute([2], lambda i: b.fold("add", x.shape, lambda k: walk(b, i, x[k]))),
        [X.sum(), walked(1, X).sum()],
    ),
    "Padded": (
        lambda b, x: b.pad(b.map(lambda v: walk(b, 20, v), x), [1], [0]),
        [0, *walked(20, X)],
    ),
    "Scalar": (lambda b, x: x + b.scalar(walk(b, x[1], 0)), X + 3),
    "Constant": (lambda b, x: x + b.compute([25], lambda i: walk(b, i, 0)), X + np.arange(25) % 5),
}


@pytest.mark.parametrize("name", CASES)
def test_iterate(backend, name, private_rules):
    lowerline.register_op(name, "test.iterate")(CASES[name][0])
    model, feeds = node_model(name, [X], domain="test.iterate", dynamic=True)
    model.opset_import.add(domain="test.iterate", version=1)
    (result,) = lowerline.InferenceSession(model, backend=backend).run(None, feeds)
    np.testing.assert_array_equal(result, CASES[name][1])
