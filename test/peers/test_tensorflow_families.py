"""The ops of `tensorflow_cases`, against TensorFlow's own results."""

import numpy as np
import pytest
from tensorflow_cases import DRAWS, FAMILIES, REFUSALS
from tensorflow_graphs import Model, assert_same, check_refused


def results(cases, backend):
    """Each output's name, our value and TensorFlow's, from one graph of all the cases."""
    distinct = {id(x): x for _, case in cases for x in case[1:]}

    def function(*placeholders):
        fed = dict(zip(distinct, placeholders))
        return [build(*(fed[id(x)] for x in feeds)) for _, (build, *feeds) in cases]

    model = Model(function, distinct.values(), backend != "interp")
    return zip(model.outputs, model.actual(backend), model.expected(), strict=True)


@pytest.mark.parametrize("name", FAMILIES)
def test_family(backend, name):
    differences = []
    for output, actual, expected in results(FAMILIES[name], backend):
        try:
            assert_same(actual, expected)
        except AssertionError:
            differences.append(f"{output}: {actual.tolist()}, not {expected.tolist()}")
    assert not differences, "\n".join(differences)


@pytest.mark.parametrize("name", REFUSALS)
def test_what_tensorflow_refuses_is_refused(name):
    message, graph = REFUSALS[name]
    check_refused("interp", message, *graph)


@pytest.mark.parametrize("backend", ["interp", "native"])
def test_random_values_have_tensorflows_distribution(backend):
    """By the largest gap between the two cumulative distributions, in the first 4,000 rows."""
    for output, actual, expected in results(DRAWS, backend):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), output
        for ours, theirs in zip(np.sort(actual[:4000].T), np.sort(expected[:4000].T), strict=True):
            ranks = [np.searchsorted(x, np.union1d(ours, theirs)) for x in (ours, theirs)]
            assert abs(ranks[0] - ranks[1]).max() < 0.05 * 4000, output
        if "Shuffle" in output:
            assert sorted(actual.flat) == sorted(expected.flat)
