import numpy as np
from models import normal, run_node
from numpy.testing import assert_allclose


def test_large_matrices(backend):
    x = normal(2, 30, 30)
    assert_allclose(run_node(backend, "Det", x, dynamic=True), np.linalg.det(x.astype(float)), 1e-6)


def test_pivots_that_are_zero_or_out_of_scale(backend):
    x = [np.eye(3)[[1, 0, 2]], np.eye(3)[[1, 2, 0]], np.ones((3, 3)), np.diag([1e30, 1e30, 1e-30])]
    assert_allclose(run_node(backend, "Det", np.float32(x)), [-1, 1, 0, 1e30], 1e-6)


def test_an_empty_matrix(backend):
    assert run_node(backend, "Det", normal(0, 0)) == 1
