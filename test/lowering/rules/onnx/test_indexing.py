import numpy as np
import pytest
from models import node_model, normal, run_node

import lowerline

LOW, HIGH = -(2**63), 2**63 - 1
SLICES = {
    (0, HIGH, 1): [0, 1, 2, 3, 4],
    (LOW, HIGH, 2): [0, 2, 4],
    (HIGH, LOW, -1): [4, 3, 2, 1, 0],
    (-1, -1000, -3): [4, 1],
    (1, HIGH, HIGH): [1],
    (HIGH, LOW, LOW): [4],
    (LOW, LOW, -1): [0],
    (1000, HIGH, 1): [],
    (3, 1, 1): [],
}


def test_slice_bounds_that_only_a_run_knows(backend):
    model, feeds = node_model("Slice", [np.arange(5), [0], [0], None, [1]], dynamic=True)
    session = lowerline.InferenceSession(model, backend=backend)
    for bounds, expected in SLICES.items():
        feeds |= {name: np.array([n]) for name, n in zip(["x1", "x2", "x4"], bounds)}
        assert session.run(None, feeds)[0].tolist() == expected


@pytest.mark.parametrize("dynamic", [False, True])
def test_constant_slice_bounds(backend, dynamic):
    for (start, end, step), expected in SLICES.items():
        inputs = np.arange(5), [start], [end], None, [step]
        y = run_node(backend, "Slice", *inputs, constant=[1, 2, 4], dynamic=dynamic)
        assert y.tolist() == expected


@pytest.mark.parametrize(
    ("op", "indices", "message"),
    [
        ("Gather", [1, 2], r"index 2 is out of range \[-2, 1\]"),
        ("GatherElements", [[0, -3]], r"index -3 is out of range \[-2, 1\]"),
        ("GatherElements", [[0, 0, 0, 0]], "indices of 1x4 do not fit data of 2x3"),
        ("GatherND", [[0, 0], [1, HIGH]], rf"index \[1, {HIGH}\] is out of range for sizes of 2x3"),
        ("ReverseSequence", [1, 3, 0], r"length 3 is out of range \[0, 2\]"),
    ],
)
def test_indices_out_of_range_are_errors_that_name_the_node(backend, op, indices, message):
    with pytest.raises(lowerline.Error, match=f'"node".*{message}'):
        run_node(backend, op, normal(2, 3), indices, dynamic=True)


def test_no_indices_fit_even_no_data(backend):
    y = run_node(backend, "GatherND", normal(0, 3), np.zeros((0, 1), np.int32), dynamic=True)
    assert y.shape == (0, 3)
