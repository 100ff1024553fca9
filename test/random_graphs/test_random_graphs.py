"""The same few random graphs in each run. `python -m random_graphs` checks any number."""

from hypothesis import HealthCheck, Phase, given, settings, strategies
from random_graphs.trial import Trial


@settings(
    max_examples=50,
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],  # a smaller seed is no smaller graph; `opt-tool --reduce` finds one
    suppress_health_check=list(HealthCheck),
)
@given(seed=strategies.integers(0, 2**32))
def test_random_graphs(seed):
    Trial(seed).check()
