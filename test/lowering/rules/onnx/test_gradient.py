import numpy as np
import pytest
from models import normal, parse
from onnx import helper

import lowerline


def session(backend, nodes):
    model = parse(f"""
        g (double[?, ?] x, double[?, ?] w, double[?] c) => (y, dx, dw, dc) {{
            {nodes}
            dx, dw, dc = ai.onnx.preview.training.Gradient<xs=["x", "w", "c"], y="y">(x, w, c)
        }}""")
    model.opset_import.append(helper.make_opsetid("ai.onnx.preview.training", 1))
    return lowerline.InferenceSession(model, backend=backend)


def feeds(biases=3):
    shapes = {"x": (2, 4), "w": (3, 4), "c": (biases,)}
    return {name: normal(*shape).astype(float) for name, shape in shapes.items()}


@pytest.mark.parametrize(
    ("nodes", "biases"),
    [
        (
            "h = Gemm<transB=1, alpha=2.0>(x, w, c)  t = Tanh(h)  m = Mul(t, h)  y = ReduceMean(m)",
            3,
        ),
        ("v = Transpose(w)  h = MatMul(x, v)  e = Exp(c)  q = Div(h, e)  y = Sigmoid(q)", 1),
        ("s = Sin(x)  r = Relu(s)  f = Flatten<axis=0>(r)  y = ReduceSum(f)", 3),
    ],
)
def test_gradients_match_finite_differences(backend, nodes, biases):
    model, point = session(backend, nodes), feeds(biases)
    for (name, x), slope in zip(point.items(), model.run(None, point)[1:]):
        step = 1e-6 * normal(*x.shape, seed=1).astype(float)
        up, down = (model.run(None, point | {name: x + d})[0].sum() for d in (step, -step))
        assert slope.shape == x.shape
        np.testing.assert_allclose((slope * step).sum(), (up - down) / 2, rtol=1e-6)


def test_an_op_without_a_derivative_is_named():
    with pytest.raises(lowerline.Error, match="cannot differentiate Hardmax"):
        session("interp", "y = Hardmax(x)").run(None, feeds())
