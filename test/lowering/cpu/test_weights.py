"""Passes that rewrite weights must cope with views of a constant, and not bloat them."""

import numpy as np
import pytest
from compiling import scheduled
from models import assert_matches_onnxruntime, normal, parse

from lowerline.support.arrays import ArrayData

LAYERS = {
    "winograd": ("Conv<pads = [1, 1, 1, 1]>", (1, 32, 24, 24), (32, 32, 3, 3)),
    "depthwise": ("Conv<pads = [1, 1, 1, 1], group = 20>", (1, 20, 9, 9), (20, 1, 3, 3)),
    "product": ("MatMul", (20, 70), (70, 70)),
}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_loop_over_stacked_weights(layer):
    op, shape, weights = LAYERS[layer]
    graph = f"""g (int64 trips, float{list(shape)} x) => (float[] y) {{
        y = Loop(trips, , x) <body = b (int64 i, bool go, float[] a) => (bool on, float[] c) {{
            on = Identity(go)
            w = Gather(stack, i)
            c = {op}(a, w)
        }}>
    }}"""
    feeds = {"trips": np.array(3), "x": normal(*shape)}
    assert_matches_onnxruntime("native", parse(graph, stack=normal(3, *weights)), feeds, 5e-5)


def test_weights_that_are_too_repetitive_to_fold():
    graph = "g (float[1,96,20,20] x) => (float[] y) { w = Expand(v, shape)\n y = Conv(x, w) }"
    model = parse(graph, v=normal(96, 1, 3, 3), shape=np.array([96, 96, 3, 3]))
    assert_matches_onnxruntime("native", model, {"x": normal(1, 96, 20, 20)}, 5e-5)


@pytest.mark.parametrize("channels, is_winograd", [(128, True), (512, False)])
def test_a_wide_convolution_along_one_axis_keeps_one_copy(channels, is_winograd):
    graph = f"g (float[1,{channels},n] x) => (float[] y) {{ y = Conv(x, w) }}"
    module = scheduled(parse(graph, w=(w := normal(channels, channels, 3))), "avx2")
    held = [
        x.data for op in module.walk() for x in op.properties.values() if isinstance(x, ArrayData)
    ]
    assert (sum(x.nbytes for x in held) > 2 * w.nbytes) == is_winograd
