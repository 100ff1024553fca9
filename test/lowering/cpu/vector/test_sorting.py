"""Sorting takes three ways: by insertion, by radix among likely keys, and by radix among all."""

import numpy as np
import pytest
from models import node_model, run_node

import lowerline

LENGTH = 300


@pytest.mark.parametrize("dtype", ["f4", "f8", "i1", "u2", "i8"])
@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_is_a_stable_sort_cut_short(dtype, largest):
    generator = np.random.default_rng(0)
    spread = generator.standard_normal(LENGTH) * 40
    rows = [spread, generator.integers(0, 3, LENGTH), np.sort(spread), np.zeros(LENGTH)]
    x = np.array(rows).astype(dtype if dtype[0] == "f" else "i8").astype(dtype)
    model, feeds = node_model("TopK", [x, [1]], outputs=2, dynamic=True, largest=largest)
    session = lowerline.InferenceSession(model)
    order = np.argsort(x.astype(float) * (-1 if largest else 1), kind="stable")
    for count in (0, 2, 32, 33, 149, 150, LENGTH):
        values, indices = session.run(None, feeds | {"x1": np.array([count])})
        np.testing.assert_array_equal(indices, order[:, :count])
        np.testing.assert_array_equal(values, np.take_along_axis(x, indices, 1))


def test_constant_keys_with_a_count_from_the_caller(backend):
    keys = np.array([3, 9, 1, 7], np.float32)
    values, indices = run_node(backend, "TopK", keys, [2], outputs=2, constant=[0])
    assert (values.tolist(), indices.tolist()) == ([9, 7], [1, 3])
