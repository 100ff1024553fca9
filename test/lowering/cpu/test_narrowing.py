"""float32 weights that fit 16 bits exactly are stored so."""

import ml_dtypes
import numpy as np
import pytest
from guard_pages import run_fenced
from models import normal, parse

import lowerline


def product(w, rows="n"):
    return parse(f"g (float[{rows}, 512] x) => (y) {{ y = MatMul(x, w) }}", w=w)


def stored_types(model):
    ops = lowerline.lower(lowerline.import_model(model), "vector", cpu="avx2").walk()
    return {op.value.data.dtype for op in ops if op.name == "ll.constant"}


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float16])
def test_weights_that_fit_are_narrow_and_give_the_same_products(dtype):
    w = normal(512, 300).astype(dtype)
    w[0, :3] = -0.0, ml_dtypes.finfo(dtype).smallest_subnormal, ml_dtypes.finfo(dtype).max
    session = lowerline.InferenceSession(model := product(w.astype(np.float32)))
    assert {x.itemsize for x in stored_types(model)} == {2}
    for rows in (1, 2, 512):
        (y,) = run_fenced(session, {"x": np.eye(rows, 512, dtype=np.float32)})
        np.testing.assert_array_equal(y, w[:rows].astype(np.float32))


@pytest.mark.parametrize("odd", [1 + 2**-12, 1e-42, 65537.0])
def test_one_weight_that_does_not_fit_keeps_all_wide(odd):
    w = np.ones((512, 300), np.float32)
    w[-1, -1] = odd
    assert stored_types(product(w)) == {np.dtype(np.float32)}


def test_many_rows_keep_the_weights_wide():
    assert stored_types(product(np.ones((512, 300), np.float32), 100)) == {np.dtype(np.float32)}
