import numpy as np
import pytest
from models import run_node

import lowerline


def test_an_ignored_label_adds_nothing_even_beside_infinity(backend):
    x = np.float32([[-np.inf, -np.inf], [-3, -4]])
    assert run_node(backend, "NegativeLogLikelihoodLoss", x, [-100, 1], ignore_index=-100) == 4


def test_a_label_out_of_range_is_an_error(backend):
    with pytest.raises(lowerline.Error, match=r"class 2 is out of range \[0, 1\]"):
        run_node(backend, "SoftmaxCrossEntropyLoss", np.zeros((1, 2), np.float32), [2])
