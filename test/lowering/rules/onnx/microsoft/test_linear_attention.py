"""The layers with a state of fixed size against ONNX Runtime."""

import numpy as np
import pytest
from contrib_ops import check, models_of, run
from models import assert_close, normal
from perturbed_onnx import assert_perturbations_are_safe

X, TAPS, BIAS = normal(2, 6, 4), normal(6, 1, 3), normal(6)


def recurrence(queries, keys, heads, **options):
    inputs = [normal(2, 3, 4 * queries), normal(2, 3, 4 * keys, seed=1) / 2]
    inputs += [normal(2, 3, 5 * heads), normal(2, heads, 4, 5)]
    inputs += [-abs(normal(2, 3, heads)), abs(normal(2, 3, heads, seed=1)) / 2]
    counts = {"q_num_heads": queries, "kv_num_heads": heads}
    return "LinearAttention", inputs, {"outputs": 2, **counts, **options}


CASES = {
    "convolution": (
        "CausalConvWithState",
        [X, TAPS, BIAS, normal(2, 6, 2)],
        {"activation": "silu", "outputs": 2},
    ),
    "dilated, channels last": (
        "CausalConvWithState",
        [normal(2, 3, 2, 3), TAPS, None, normal(2, 4, 2, 3)],
        {"channels_last": 1, "dilation": 2, "outputs": 2},
    ),
    "shared states": recurrence(4, 2, 2),
    "shared queries and keys": recurrence(2, 2, 4, scale=0.3),
    "decay and rate": (
        "LinearAttentionGate",
        [X, normal(4), normal(4, seed=1), normal(2, 6, 4, seed=1)],
        {"outputs": 2},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_with_dynamic_sizes(case):
    check("interp", CASES[case], dynamic=True)


def test_native():
    check("native", CASES["shared queries and keys"], dynamic=False)


def test_perturbed_nodes_are_safe(request):
    assert_perturbations_are_safe(models_of(CASES), request.config, 6)


@pytest.mark.parametrize("window", [2, 5])
@pytest.mark.parametrize(
    ("case", "axis", "timed"), [("convolution", 2, [0]), ("shared states", 1, [0, 1, 2, 4, 5])]
)
def test_a_window_has_the_states_after_the_last_tokens(case, axis, timed, window):
    """ONNX Runtime has this only for GPUs."""
    op, inputs, options = CASES[case]

    def state_after(count):
        first = [x.take(range(count), axis) if k in timed else x for k, x in enumerate(inputs)]
        return run(op, *first, **options)[1] if count > 0 else np.zeros_like(inputs[3])

    length, past = inputs[0].shape[axis], np.stack([inputs[3] + k for k in range(window)][::-1])
    states = np.stack([state_after(length - k) for k in range(window)][::-1])
    results = run(op, *inputs[:3], past, *inputs[4:], state_window=window, dynamic=True, **options)
    assert_close(results, [run(op, *inputs, **options)[0], states])
