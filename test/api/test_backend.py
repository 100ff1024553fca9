import numpy as np
import pytest
from models import parse
from onnx import helper

import lowerline
import lowerline.backend

X = np.float32([[1, -2], [3, 4]])


def test_inputs_and_outputs_by_position_or_name():
    model = parse('g (float[2, 2] x) => ("y:0", z) { "y:0" = Neg(x) z = Relu(x) }')
    prepared = lowerline.backend.prepare(model)
    for inputs in (X, [X], {"x": X}):
        outputs = prepared.run(inputs)
        assert outputs["y:0"].tolist() == (-X).tolist()
        assert outputs[1].tolist() == outputs.z.tolist() == [[1, 0], [3, 4]]
    with pytest.raises(lowerline.InputError, match="takes 1 inputs, not 2"):
        prepared.run([X, X])


def test_run_node_skips_absent_inputs():
    node = helper.make_node("Clip", ["x", "", "top"], ["y"])
    assert lowerline.backend.run_node(node, [X, np.float32(2)]).y.tolist() == [[1, -2], [2, 2]]


@pytest.mark.parametrize("version, expected", [(11, 0.25), (13, 0.5)])
def test_run_node_at_an_opset(version, expected):
    node, ones = helper.make_node("Softmax", ["x"], ["y"]), np.ones((1, 2, 2), np.float32)
    (y,) = lowerline.backend.run_node(node, [ones], opset_version=version, backend="interp")
    np.testing.assert_allclose(y, expected)


def test_only_the_cpu():
    assert lowerline.backend.supports_device("CPU")
    assert not lowerline.backend.supports_device("CUDA:0")
    with pytest.raises(lowerline.InputError, match="only device"):
        lowerline.backend.prepare(parse("g (float x) => (x) {}"), "CUDA")
