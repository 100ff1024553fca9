import numpy as np
import pytest
from models import assert_close, assert_matches_onnxruntime, node_model, normal, run_node

import lowerline

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def inputs(op, sides=1, lengths=(5, 2, 0)):
    width = 4 * GATES[op]
    weights = [normal(sides, width, 2), normal(sides, width, 4) / 2, normal(sides, 2 * width)]
    memory = [normal(sides, 3, 4, seed=1), normal(sides, 12)] if op == "LSTM" else []
    lengths = None if lengths is None else np.array(lengths, np.int32)
    return [normal(5, 3, 2), *weights, lengths, normal(sides, 3, 4), *memory]


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("RNN", {"direction": "reverse", "clip": 0.5}),
        (
            "RNN",
            {"activations": ["ScaledTanh"], "activation_alpha": [2.0], "activation_beta": [0.5]},
        ),
        ("GRU", {"direction": "bidirectional"}),
        ("GRU", {"direction": "reverse", "linear_before_reset": 1, "clip": 1.0}),
        ("LSTM", {"direction": "bidirectional", "clip": 0.7}),
        (
            "LSTM",
            {
                "input_forget": 1,
                "activations": ["HardSigmoid", "Softsign", "LeakyRelu"],
                "activation_alpha": [0.3, 0.1],
                "activation_beta": [0.4],
            },
        ),
    ],
)
def test_each_row_runs_for_its_own_length(backend, op, attributes):
    given = inputs(op, 2 if attributes.get("direction") == "bidirectional" else 1)
    options = {"outputs": 2 + (op == "LSTM"), "dynamic": True, "constant": (1, 2, 3)}
    assert_matches_onnxruntime(
        backend, *node_model(op, given, hidden_size=4, **options, **attributes)
    )


def test_the_batch_may_come_first(backend):
    given = inputs("LSTM", 2, None)
    options = {"outputs": 3, "direction": "bidirectional"}
    y, h, c = run_node(backend, "LSTM", *given, **options)
    turned = [x.swapaxes(0, 1) if i in (0, 5, 6) else x for i, x in enumerate(given)]
    results = run_node(backend, "LSTM", *turned, layout=1, **options)
    assert_close(results, [y.transpose(2, 0, 1, 3), h.swapaxes(0, 1), c.swapaxes(0, 1)])


def test_float16_keeps_its_state_in_float32(backend):
    narrow = [x.astype(np.float16) for x in inputs("GRU")[:4]]
    wide = run_node(backend, "GRU", *(x.astype(np.float32) for x in narrow))
    assert_close([run_node(backend, "GRU", *narrow)], [wide.astype(np.float16)], 1e-3)


def test_lengths_beyond_the_input_are_refused(backend):
    with pytest.raises(lowerline.Error, match="sequence length 6 is out of range"):
        run_node(backend, "RNN", *inputs("RNN", lengths=(5, 6, 1)))
