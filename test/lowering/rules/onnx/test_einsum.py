import numpy as np
import pytest
from models import assert_close, normal, run_node

import lowerline


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ab,cd,bc", [(2, 3), (4, 5), (3, 4)]),
        ("iij,kl->jk", [(3, 3, 2), (4, 5)]),
        ("...ij, ...jk -> k...", [(2, 1, 3, 4), (5, 4, 2)]),
        ("ij,ij->i", [(3, 1), (3, 4)]),
        ("bA,", [(2, 3), ()]),
        ("ij,jk", [(2, 0), (0, 3)]),
    ],
)
@pytest.mark.parametrize("dynamic", [False, True])
def test_equations(backend, equation, shapes, dynamic):
    inputs = [normal(*shape, seed=seed) for seed, shape in enumerate(shapes)]
    result = run_node(backend, "Einsum", *inputs, equation=equation, dynamic=dynamic)
    assert_close([result], [np.einsum(equation, *inputs, optimize=True)])


def test_a_chain_is_contracted_in_pairs(backend):
    x = normal(64, 64)  # as one loop nest, this would be 64 ** 6 steps
    result = run_node(backend, "Einsum", *[x] * 5, equation="ab,cd,ef,bc,de->af")
    assert_close([result], [np.linalg.matrix_power(x, 5)])


@pytest.mark.parametrize("equation", ["i", "ij,jk", "ij->k", "ij->ii", "i1", "ij.."])
def test_bad_equations(equation):
    with pytest.raises(lowerline.Error, match="subscripts|inputs|does not fit"):
        run_node("interp", "Einsum", normal(2, 2), equation=equation)
