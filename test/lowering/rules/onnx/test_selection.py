import tracemalloc

import numpy as np
import pytest
from models import assert_close, assert_matches_onnxruntime, load, node_model, run_node
from serving import resident

import lowerline


def test_non_zero_finds_any_number_of_elements_with_one_session(backend):
    model, _ = node_model("NonZero", [np.zeros((1, 1))], dynamic=True)
    session = lowerline.InferenceSession(model, backend=backend)
    for x in (np.array([[0, np.nan], [-0.0, 2]]), np.zeros((2, 3)), np.zeros((0, 3)), np.eye(4)):
        assert_close(session.run(None, {"x0": x}), [np.array(np.nonzero(x))])


@pytest.mark.parametrize("node", ["NonZero(mask)", "Compress(mask, mask)"])
def test_memory_follows_the_result(backend, node):
    """Native code still holds its memory after a run, and that of numpy can be traced."""
    session, mask = (
        load(f"g (bool[n] mask) => (y) {{ y = {node} }}", backend),
        np.full(30 << 20, False),
    )
    mask[3] = True
    session.run(None, {"mask": mask[:9]})
    before = resident()
    tracemalloc.start()
    try:
        assert session.run(None, {"mask": mask})[0].size == 1
        assert max(tracemalloc.get_traced_memory()[1], resident() - before) < 24 << 20
    finally:
        tracemalloc.stop()


def test_non_zero_of_a_scalar_has_no_coordinates(backend):
    assert run_node(backend, "NonZero", np.float32(3)).shape == (0, 1)


@pytest.mark.parametrize(
    "x",
    [
        np.array([np.nan, 1, -np.inf, np.nan, 0, -0.0, 1]),
        np.array([2**64 - 1, 0, 2**63, 0], np.uint64),
        np.array(["b", "", "ab", "b"], object),
        np.zeros(0),
    ],
)
def test_unique_values(backend, x):
    results = run_node(backend, "Unique", x, outputs=4, dynamic=True)
    for result, expected in zip(results, np.unique(x, True, True, True), strict=True):
        np.testing.assert_array_equal(result, expected)


def test_unique_slices_are_in_dictionary_order(backend):
    x = np.random.default_rng(0).integers(-1, 1, (5, 40))
    results = run_node(backend, "Unique", x, axis=1, outputs=4)
    assert_close(results, np.unique(x, True, True, True, axis=1), 0)


@pytest.mark.parametrize("lowest", [0.95, 2])
def test_suppression_when_few_scores_pass(backend, lowest):
    random = np.random.default_rng(0).random
    boxes, scores = random((2, 60, 4), np.float32), random((2, 3, 60), np.float32)
    scores[0, 1, :9] = np.nan
    inputs = [boxes, scores, [40], np.float32([0.2]), np.float32([lowest])]
    assert_matches_onnxruntime(backend, *node_model("NonMaxSuppression", inputs, dynamic=True))


def test_suppression_in_several_images_and_classes(backend):
    random = np.random.default_rng(0).random
    boxes, scores = random((2, 30, 4), np.float32), random((2, 3, 30), np.float32).round(1)
    inputs = [boxes, scores, [2**63 - 1], np.float32([0.2]), np.float32([0.3])]
    assert_matches_onnxruntime(backend, *node_model("NonMaxSuppression", inputs, dynamic=True))
