"""Work grows in step with a model's size, and the depth of recursion does not grow."""

import cProfile
import pstats

import pytest
from large_graphs import KINDS, large_model
from models import assert_matches_onnxruntime

import lowerline


def calls(kind, nodes):
    """Of Python functions, which unlike seconds are the same in every run."""
    module = lowerline.import_model(large_model(kind, nodes)[0])
    with cProfile.Profile() as profile:
        lowerline.lower(module, "loops")
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("kind", KINDS)
def test_three_times_the_nodes_take_three_times_the_work(kind):
    calls(kind, 5)
    assert calls(kind, 150) < 3.7 * calls(kind, 50)


@pytest.mark.parametrize("kind", ["views", "reshapes", "sizes"])
def test_a_chain_that_is_longer_than_the_stack(kind):
    assert_matches_onnxruntime("native", *large_model(kind, 1500))


@pytest.mark.parametrize("kind", KINDS)
def test_results(kind):
    assert_matches_onnxruntime("native", *large_model(kind, 70))
