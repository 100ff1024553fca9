import numpy as np
import pytest
from models import assert_close, normal, parse, run_node

import lowerline


def test_a_size_that_turns_out_to_be_zero_copies_the_input_size(backend):
    graph = """g (float[a, b] x, float[n] like) => (float[?, ?] y) {
        size = Shape(like)
        target = Concat<axis = 0>(size, rest)
        y = Reshape(x, target)
    }"""
    session = lowerline.InferenceSession(parse(graph, rest=np.array([-1])), backend=backend)
    for n, shape in [(3, (3, 4)), (0, (2, 6))]:
        assert session.run(None, {"x": normal(2, 6), "like": normal(n)})[0].shape == shape


def test_expand_broadcasts_a_dynamic_size_of_one_in_both_directions(backend):
    x = normal(1, 3)
    assert_close([run_node(backend, "Expand", x, [2, 1], dynamic=True)], [np.tile(x, (2, 1))], 0)


def test_old_versions(backend):
    x = normal(2, 3)
    assert run_node(backend, "Reshape", x, shape=[-1, 2], opset=1).shape == (3, 2)
    assert run_node(backend, "Concat", x, x, opset=1).shape == (2, 6)
    parts = run_node(backend, "Split", x, np.float32([1, 2]), axis=1, outputs=2, opset=1)
    assert_close(parts, [x[:, :1], x[:, 1:]], 0)


@pytest.mark.parametrize(
    ("op", "sizes", "outputs", "message"),
    [
        ("Reshape", [4, -1], 1, r"cannot reshape 6 \(6 elements\) to 4x-1"),
        ("Reshape", [-1, -1], 1, "only one size can be -1"),
        ("Split", [4, 3], 2, "cannot split a size of 6"),
        ("Split", [7, -1], 2, "cannot be negative"),
        ("Split", [2, 2, 2], 2, "cannot split into 3 parts for 2 outputs"),
    ],
)
def test_sizes_that_do_not_fit(backend, op, sizes, outputs, message):
    with pytest.raises(lowerline.Error, match=f'"node".*{message}'):
        run_node(backend, op, normal(6), sizes, outputs=outputs)
