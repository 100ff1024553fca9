import numpy as np
import pytest
from models import run_node

import lowerline


def test_a_range_of_int64_never_passes_through_floats(backend):
    start = 2**62 + 1
    assert run_node(backend, "Range", start, start - 3, -2).tolist() == [start, start - 2]


def test_an_endless_range_is_an_error(backend):
    with pytest.raises(lowerline.Error, match='"node".*too large'):
        run_node(backend, "Range", *np.float32([0, np.inf, 1]))


@pytest.mark.parametrize(("opset", "expected"), [(9, [0, 0]), (11, [0, 1])])
def test_one_hot_counts_from_the_end_since_opset_11(backend, opset, expected):
    assert run_node(backend, "OneHot", [-1], 2, [0, 1], opset=opset).tolist() == [expected]
