import numpy as np
import pytest
from models import assert_close, normal, run_node
from numpy.testing import assert_array_equal

import lowerline


@pytest.mark.parametrize("dynamic", [False, True])
def test_an_empty_contraction_gives_zeros(backend, dynamic):
    result = run_node(backend, "MatMul", normal(20, 0), normal(0, 40), dynamic=dynamic)
    assert_array_equal(result, np.zeros((20, 40), np.float32), strict=True)


@pytest.mark.parametrize("op", ["MatMul", "Gemm"])
@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_64_bit_integers_are_exact(backend, op, dtype):
    x, y = np.random.default_rng(0).integers(0, 2**29, (2, 20, 20)).astype(dtype)
    assert_array_equal(run_node(backend, op, x, y), x @ y, strict=True)


@pytest.mark.parametrize("op", ["MatMul", "Gemm"])
def test_float16_accumulates_in_float32(backend, op):
    x = np.ones((2, 4096), np.float16)
    assert_array_equal(
        run_node(backend, op, x, x.T), np.full((2, 2), 4096, np.float16), strict=True
    )


def test_a_dynamic_batch_of_one_broadcasts(backend):
    x, y = normal(1, 2, 3), normal(4, 3, 5)
    assert_close([run_node(backend, "MatMul", x, y, dynamic=True)], [x @ y])


def test_grouped_products_with_an_unused_group(backend):
    x, w, bias = normal(9, 5), normal(4, 5, 18), normal(4, 18)
    choices = np.random.default_rng(0).choice([0, 2, 3], (9, 2))
    result = run_node(backend, "GroupedMatMul", x, w, choices, bias, opset=29, dynamic=True)
    assert_close([result], [np.einsum("mk,mskn->msn", x, w[choices]) + bias[choices]])
    with pytest.raises(lowerline.Error, match="group 4 is out of range"):
        run_node(backend, "GroupedMatMul", x, w, choices + 1, opset=29)
